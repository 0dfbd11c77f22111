"""Read COLMAP's text files. A camera or a point3D takes one line and an image takes two. Comments start with #."""

import math
import re
from array import array
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from ...dataset import PointCloud
from ...errors import UserError
from ...limits import MAX_DATASET_VIEWS, MAX_POINTS, require_count
from ...validation import parse_float, parse_int
from ..ply import finite_point_cloud
from .records import ColmapCamera, ColmapImage

MAX_LINE_LENGTH = 2**24  # This is enough for an image with a quarter of a million points2D.


def read_cameras(path: Path) -> dict[int, ColmapCamera]:
    cameras = {}

    def parse_line(line: str) -> int:
        camera_id, model, width, height, *parameters = _split_columns(line, "CAMERA_ID MODEL WIDTH HEIGHT PARAMS", -1)
        size = parse_int(width), parse_int(height)
        cameras[parse_int(camera_id)] = ColmapCamera(model.upper(), *size, tuple(map(parse_float, parameters)))
        return len(cameras)

    _parse_lines(path, "cameras", MAX_DATASET_VIEWS, parse_line)
    return cameras


def read_images(path: Path) -> list[ColmapImage]:
    images = []
    expects_points2d = False

    def parse_line(line: str) -> int:
        nonlocal expects_points2d
        # An image without points2D has an empty second line, which editors may drop.
        if expects_points2d and not _is_image_line(line):
            if len(line.split()) % 3:
                raise ValueError("its features are cut short")
            expects_points2d = False
        else:
            _, *pose, camera_id, name = _split_columns(line, "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME", 9)
            images.append(ColmapImage(name, parse_int(camera_id), tuple(map(parse_float, pose))))
            expects_points2d = True
        return len(images)

    _parse_lines(path, "images", MAX_DATASET_VIEWS, parse_line)
    return images


def read_points3d(path: Path) -> PointCloud | None:
    numbers = array("d")

    def parse_line(line: str) -> int:
        numbers.extend(map(parse_float, _split_columns(line, "POINT3D_ID X Y Z R G B ERROR", 7)[1:7]))
        return len(numbers) // 6

    _parse_lines(path, "points", MAX_POINTS, parse_line)
    table = np.array(numbers).reshape(-1, 6)
    return finite_point_cloud(table[:, :3], np.nan_to_num(table[:, 3:]).clip(0, 255))


def _is_image_line(line: str) -> bool:
    """Tell an image's line from a line of points2D, even if the image's name is a number.

    Where an image has a unit quaternion, points2D have three pixel coordinates and an id.
    """
    columns = line.split(maxsplit=10)
    try:
        numbers = list(map(parse_float, [*columns[:10], line.rsplit(maxsplit=1)[-1]]))
    except ValueError:
        return True
    return len(columns) >= 10 and columns[0].isdigit() and numbers[8] >= 0 and not math.hypot(*numbers[1:5]) > 1.1


def _split_columns(line: str, names: str, maxsplit: int) -> list[str]:
    columns = line.split(maxsplit=maxsplit)
    if len(columns) < len(names.split()):
        raise ValueError(f"it must have {names}, separated by spaces")
    return columns


def _parse_lines(path: Path, plural_noun: str, limit: int, parse_line: Callable[[str], int]) -> None:
    """Call `parse_line` on each line that is not blank or a comment. It must return the count of records so far."""
    line_number, line, count, header_count = 0, "", 0, 0
    hint = "Repair it, or export the model again from COLMAP."
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for line_number, line in enumerate(iter(partial(file.readline, MAX_LINE_LENGTH), ""), 1):  # noqa: B007
                if "\0" in line or len(line) == MAX_LINE_LENGTH:
                    raise ValueError("it is not a line of UTF-8 text")
                if header := re.match(r"# Number of \w+: (\d{1,20})", line):
                    header_count = int(header[1])
                elif (text := line.strip()) and not text.startswith("#"):
                    require_count(path, count := parse_line(text), plural_noun, limit)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}.", "Check its permissions.") from error
    except ValueError as error:
        raise UserError(f"{path}: line {line_number} is not usable: {error}.", hint) from error
    # People delete whole records without updating the header, so a low count alone is accepted. The file counts as
    # truncated only if it also ends in the middle of a line.
    if count < header_count and not line.endswith("\n"):
        raise UserError(f"{path} is cut short: it ends after {count:,} of its {header_count:,} {plural_noun}.", hint)
