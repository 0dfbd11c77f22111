"""Converting colours from an embedded ICC profile, such as a phone's Display P3, to sRGB."""

import io
from functools import lru_cache

import numpy as np
from PIL import Image, ImageCms

PROBE = np.mgrid[0:256:51, 0:256:51, 0:256:51].reshape(3, 1, -1).transpose(1, 2, 0).astype(np.uint8)
SRGB_TOLERANCE = 3  # A profile that moves no probe colour by more levels than this is one of sRGB's many versions.


def converted_to_srgb(pixels: np.ndarray, profile: bytes | None) -> np.ndarray:
    """Convert RGB or RGBA bytes. They are returned as they are if the profile is sRGB, damaged or not for RGB."""
    if not profile or (transform := _transform(profile)) is None:
        return pixels
    return np.dstack([_apply(transform, pixels[..., :3]), pixels[..., 3:]])


@lru_cache(16)
def _transform(profile: bytes) -> ImageCms.ImageCmsTransform | None:
    try:
        source, intent = io.BytesIO(profile), ImageCms.Intent.RELATIVE_COLORIMETRIC
        transform = ImageCms.buildTransform(
            ImageCms.getOpenProfile(source), ImageCms.createProfile("sRGB"), "RGB", "RGB", intent
        )
    except ImageCms.PyCMSError:
        return None
    return transform if np.abs(_apply(transform, PROBE).astype(int) - PROBE).max() > SRGB_TOLERANCE else None


def _apply(transform: ImageCms.ImageCmsTransform, colours: np.ndarray) -> np.ndarray:
    return np.asarray(transform.apply(Image.fromarray(colours)))
