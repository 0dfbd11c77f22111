"""COLMAP's text files: a record a line, or two for an image, among # comments."""

import re
from array import array
from collections.abc import Callable
from functools import partial
from pathlib import Path

import numpy as np

from .colmap_records import ColmapCamera, ColmapImage
from .dataset import PointCloud
from .errors import UserError
from .limits import MOST_POINTS, MOST_VIEWS, require_count
from .ply import point_cloud
from .validation import whole_number

LONGEST_LINE = 2**24  # a quarter of a million features


def read_cameras(path: Path) -> dict[int, ColmapCamera]:
    lenses = {}

    def take(line: str) -> int:
        number, model, width, height, *parameters = _fields(line, "CAMERA_ID MODEL WIDTH HEIGHT PARAMS", -1)
        size = whole_number(width), whole_number(height)
        lenses[whole_number(number)] = ColmapCamera(model.upper(), *size, tuple(map(float, parameters)))
        return len(lenses)

    _parse(path, "cameras", MOST_VIEWS, take)
    return lenses


def read_images(path: Path) -> list[ColmapImage]:
    shots = []
    expects_features = False

    def take(line: str) -> int:
        nonlocal expects_features
        # Editors drop the empty line of an image without features, so features are also known by ending in a number.
        if expects_features and re.fullmatch(r"[-+.\de]+", line.rsplit(maxsplit=1)[-1], re.I):
            if len(line.split()) % 3:
                raise ValueError("its features are cut short")
            expects_features = False
        else:
            _, *pose, lens, name = _fields(line, "IMAGE_ID QW QX QY QZ TX TY TZ CAMERA_ID NAME", 9)
            shots.append(ColmapImage(name, whole_number(lens), tuple(map(float, pose))))
            expects_features = True
        return len(shots)

    _parse(path, "images", MOST_VIEWS, take)
    return shots


def read_points(path: Path) -> PointCloud | None:
    numbers = array("d")

    def take(line: str) -> int:
        numbers.extend(map(float, _fields(line, "POINT3D_ID X Y Z R G B ERROR", 7)[1:7]))
        return len(numbers) // 6

    _parse(path, "points", MOST_POINTS, take)
    table = np.array(numbers).reshape(-1, 6)
    return point_cloud(table[:, :3], np.nan_to_num(table[:, 3:]).clip(0, 255))


def _fields(line: str, names: str, splits: int) -> list[str]:
    fields = line.split(maxsplit=splits)
    if len(fields) < len(names.split()):
        raise ValueError(f"it must have {names}, separated by spaces")
    return fields


def _parse(path: Path, things: str, limit: int, take: Callable[[str], int]) -> None:
    """Give `take` each line that holds something. It returns the number of records so far."""
    number, line, count, stated = 0, "", 0, 0
    advice = "Repair it, or export the model again from COLMAP."
    try:
        with path.open(encoding="utf-8-sig", errors="surrogateescape") as file:
            for number, line in enumerate(iter(partial(file.readline, LONGEST_LINE), ""), 1):  # noqa: B007
                if "\0" in line or len(line) == LONGEST_LINE:
                    raise ValueError("it is not a line of UTF-8 text")
                if header := re.match(r"# Number of \w+: (\d{1,20})", line):
                    stated = int(header[1])
                elif (text := line.strip()) and not text.startswith("#"):
                    require_count(path, count := take(text), things, limit)
    except OSError as error:
        raise UserError(f"Cannot read {path}: {error.strerror}. Check its permissions.") from error
    except ValueError as error:
        raise UserError(f"{path}: line {number} is not usable: {error}. {advice}") from error
    # People delete whole records and leave the header as it was, but only a broken copy stops within a line.
    if count < stated and not line.endswith("\n"):
        raise UserError(f"{path} is cut short: it ends after {count:,} of its {stated:,} {things}. {advice}")
