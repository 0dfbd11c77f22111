"""Write a dataset's cameras and points in any of the writable formats."""

import math
from collections.abc import Callable
from pathlib import Path

from ..cameras import Camera
from ..dataset import Dataset, summarise_names
from ..distortion import DENOMINATOR, named_coefficients
from ..errors import UserError
from ..format_names import WritableFormat
from .colmap.project import write_colmap
from .instant_ngp import write_instant_ngp
from .nerf_synthetic import write_synthetic
from .nerfstudio import write_nerfstudio

WRITERS: dict[str, Callable[[Path, Dataset], list[Path]]] = {
    "blender": write_synthetic,
    "nerfstudio": write_nerfstudio,
    "instant-ngp": write_instant_ngp,
    "colmap": write_colmap,
}
# The terms of lens distortion that only some formats have: their coefficients, and those formats.
EXTRA_DISTORTION = {
    "rational lens distortion": (DENOMINATOR, ("colmap",)),
    "lens distortion with Metashape's k4": (("k8",), ("nerfstudio",)),
    "lens distortion with k3": (("k3",), ("nerfstudio", "colmap")),
}
PIXEL_TOLERANCE = 1e-3  # Intrinsics count as equal if they move no image point by more pixels than this.


def write_dataset(folder: Path, dataset: Dataset, format: WritableFormat) -> list[Path]:
    """Write the camera files and the points, and return their paths. The caller puts the images below `folder`."""
    require_writable_as(dataset, format)
    return WRITERS[format](folder, dataset)


def require_writable_as(dataset: Dataset, format: WritableFormat) -> None:
    """Raise UserError if the dataset has cameras that the format's own tools would misread."""
    if format not in WRITERS:
        raise UserError(f"{format!r} is not a format that can be written.", f"Choose one of: {', '.join(WRITERS)}.")
    views = dataset.views
    unsupported: dict[str, Callable[[Camera], bool]] = {"orthographic cameras": lambda camera: camera.orthographic}
    if format == "blender":
        unsupported |= {
            "cameras of different sizes or focal lengths": lambda camera: _intrinsics_differ(camera, views[0].camera),
            "lens distortion": lambda camera: any(camera.distortion),
            "a principal point off the middle": _is_off_centre,
            "pixels that are not square": lambda camera: not _focals_match(camera, camera.focal_x, camera.focal_y),
        }
    for feature, (coefficients, formats) in EXTRA_DISTORTION.items():
        affected = [
            view.image.name for view in views if any(map(named_coefficients(view.camera.distortion).get, coefficients))
        ]
        if affected and format not in formats:
            cause = f"The {format} format cannot hold {feature}, as in {summarise_names(affected)}."
            raise UserError(cause, f"Choose {' or '.join(formats)}.")
    for feature, applies in unsupported.items():
        if names := [view.image.name for view in views if applies(view.camera)]:
            hint = (
                "Use perspective cameras." if "orthographic" in feature else "Choose nerfstudio, instant-ngp or colmap."
            )
            raise UserError(f"The {format} format cannot hold {feature}, as in {summarise_names(names)}.", hint)


def _intrinsics_differ(camera: Camera, other: Camera) -> bool:
    """Return whether two cameras differ in image size or horizontal focal length."""
    same_size = (camera.width, camera.height) == (other.width, other.height)
    return not (same_size and _focals_match(camera, camera.focal_x, other.focal_x))


def _is_off_centre(camera: Camera) -> bool:
    return math.hypot(camera.centre_x - camera.width / 2, camera.centre_y - camera.height / 2) > PIXEL_TOLERANCE


def _focals_match(camera: Camera, focal: float, other: float) -> bool:
    """Return whether the image's edge stays in place when one focal length is used in place of the other."""
    return abs(focal / other - 1) * max(camera.width, camera.height) / 2 <= PIXEL_TOLERANCE
