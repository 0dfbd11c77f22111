"""The largest inputs that are read. Each is checked before anything of its size is allocated."""

from pathlib import Path

from .errors import UserError

MOST_VIEWS = 50_000
MOST_POINTS = 50_000_000
MOST_PIXELS = 2**28  # of one image; a 200-megapixel phone stays below it
LONGEST_SIDE = 2**15
LARGEST_DATA_FILE = 2**32  # bytes, of an image, a point cloud or a part of a COLMAP model


def require_file_size(path: Path, limit: int) -> None:
    if path.is_file() and (size := path.stat().st_size) > limit:
        raise UserError(f"{path} has {size / 2**20:,.0f} MB, over the limit of {limit >> 20:,} MB. Use a smaller file.")


def require_count(path: Path, count: int, things: str, limit: int) -> None:
    if count > limit:
        raise UserError(f"{path} lists {count:,} {things}, over the limit of {limit:,}. Use fewer.")


def check_image_size(width: int, height: int) -> None:
    """Raises ValueError."""
    if max(width, height) > LONGEST_SIDE or width * height > MOST_PIXELS:
        raise ValueError(
            f"{width}×{height} is over the limit of {LONGEST_SIDE:,} pixels a side and {MOST_PIXELS:,} in all"
        )
