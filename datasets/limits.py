"""Limits on the size of inputs. Each is checked before anything of that size is allocated."""

from pathlib import Path

from .errors import UserError

MAX_DATASET_VIEWS = 50_000
MAX_POINTS = 50_000_000
MAX_IMAGE_PIXELS = 2**28  # This is for one image. A 200-megapixel photo stays below it.
MAX_IMAGE_SIDE = 2**15
MAX_DATA_FILE_BYTES = 2**32  # bytes in an image, a point cloud or one file of a COLMAP model


def require_file_size(path: Path, limit: int) -> None:
    if path.is_file() and (size := path.stat().st_size) > limit:
        raise UserError(
            f"{path} has {size / 2**20:,.0f} MB, over the limit of {limit >> 20:,} MB.", "Use a smaller file."
        )


def require_count(path: Path, count: int, plural_noun: str, limit: int) -> None:
    if count > limit:
        raise UserError(f"{path} lists {count:,} {plural_noun}, over the limit of {limit:,}.", "Use fewer.")


def check_image_size(width: int, height: int) -> None:
    """Raise ValueError if an image of this size is over the limits."""
    if max(width, height) > MAX_IMAGE_SIDE or width * height > MAX_IMAGE_PIXELS:
        raise ValueError(
            f"{width}×{height} is over the limit of {MAX_IMAGE_SIDE:,} pixels a side and {MAX_IMAGE_PIXELS:,} in all"
        )
