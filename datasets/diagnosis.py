"""What looks wrong with a dataset's cameras. Each check returns sentences for the user."""

from dataclasses import replace

import numpy as np

from .cameras import OPENCV_TO_OPENGL, Array, Camera, focus_point
from .dataset import Dataset, View, listed

FEW_VIEWS = 8
MOST_SAMPLES = 500  # of cameras or points, where every one would be compared with every camera
STRAY_DISTANCE = 10  # times the typical distance from the middle of the cameras
AIMED = 0.9  # the cosine within which a camera counts as looking at a point


def find_problems(dataset: Dataset) -> list[str]:
    views = dataset.splits["train"]
    problems = _folding_lenses(views) + _repeated_poses(dataset)
    if len(views) < FEW_VIEWS:
        problems.append(f"There are only {len(views)} training views. A clean field takes 20 or more.")
    if len(views) > 1:
        # A wrong convention explains whatever else would be found.
        problems += _wrong_convention(dataset) or _facing_away(dataset) + _isolated(views) + _strays(views)
    return problems


def camera_spread(cameras: list[Camera]) -> tuple[Array, Array]:
    """The middle of the cameras, and each one's distance from it."""
    positions = np.array([camera.position for camera in cameras])
    middle = np.median(positions, 0)
    return middle, np.linalg.norm(positions - middle, axis=1)


def _aim(cameras: list[Camera]) -> Array:
    """For each camera, the cosine between its axis and the way to the point nearest to all the axes."""
    ways = focus_point(cameras) - np.array([camera.position for camera in cameras])
    lengths = np.linalg.norm(ways, axis=1)
    cosines = np.einsum("ni,ni->n", ways, [camera.forward for camera in cameras]) / np.maximum(lengths, 1e-12)
    return np.where(lengths > 1e-6 * np.abs(cameras[0].position).max(), cosines, 0)


def _on_subject(cameras: list[Camera], points: Array | None) -> float:
    """The share of the cameras that look at the points, or without any, at one place."""
    if points is None:
        return float(np.mean(_aim(cameras) > AIMED))
    return float(np.mean([camera.sees(points).mean() > 0.1 for camera in cameras]))


def _points_of(dataset: Dataset) -> Array | None:
    return dataset.points.positions[:: 1 + len(dataset.points.positions) // MOST_SAMPLES] if dataset.points else None


def _wrong_convention(dataset: Dataset) -> list[str]:
    views, points = dataset.splits["train"], _points_of(dataset)
    cameras = [view.camera for view in views[:: 1 + len(views) // MOST_SAMPLES]]
    if _on_subject(cameras, points) > 0.3:
        return []
    poses = np.array([camera.camera_to_world for camera in cameras])
    guesses = {
        "The cameras face away from the place that they surround. Unless they were meant to look outward, the poses "
        "have OpenCV's axes: negate the second and third column of each.": poses @ OPENCV_TO_OPENGL,
        "The poses seem to be world-to-camera: invert each.": np.linalg.inv(poses),
        "The poses seem to be world-to-camera with OpenCV's axes: invert each, then negate its second and third "
        "column.": np.linalg.inv(poses) @ OPENCV_TO_OPENGL,
    }
    for advice, others in guesses.items():
        guessed = [replace(camera, camera_to_world=pose) for camera, pose in zip(cameras, others, strict=True)]
        # The axes of cameras that all face one way meet anywhere, before or behind them.
        surrounds = points is not None or np.linalg.norm(others[:, :3, 2].mean(0)) < 0.97
        if surrounds and _on_subject(guessed, points) > 0.8:
            return [advice]
    if camera_spread(cameras)[1].max() <= 1e-6 * np.abs(poses[:, :3, 3]).max():
        return ["All the cameras are at one place, so nothing shows depth. Move the camera between views."]
    return []


def _facing_away(dataset: Dataset) -> list[str]:
    views = dataset.splits["train"]
    if (points := _points_of(dataset)) is not None:
        away = [view for view in views if np.all((points - view.camera.position) @ view.camera.forward < 0)]
    else:
        aim = _aim([view.camera for view in views])
        away = [view for view, cosine in zip(views, aim, strict=True) if cosine < 0 and np.mean(aim > AIMED) > 0.5]
    return _naming(away, "face away from the subject", "Check their poses, or remove them")


def _isolated(views: list[View]) -> list[str]:
    """Views of which no other camera sees any part, at any likely depth."""
    cameras = [view.camera for view in views]
    depths = (np.median(camera_spread(cameras)[1]) or 1.0) * np.array([0.25, 0.5, 1, 2, 4, 16, 256])
    corners = np.array([[camera.corners(depth) for depth in depths] for camera in cameras])
    probes = np.concatenate([corners, corners.mean(2, keepdims=True)], 2).reshape(len(views), -1, 3)
    alone = np.arange(len(views))
    for witness in range(0, len(views), 1 + len(views) // MOST_SAMPLES):
        alone = alone[~cameras[witness].sees(probes[alone]).any(1) | (alone == witness)]
    return _naming([views[number] for number in alone], "have no overlap with any other", "Add views between them")


def _strays(views: list[View]) -> list[str]:
    _, distances = camera_spread([view.camera for view in views])
    typical = np.percentile(distances, 75)
    far = [view for view, distance in zip(views, distances, strict=True) if distance > STRAY_DISTANCE * typical > 0]
    return _naming(far, "are far from all the others", "Check their poses, or remove them")


def _repeated_poses(dataset: Dataset) -> list[str]:
    def key(view: View) -> tuple[float, ...]:
        return (*view.camera.camera_to_world.round(6).flat, view.camera.focal_x)

    trained = {key(view) for view in dataset.splits["train"]}
    repeated = [view for view in dataset.splits.get("test", []) if key(view) in trained and view.image.is_file()]
    return _naming(repeated, "are for testing but repeat a training camera", "Their scores will be too high")


def _folding_lenses(views: list[View]) -> list[str]:
    """A strong barrel distortion turns back before it reaches the image's corners, which then have no rays."""
    radii = np.linspace(0, 4, 200)

    def folds(camera: Camera) -> bool:
        k1, k2, *_ = camera.distortion
        bent = radii * (1 + k1 * radii**2 + k2 * radii**4)
        peaks = bent[:-1][np.diff(bent) < 0]
        reach = np.linalg.norm(camera.corners(1) - camera.position - camera.forward, axis=1).max()
        return bool(len(peaks) and peaks[0] < reach)

    folded = [view for view in views if any(view.camera.distortion) and folds(view.camera)]
    return _naming(folded, "have a lens distortion that cannot reach their corners", "Undistort the images first")


def _naming(views: list[View], fault: str, advice: str) -> list[str]:
    return [f"Views that {fault} ({len(views)}): {listed([v.image.name for v in views])}. {advice}."] if views else []
