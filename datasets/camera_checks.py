"""Checks for common mistakes in a dataset's cameras, which `inspect` reports.

Each check returns a list of messages for the user, which is empty if the check finds nothing.
"""

from dataclasses import replace

import numpy as np

from .camera_layout import camera_spread, is_stray
from .cameras import OPENCV_TO_OPENGL, Array, Camera, focus_point
from .dataset import Dataset, View, summarise_names

MIN_TRAINING_VIEWS = 8  # Fewer views than this are reported as a problem.
MAX_SAMPLES = 500  # Cameras and points are subsampled to this many where each is compared with every camera.
MIN_AIM_COSINE = 0.9  # A camera counts as looking at a point that lies within acos(0.9), or 26°, of its axis.


def find_problems(dataset: Dataset) -> list[str]:
    views = dataset.splits["train"]
    problems = _check_distortion(views) + _check_repeated_poses(dataset)
    if len(views) < MIN_TRAINING_VIEWS:
        problems.append(f"There are only {len(views)} training views. A clean field takes 20 or more.")
    if len(views) > 1:
        # A wrong pose convention would also trip the next three checks, so they are skipped if one is found.
        problems += check_convention(dataset) or (
            _check_facing_away(dataset) + _check_overlap(views) + _check_outliers(views)
        )
    return problems


def _aim_cosines(cameras: list[Camera]) -> Array:
    """Return, for each camera, the cosine between its axis and the direction to the cameras' `focus_point`."""
    to_focus = focus_point(cameras) - np.array([camera.position for camera in cameras])
    lengths = np.linalg.norm(to_focus, axis=1)
    cosines = np.einsum("ni,ni->n", to_focus, [camera.forward for camera in cameras]) / np.maximum(lengths, 1e-12)
    return np.where(lengths > 1e-6 * np.abs(cameras[0].position).max(), cosines, 0)


def _fraction_facing_subject(cameras: list[Camera], points: Array | None) -> float:
    """Return the fraction of the cameras that look at `points`, or at one common point if `points` is None."""
    if points is None:
        return float(np.mean(_aim_cosines(cameras) > MIN_AIM_COSINE))
    # A camera in a room, or on a long walk, sees only a few of the points.
    return float(np.mean([camera.sees(points).mean() > 0.02 for camera in cameras]))


def _sample_points(dataset: Dataset) -> Array | None:
    return dataset.points.positions[:: 1 + len(dataset.points.positions) // MAX_SAMPLES] if dataset.points else None


def check_convention(dataset: Dataset) -> list[str]:
    """Report poses that have OpenCV's axes, are world-to-camera, or are all at one position.

    If few cameras face the subject, each correction is tried to see whether it makes most of them do so.
    """
    views, points = dataset.splits["train"], _sample_points(dataset)
    cameras = [view.camera for view in views[:: 1 + len(views) // MAX_SAMPLES]]
    if _fraction_facing_subject(cameras, points) > 0.3:
        return []
    poses = np.array([camera.camera_to_world for camera in cameras])
    corrections = {
        "The cameras face away from the place that they surround. Unless they were meant to look outward, the poses "
        "have OpenCV's axes: negate the second and third column of each.": poses @ OPENCV_TO_OPENGL,
        "The poses seem to be world-to-camera: invert each.": np.linalg.inv(poses),
        "The poses seem to be world-to-camera with OpenCV's axes: invert each, then negate its second and third "
        "column.": np.linalg.inv(poses) @ OPENCV_TO_OPENGL,
    }
    for advice, corrected_poses in corrections.items():
        corrected = [
            replace(camera, camera_to_world=pose) for camera, pose in zip(cameras, corrected_poses, strict=True)
        ]
        # Nearly parallel axes can meet in front of the cameras or behind them, so without points they prove nothing.
        conclusive = points is not None or np.linalg.norm(corrected_poses[:, :3, 2].mean(0)) < 0.97
        if conclusive and _fraction_facing_subject(corrected, points) > 0.8:
            return [advice]
    if camera_spread(cameras)[1].max() <= 1e-6 * np.abs(poses[:, :3, 3]).max():
        return ["All the cameras are at one place, so nothing shows depth. Move the camera between views."]
    return []


def _check_facing_away(dataset: Dataset) -> list[str]:
    views = dataset.splits["train"]
    if (points := _sample_points(dataset)) is not None:
        away = [view for view in views if np.all((points - view.camera.position) @ view.camera.forward < 0)]
    else:
        cosines = _aim_cosines([view.camera for view in views])
        away = [
            view
            for view, cosine in zip(views, cosines, strict=True)
            if cosine < 0 and np.mean(cosines > MIN_AIM_COSINE) > 0.5
        ]
    return _describe_problem(away, "face away from the subject", "Check their poses, or remove them")


def _check_overlap(views: list[View]) -> list[str]:
    """Report views that overlap no other. A view is probed at its corners and centre, at several likely depths."""
    cameras = [view.camera for view in views]
    depths = (np.median(camera_spread(cameras)[1]) or 1.0) * np.array([0.25, 0.5, 1, 2, 4, 16, 256])
    corners = np.array([[camera.corners(depth) for depth in depths] for camera in cameras])
    probes = np.concatenate([corners, corners.mean(2, keepdims=True)], 2).reshape(len(views), -1, 3)
    isolated = np.arange(len(views))
    # A view stops counting as isolated once another camera sees one of its probe points.
    for observer in range(0, len(views), 1 + len(views) // MAX_SAMPLES):
        isolated = isolated[~cameras[observer].sees(probes[isolated]).any(1) | (isolated == observer)]
    return _describe_problem(
        [views[index] for index in isolated], "have no overlap with any other", "Add views between them"
    )


def _check_outliers(views: list[View]) -> list[str]:
    far = [views[index] for index in np.flatnonzero(is_stray([view.camera for view in views]))]
    return _describe_problem(far, "are far from all the others", "Check their poses, or remove them")


def _check_repeated_poses(dataset: Dataset) -> list[str]:
    """Report test views that have the pose and focal length of a training view."""

    def key(view: View) -> tuple[float, ...]:
        return (*view.camera.camera_to_world.round(6).flat, view.camera.focal_x)

    training_poses = {key(view) for view in dataset.splits["train"]}
    repeated = [view for view in dataset.splits.get("test", []) if key(view) in training_poses and view.image.is_file()]
    return _describe_problem(repeated, "are for testing but repeat a training camera", "Their scores will be too high")


def _check_distortion(views: list[View]) -> list[str]:
    """Report barrel distortion so strong that it folds back before the image's corners, which then have no rays."""
    affected = [view for view in views if view.camera.distortion_folds_back()]
    return _describe_problem(
        affected, "have a lens distortion that cannot reach their corners", "Undistort the images first"
    )


def _describe_problem(views: list[View], problem: str, advice: str) -> list[str]:
    return (
        [f"Views that {problem} ({len(views)}): {summarise_names([v.image.name for v in views])}. {advice}."]
        if views
        else []
    )
