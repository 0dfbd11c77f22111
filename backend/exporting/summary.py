"""An export in words. Standard library only: the add-on imports this."""

from collections.abc import Mapping
from typing import Any


def amount(exported: Mapping[str, Any]) -> str:
    if "voxels" in exported:
        return f"{exported['voxels']:,} voxels"
    return f"{exported['faces']:,} faces" if exported["faces"] else f"{exported['vertices']:,} points"
