"""COLMAP's binary files: a count, then that many little-endian records."""

import mmap
import struct
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from .colmap_records import MODELS, ColmapCamera, ColmapImage, parameter_count
from .dataset import PointCloud
from .errors import UserError
from .files import replacing
from .limits import MOST_POINTS, MOST_VIEWS, require_count
from .ply import point_cloud

COUNT = struct.Struct("<Q")
LENS = struct.Struct("<IiQQ")  # id, model, width, height; the parameters follow
SHOT = struct.Struct("<I7dI")  # id, pose, lens; the name and the features follow
POINT = np.dtype([("id", "<u8"), ("position", "<f8", 3), ("colour", "u1", 3), ("error", "<f8"), ("track", "<u8")])
FEATURE_BYTES, TRACK_BYTES = 24, 8


def read_cameras(path: Path) -> dict[int, ColmapCamera]:
    lenses, at = {}, COUNT.size
    with _records(path, "cameras", MOST_VIEWS) as (data, count):
        for _ in range(count):
            number, model_id, width, height = LENS.unpack_from(data, at)
            if not 0 <= model_id < len(MODELS):
                raise ValueError(f"camera {number} has the unknown model {model_id}")
            model = list(MODELS)[model_id]
            parameters = struct.Struct(f"<{parameter_count(model)}d")
            lenses[number] = ColmapCamera(model, width, height, parameters.unpack_from(data, at + LENS.size))
            at += LENS.size + parameters.size
        _require_end(data, at)
    return lenses


def read_images(path: Path) -> list[ColmapImage]:
    shots, at = [], COUNT.size
    with _records(path, "images", MOST_VIEWS) as (data, count):
        for _ in range(count):
            _, *pose, lens = SHOT.unpack_from(data, at)
            start = at + SHOT.size
            if (end := data.find(b"\0", start, start + 4096)) < 0:
                raise ValueError("it ends within an image's name")
            shots.append(ColmapImage(data[start:end].decode("utf-8", "surrogateescape"), lens, tuple(pose)))
            at = end + 1 + COUNT.size + COUNT.unpack_from(data, end + 1)[0] * FEATURE_BYTES
        _require_end(data, at)
    return shots


def read_points(path: Path) -> PointCloud | None:
    heads, at = array("B"), COUNT.size
    with _records(path, "points", MOST_POINTS) as (data, count):
        for _ in range(count):
            end = at + POINT.itemsize
            heads.frombytes(data[at:end])
            at = end + COUNT.unpack_from(data, end - COUNT.size)[0] * TRACK_BYTES
        _require_end(data, at)
    points = np.frombuffer(heads, POINT)
    return point_cloud(points["position"], points["colour"])


def write_cameras(path: Path, lenses: dict[int, ColmapCamera]) -> Path:
    records = [
        LENS.pack(number, list(MODELS).index(lens.model), lens.width, lens.height)
        + struct.pack(f"<{len(lens.parameters)}d", *lens.parameters)
        for number, lens in lenses.items()
    ]
    return _write(path, len(records), b"".join(records))


def write_images(path: Path, shots: list[ColmapImage]) -> Path:
    records = [
        SHOT.pack(number, *shot.pose, shot.lens) + shot.name.encode("utf-8", "surrogateescape") + b"\0" + COUNT.pack(0)
        for number, shot in enumerate(shots, 1)
    ]
    return _write(path, len(records), b"".join(records))


def write_points(path: Path, points: PointCloud | None) -> Path:
    records = np.zeros(len(points.positions) if points else 0, POINT)
    if points:
        records["id"] = np.arange(len(records)) + 1
        records["position"], records["colour"] = points.positions, points.colours
    return _write(path, len(records), records.tobytes())


def _write(path: Path, count: int, records: bytes) -> Path:
    with replacing(path) as draft:
        draft.write_bytes(COUNT.pack(count) + records)
    return path


@contextmanager
def _records(path: Path, things: str, limit: int) -> Iterator[tuple[mmap.mmap, int]]:
    """The file is mapped, so that the features, which are most of it, are never read."""
    advice = "Copy it again, or export the model again from COLMAP."
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            (count,) = COUNT.unpack_from(data)
            require_count(path, count, things, limit)
            yield data, count
    except (OverflowError, struct.error) as error:
        raise UserError(f"{path} is cut short: it ends before its {things} do. {advice}") from error
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read: {error}. {advice}") from error


def _require_end(data: mmap.mmap, at: int) -> None:
    if at != len(data):
        raise ValueError("it is cut short" if at > len(data) else "it holds more than its count says")
