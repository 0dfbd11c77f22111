"""A camera's intrinsics as the keys of a transforms file, in both directions."""

import math
from typing import Any

from ..cameras import Array, Camera
from ..distortion import COEFFICIENTS, DENOMINATOR, Distortion, distortion_from, named_coefficients
from ..validation import validate_camera

JsonObject = dict[str, Any]

ORTHOGRAPHIC, RATIONAL = "ORTHOGRAPHIC", "FULL_OPENCV"
SUPPORTED_MODELS = ("OPENCV", "PINHOLE", "SIMPLE_PINHOLE", "SIMPLE_RADIAL", "RADIAL", RATIONAL, ORTHOGRAPHIC)
UNSUPPORTED_KEYS = ("is_fisheye", "latlong", "equirectangular", "ftheta_p0")
FOCAL_KEYS = {"x_fov", "y_fov", "fl_x", "fl_y", "camera_angle_x", "camera_angle_y"}
UNKNOWN_SIZE = 1, 1  # the size that stands in for that of a missing or unreadable image
SCALE_TOLERANCE = 0.05  # Two scales agree within this fraction, which is how far off centre a principal point may be.


def intrinsics_keys(camera: Camera, with_angle: bool) -> JsonObject:
    keys: JsonObject = {}
    if camera.orthographic:
        keys["camera_model"] = ORTHOGRAPHIC
    elif with_angle:
        keys["camera_angle_x"] = camera.angle_x
    keys |= {"w": camera.width, "h": camera.height, "fl_x": camera.focal_x, "fl_y": camera.focal_y}
    keys |= {"cx": camera.centre_x, "cy": camera.centre_y}
    if any(camera.distortion):
        named = named_coefficients(camera.distortion)
        if any(named[name] for name in DENOMINATOR):
            keys["camera_model"] = RATIONAL
        else:
            named["k4"] = named.pop("k8")
        keys |= {name: value for name, value in named.items() if value or name in COEFFICIENTS[:4]}
    return keys


def parse_camera(pose: Array, keys: JsonObject, size: tuple[int, int], notes: list[str]) -> Camera:
    """Make a camera for images of `size`. Raise ValueError if it is invalid. Conflicting keys add to `notes`."""
    model, (width, height) = str(keys.get("camera_model") or "OPENCV").strip().upper(), size
    unsupported = [key for key in UNSUPPORTED_KEYS if float(keys.get(key, 0))] if model in SUPPORTED_MODELS else [model]
    if unsupported:
        raise ValueError(
            f"its lens has {', '.join(unsupported)}, but only pinhole cameras with OpenCV's distortion are supported, "
            "so the images must be undistorted first"
        )
    if model != ORTHOGRAPHIC:
        keys = _in_pixels_of(size, keys, notes)
    stated_x, stated_y = _parse_focal(keys, "x", width), _parse_focal(keys, "y", height)
    focal_x = stated_y if stated_x is None else stated_x
    if focal_x is None:
        raise ValueError("it has no focal length, as fl_x or camera_angle_x")
    focals = focal_x, focal_x if stated_y is None else stated_y
    centre = float(keys.get("cx", width / 2)), float(keys.get("cy", height / 2))
    distortion = _parse_distortion(keys, model)
    return validate_camera(Camera(pose, width, height, *focals, *centre, distortion, model == ORTHOGRAPHIC))


def _parse_distortion(keys: JsonObject, model: str) -> Distortion:
    """`k4` belongs to the denominator in OpenCV's full model, but multiplies r⁸ in nerfstudio's and Metashape's."""
    values = {name: float(keys.get(name, 0)) for name in COEFFICIENTS}
    if model != RATIONAL and not (values["k5"] or values["k6"]):
        values["k8"] = values.pop("k4")
    return distortion_from(values)


def _in_pixels_of(size: tuple[int, int], keys: JsonObject, notes: list[str]) -> JsonObject:
    """Rescale the keys that are in pixels, if the other keys show that they were written for images of another size."""
    if "fl_x" not in keys or "x_fov" in keys or size == UNKNOWN_SIZE:
        return keys
    centre_scales = [2 * float(keys[key]) / side for key, side in zip(("cx", "cy"), size, strict=True) if key in keys]

    def centre_agrees(scale: float) -> bool:
        return all(math.isclose(each, scale, rel_tol=SCALE_TOLERANCE) for each in centre_scales)

    if 0 < (angle := float(keys.get("camera_angle_x", 0))) < math.pi:
        scale = float(keys["fl_x"]) / (size[0] / 2 / math.tan(angle / 2))
        if math.isclose(scale, 1, rel_tol=SCALE_TOLERANCE) or not 0 < scale < math.inf:
            return keys
        if not centre_agrees(scale) or ("w" in keys and not centre_scales):
            notes.append("camera_angle_x and fl_x give different fields of view. fl_x is used.")
            return keys
    elif "w" in keys or len(centre_scales) < 2 or (scale := round(centre_scales[0])) < 2 or not centre_agrees(scale):
        return keys
    notes.append(f"fl_x and the other keys in pixels are for images of {scale:.3g} times the size, and are rescaled.")
    return keys | {key: float(keys[key]) / scale for key in ("fl_x", "fl_y", "cx", "cy") if key in keys}


def _parse_focal(keys: JsonObject, axis: str, side: int) -> float | None:
    """Return the focal length in pixels along `axis`, or None. Keys are tried in instant-ngp's order of precedence."""
    if (name := f"{axis}_fov") in keys:
        angle, unit = math.radians(float(keys[name])), "degrees, between 0 and 180"
    elif (name := f"fl_{axis}") in keys:
        return float(keys[name])
    elif (name := f"camera_angle_{axis}") in keys:
        angle, unit = float(keys[name]), "radians, between 0 and π"
    else:
        return None
    if not 0 < angle < math.pi:
        raise ValueError(f"{name} is {keys[name]}, but it must be in {unit}")
    return side / 2 / math.tan(angle / 2)
