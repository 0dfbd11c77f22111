"""Read and write COLMAP's binary files. Each holds a count, followed by that many little-endian records."""

import mmap
import struct
from array import array
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import numpy as np

from ...dataset import PointCloud
from ...errors import UserError
from ...files import atomic_write
from ...limits import MAX_DATASET_VIEWS, MAX_POINTS, require_count
from ..ply import finite_point_cloud
from .records import CAMERA_MODELS, ColmapCamera, ColmapImage, parameter_count

COUNT = struct.Struct("<Q")
CAMERA_HEADER = struct.Struct("<IiQQ")  # camera id, model id, width, height; the parameters follow
IMAGE_HEADER = struct.Struct("<I7dI")  # image id, pose, camera id; the name and the points2D follow
POINT3D_HEADER = np.dtype(
    [("id", "<u8"), ("position", "<f8", 3), ("colour", "u1", 3), ("error", "<f8"), ("track_length", "<u8")]
)
POINT2D_BYTES, TRACK_ELEMENT_BYTES = 24, 8  # the sizes of the elements that are skipped


def read_cameras(path: Path) -> dict[int, ColmapCamera]:
    cameras, offset = {}, COUNT.size
    with _open_records(path, "cameras", MAX_DATASET_VIEWS) as (data, count):
        for _ in range(count):
            camera_id, model_id, width, height = CAMERA_HEADER.unpack_from(data, offset)
            if not 0 <= model_id < len(CAMERA_MODELS):
                raise ValueError(f"camera {camera_id} has the unknown model {model_id}")
            model = list(CAMERA_MODELS)[model_id]
            parameters = struct.Struct(f"<{parameter_count(model)}d")
            cameras[camera_id] = ColmapCamera(
                model, width, height, parameters.unpack_from(data, offset + CAMERA_HEADER.size)
            )
            offset += CAMERA_HEADER.size + parameters.size
        _require_end(data, offset)
    return cameras


def read_images(path: Path) -> list[ColmapImage]:
    images, offset = [], COUNT.size
    with _open_records(path, "images", MAX_DATASET_VIEWS) as (data, count):
        for _ in range(count):
            _, *pose, camera_id = IMAGE_HEADER.unpack_from(data, offset)
            start = offset + IMAGE_HEADER.size
            if (end := data.find(b"\0", start, start + 4096)) < 0:
                raise ValueError("it ends within an image's name")
            images.append(ColmapImage(data[start:end].decode("utf-8", "surrogateescape"), camera_id, tuple(pose)))
            offset = end + 1 + COUNT.size + COUNT.unpack_from(data, end + 1)[0] * POINT2D_BYTES
        _require_end(data, offset)
    return images


def read_points3d(path: Path) -> PointCloud | None:
    headers, offset = array("B"), COUNT.size
    with _open_records(path, "points", MAX_POINTS) as (data, count):
        for _ in range(count):
            end = offset + POINT3D_HEADER.itemsize
            headers.frombytes(data[offset:end])
            offset = end + COUNT.unpack_from(data, end - COUNT.size)[0] * TRACK_ELEMENT_BYTES
        _require_end(data, offset)
    points = np.frombuffer(headers, POINT3D_HEADER)
    return finite_point_cloud(points["position"], points["colour"])


def write_cameras(path: Path, cameras: dict[int, ColmapCamera]) -> Path:
    records = [
        CAMERA_HEADER.pack(camera_id, list(CAMERA_MODELS).index(camera.model), camera.width, camera.height)
        + struct.pack(f"<{len(camera.parameters)}d", *camera.parameters)
        for camera_id, camera in cameras.items()
    ]
    return _write_records(path, len(records), b"".join(records))


def write_images(path: Path, images: list[ColmapImage]) -> Path:
    records = [
        IMAGE_HEADER.pack(image_id, *image.pose, image.camera_id)
        + image.name.encode("utf-8", "surrogateescape")
        + b"\0"
        + COUNT.pack(0)
        for image_id, image in enumerate(images, 1)
    ]
    return _write_records(path, len(records), b"".join(records))


def write_points3d(path: Path, points: PointCloud | None) -> Path:
    records = np.zeros(len(points.positions) if points else 0, POINT3D_HEADER)
    if points:
        records["id"] = np.arange(len(records)) + 1
        records["position"], records["colour"] = points.positions, points.colours
    return _write_records(path, len(records), records.tobytes())


def _write_records(path: Path, count: int, records: bytes) -> Path:
    with atomic_write(path) as temp_file:
        temp_file.write_bytes(COUNT.pack(count) + records)
    return path


@contextmanager
def _open_records(path: Path, plural_noun: str, limit: int) -> Iterator[tuple[mmap.mmap, int]]:
    """Yield the file's bytes and its record count, and turn parsing errors in the block into a UserError.

    The file is memory-mapped, so the points2D, which make up most of images.bin, are never read.
    """
    hint = "Copy it again, or export the model again from COLMAP."
    try:
        with path.open("rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
            (count,) = COUNT.unpack_from(data)
            require_count(path, count, plural_noun, limit)
            yield data, count
    except (OverflowError, struct.error) as error:
        raise UserError(f"{path} is cut short: it ends before its {plural_noun} do.", hint) from error
    except (OSError, ValueError) as error:
        raise UserError(f"{path} cannot be read: {error}.", hint) from error


def _require_end(data: mmap.mmap, offset: int) -> None:
    if offset != len(data):
        raise ValueError("it is cut short" if offset > len(data) else "it holds more than its count says")
