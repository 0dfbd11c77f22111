"""Fingerprints of a dataset's images, by which a run later tells them from other images.

Every image has a checksum, which needs no decoding. Some also have a thumbnail, which shows that a file with another
checksum is the same picture, saved again.
"""

import math
import os
import zlib
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Annotated

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from pydantic import StringConstraints

from ...datasets.dataset import NO_MATTE, Dataset, View
from ...datasets.errors import UserError
from ..io.images import read_mask, read_view

BLOCKS, BLOCK_BYTES = 16, 4096  # the checksum covers the file's size and these evenly spaced blocks
MAX_THUMBNAILS, MAX_DECODED_PIXELS = 32, 2_000_000  # for each split, so that a large dataset starts no later
THUMBNAIL_SIDE = 8
THUMBNAIL_TOLERANCE = 5  # out of 255, which is more than JPEG compression changes


@dataclass(frozen=True)
class Fingerprint:
    name: str
    checksum: int | None = None  # None if the view had no image
    thumbnail: Annotated[str, StringConstraints(pattern="^([0-9a-f]{2})+$")] | None = None  # RGB, in hexadecimal

    def looks_like(self, view: View) -> bool:
        """Return whether the view's image has this fingerprint's thumbnail, wherever its mask hides nothing."""
        theirs = _thumbnail(view)
        if self.thumbnail is None or theirs is None or len(self.thumbnail) != len(theirs):
            return False
        differences = np.abs(_levels(self.thumbnail) - _levels(theirs)).reshape(THUMBNAIL_SIDE, THUMBNAIL_SIDE, 3)
        if (mask := read_mask(view, 1)) is not None:
            differences = differences[_reduced(Image.fromarray((~mask).astype(np.float32))) == 0]
        return differences.size > 0 and bool(differences.max() <= THUMBNAIL_TOLERANCE)


Fingerprints = dict[str, list[Fingerprint]]  # by split, in the order of its views


def take_fingerprints(dataset: Dataset) -> Fingerprints:
    return {split: _split_fingerprints(views) for split, views in dataset.splits.items()}


def checksum_of(image: Path) -> int | None:
    """Return None for a file that is missing or cannot be read."""
    try:
        with image.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            checksum = zlib.crc32(str(size).encode())
            for start in range(0, size, max(BLOCK_BYTES, size // BLOCKS)):
                file.seek(start)
                checksum = zlib.crc32(file.read(BLOCK_BYTES), checksum)
    except OSError:
        return None
    return checksum


def _split_fingerprints(views: list[View]) -> list[Fingerprint]:
    checksums = {view: checksum_of(view.image) for view in views}
    present = [view for view in views if checksums[view] is not None]
    pixels = sum(view.camera.width * view.camera.height for view in present)
    stride = max(1, math.ceil(len(present) / MAX_THUMBNAILS), math.ceil(pixels / MAX_DECODED_PIXELS))
    thumbnails = {view: _thumbnail(view) for view in present[::stride]}
    return [Fingerprint(view.image.name, checksums[view], thumbnails.get(view)) for view in views]


def _thumbnail(view: View) -> str | None:
    """Return the image on white, or None if it cannot be read."""
    view = replace(view, matte=NO_MATTE, exposure=0)  # a fingerprint is of the file, however the run reads it
    try:  # a JPEG decodes several times faster at an eighth of its size
        image = Image.fromarray(read_view(view, 8 if min(view.camera.width, view.camera.height) >= 512 else 1))
    except UserError:
        return None
    on_white = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image).convert("RGB")
    return _reduced(on_white).tobytes().hex()


def _reduced(image: Image.Image) -> np.ndarray:
    return np.asarray(image.resize((THUMBNAIL_SIDE, THUMBNAIL_SIDE), Image.Resampling.BILINEAR))


def _levels(thumbnail: str) -> NDArray[np.int16]:
    return np.frombuffer(bytes.fromhex(thumbnail), np.uint8).astype(np.int16)
