"""Writing a dataset's cameras and points in any of the formats."""

import math
from collections.abc import Callable
from pathlib import Path

from .cameras import Camera
from .colmap import write_colmap
from .dataset import Dataset, listed
from .errors import UserError
from .format_names import WritableFormat
from .instant_ngp import write_instant_ngp
from .nerfstudio import write_nerfstudio
from .synthetic import write_synthetic

WRITERS: dict[str, Callable[[Path, Dataset], list[Path]]] = {
    "blender": write_synthetic,
    "nerfstudio": write_nerfstudio,
    "instant-ngp": write_instant_ngp,
    "colmap": write_colmap,
}
TOLERANCE = 1e-3  # pixels


def write_dataset(folder: Path, dataset: Dataset, format: WritableFormat) -> list[Path]:
    """Write the camera files and the points, and return their paths. The images are the caller's, below `folder`."""
    require_writable_as(dataset, format)
    return WRITERS[format](folder, dataset)


def require_writable_as(dataset: Dataset, format: WritableFormat) -> None:
    """Refuse cameras that the format's own tools would misread."""
    if format not in WRITERS:
        raise UserError(f"{format!r} is not a format that can be written. Choose one of: {', '.join(WRITERS)}.")
    views = dataset.views
    faults: dict[str, Callable[[Camera], bool]] = {"orthographic cameras": lambda camera: camera.orthographic}
    if format == "blender":
        faults |= {
            "cameras of different sizes or focal lengths": lambda camera: _differ(camera, views[0].camera),
            "lens distortion": lambda camera: any(camera.distortion),
            "a principal point off the middle": _is_off_centre,
            "pixels that are not square": lambda camera: not _alike(camera, camera.focal_x, camera.focal_y),
        }
    for fault, applies in faults.items():
        if names := [view.image.name for view in views if applies(view.camera)]:
            advice = (
                "Use perspective cameras" if "orthographic" in fault else "Choose nerfstudio, instant-ngp or colmap"
            )
            raise UserError(f"The {format} format cannot hold {fault}, as in {listed(names)}. {advice}.")


def _differ(camera: Camera, other: Camera) -> bool:
    same_size = (camera.width, camera.height) == (other.width, other.height)
    return not (same_size and _alike(camera, camera.focal_x, other.focal_x))


def _is_off_centre(camera: Camera) -> bool:
    return math.hypot(camera.centre_x - camera.width / 2, camera.centre_y - camera.height / 2) > TOLERANCE


def _alike(camera: Camera, focal: float, other: float) -> bool:
    """Whether the image's edge stays in place when one focal length stands for the other."""
    return abs(focal / other - 1) * max(camera.width, camera.height) / 2 <= TOLERANCE
