"""The coordinates of nerfstudio's viewer, which are those that its dataparser gives a dataset."""

from pathlib import Path

import numpy as np
from scipy.spatial import KDTree
from scipy.spatial.transform import Rotation

from ...datasets.cameras import Array, Camera, similarity_from
from ...datasets.errors import UserError
from ...datasets.formats.nerf_synthetic import transforms_path
from ...datasets.formats.nerfstudio import TRANSFORMS_FILE
from ...datasets.formats.transforms_file import TransformsFile
from ...datasets.validation import parse_rigid_pose

AS_IT_IS_HINT = 'If the path is in the dataset\'s coordinates already, remove its "keyframes".'


def viewer_to_dataset(path: Path, folder: Path, training: list[Camera]) -> tuple[Array, str]:
    """Return the similarity [4, 4] for the camera path `path`, and a notice that says what it assumes.

    `folder` is the run's dataset, and `training` has the run's own training cameras.
    """
    source, origin = folder / TRANSFORMS_FILE, f"{path} is from nerfstudio's viewer"
    if not source.is_file():
        if transforms_path(folder, "train").is_file():
            return np.eye(4), f"{origin}. It is used as it is, since nerfstudio's blender-data does not move a dataset."
        raise UserError(
            f"{origin}, whose coordinates can be undone only with {source}, which is missing.",
            "Train both programs on one dataset in nerfstudio's format, which `convert` writes.",
            AS_IT_IS_HINT,
        )
    file = TransformsFile.read(source)
    with file.error_context("a frame"):
        poses = np.array([parse_rigid_pose(frame["transform_matrix"]) for frame in file.frames])
        positions = poses[:, :3, 3]
    gaps, _ = KDTree(positions).query([camera.position for camera in training])
    if not np.median(gaps) < 1e-4 * np.ptp(positions, axis=0).max():
        raise UserError(f"{origin}, but {source} does not have the cameras that the run was trained on.", AS_IT_IS_HINT)
    if (method := file.top.get("orientation_override", "up")) not in ("up", "none"):
        raise UserError(
            f"{origin}, and the orientation_override {method!r} in {source} cannot be undone.", AS_IT_IS_HINT
        )
    notice = (
        f"{origin}, so it is moved to the coordinates of {source}. This assumes that nerfstudio oriented, centred and "
        f"scaled that file's cameras as it does by default. {AS_IT_IS_HINT}"
    )
    return np.linalg.inv(_normalisation(poses, is_turned=method == "up")), notice


def _normalisation(poses: Array, is_turned: bool) -> Array:
    """nerfstudio centres the positions, turns the mean up to +z the shortest way, and scales the positions into ±1."""
    positions, up, turn = poses[:, :3, 3], poses[:, :3, 1].mean(0), np.eye(4)
    if is_turned:
        sine = float(np.hypot(up[0], up[1]))
        axis = np.array([up[1], -up[0], 0]) / sine if sine > 1e-6 else np.array([0.0, 1, 0])
        turn[:3, :3] = Rotation.from_rotvec(axis * np.arctan2(sine, up[2])).as_matrix()
    scale = 1 / np.abs((positions - positions.mean(0)) @ turn[:3, :3].T).max()
    return turn @ similarity_from(scale, -scale * positions.mean(0))
