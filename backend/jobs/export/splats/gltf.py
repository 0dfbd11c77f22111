"""Splats as binary glTF, with the extension KHR_gaussian_splatting."""

import json
import struct
from typing import Any

import numpy as np

from .....datasets.cameras import Array
from .....datasets.errors import Hint, UserError
from ....fields.splats.gaussians import Gaussians
from ....fields.splats.harmonics import DC, MAX_DEGREE
from ....io.srgb import srgb_to_linear

EXTENSION, UNLIT = "KHR_gaussian_splatting", "KHR_materials_unlit"
POINTS, ARRAY_BUFFER = 0, 34962
COMPONENT_TYPES = {"float32": 5126, "uint16": 5123}
ACCESSOR_TYPES = {1: "SCALAR", 3: "VEC3", 4: "VEC4"}
MAX_SPLATS = 17_000_000  # a .glb file states its length in 32 bits


def encode_glb(gaussians: Gaussians, translation: Array) -> bytes:
    """`translation` [3] goes on the node, where it is more precise than in the float32 positions."""
    if len(gaussians) > MAX_SPLATS:
        raise UserError(f"A .glb file holds at most {MAX_SPLATS:,} splats.", Hint("Use a lower {max_splats}."))
    attributes = _attributes(gaussians)
    accessors: list[dict[str, Any]] = []
    views, length = [], 0
    for number, values in enumerate(attributes.values()):
        views.append({"buffer": 0, "byteOffset": length, "byteLength": values.nbytes, "target": ARRAY_BUFFER})
        kind = {"componentType": COMPONENT_TYPES[values.dtype.name], "type": ACCESSOR_TYPES[values.shape[1]]}
        accessors.append({"bufferView": number, "count": len(values), "normalized": values.dtype.kind == "u", **kind})
        length += values.nbytes
    accessors[0] |= {"min": attributes["POSITION"].min(0).tolist(), "max": attributes["POSITION"].max(0).tolist()}
    primitive = {
        "mode": POINTS,
        "attributes": {name: number for number, name in enumerate(attributes)},
        "material": 0,
        "extensions": {EXTENSION: {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}},
    }
    document = {
        "asset": {"version": "2.0", "generator": "nerfsmith"},
        "extensionsUsed": [EXTENSION, UNLIT],
        "scene": 0,
        "scenes": [{"nodes": [0]}],
        "nodes": [{"mesh": 0, "translation": translation.tolist()}],
        "meshes": [{"primitives": [primitive]}],
        "materials": [{"extensions": {UNLIT: {}}}],
        "accessors": accessors,
        "bufferViews": views,
        "buffers": [{"byteLength": length}],
    }
    text = json.dumps(document).encode()
    text += b" " * (-len(text) % 4)
    chunks = struct.pack("<I4s", len(text), b"JSON") + text + struct.pack("<I4s", length, b"BIN")
    header = struct.pack("<4sII", b"glTF", 2, 12 + len(chunks) + length)
    return b"".join([header, chunks, *(values.tobytes() for values in attributes.values())])


def _attributes(gaussians: Gaussians) -> dict[str, np.ndarray]:
    """A viewer that lacks the extension shows points with COLOR_0, which is linear, and the unlit material."""
    harmonics, opacities = gaussians.harmonics.numpy(), gaussians.opacities.numpy()[:, None]
    colours = np.hstack([srgb_to_linear((0.5 + DC * harmonics[:, 0]).clip(0, 1)), opacities])
    return {
        "POSITION": gaussians.positions.numpy(),
        "COLOR_0": (colours * 65535).round().astype(np.uint16),
        f"{EXTENSION}:ROTATION": gaussians.rotations.roll(-1, 1).numpy(),  # x, y, z, w
        f"{EXTENSION}:SCALE": gaussians.scales.numpy(),
        f"{EXTENSION}:OPACITY": opacities,
        **{
            f"{EXTENSION}:SH_DEGREE_{degree}_COEF_{number}": harmonics[:, degree**2 + number]
            for degree in range(MAX_DEGREE + 1)
            for number in range(2 * degree + 1)
        },
    }
