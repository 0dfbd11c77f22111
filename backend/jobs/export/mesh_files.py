"""A coloured mesh or point cloud as a PLY, glTF or OBJ file."""

import math
from typing import Any

import numpy as np
import trimesh
from numpy.typing import NDArray

from ....datasets.cameras import Array, similarity_from
from ...io.srgb import SRGB_TO_LINEAR
from .coloured_mesh import ColouredMesh

# glTF is y-up by its specification, and OBJ by convention. Blender's importers turn both back to z-up.
Z_UP_TO_Y_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
SCENE_TO_FILE = {".ply": np.eye(4), ".glb": Z_UP_TO_Y_UP, ".obj": Z_UP_TO_Y_UP}
MAX_ROUNDING = 1e-5  # of the mesh's size. That is under a hundredth of the smallest voxel
OBJ_DECIMALS = 8  # a mesh that is smaller than one unit gets more


def encode_mesh(coloured: ColouredMesh, suffix: str, field_to_scene: Array) -> bytes:
    """Return the content of a file in the format that `suffix` names."""
    matrix, faces, colours = SCENE_TO_FILE[suffix] @ field_to_scene, coloured.mesh.faces, coloured.colours
    vertices = coloured.mesh.vertices @ matrix[:3, :3].T + matrix[:3, 3]
    low, high = vertices.min(0), vertices.max(0)
    size = float((high - low).max()) or 1.0  # a single point has no size
    fits_float32 = bool(np.spacing(np.float32(np.abs([low, high]).max())) <= MAX_ROUNDING * size)
    if suffix == ".ply":
        return _encode_ply(vertices, faces, colours, "float" if fits_float32 else "double")
    if suffix == ".obj":
        decimals = OBJ_DECIMALS + max(0, -math.floor(math.log10(size)))
        return str(_geometry(vertices, faces, colours).export(file_type="obj", digits=decimals)).encode()
    # glTF's vertex colours are linear. Its positions are always float32, but a node's transform can be more precise.
    offset = np.zeros(3) if fits_float32 else (low + high) / 2
    geometry = _geometry(vertices - offset, faces, (SRGB_TO_LINEAR[colours] * 255).round().astype(np.uint8))
    scene: Any = trimesh.Scene()
    scene.add_geometry(geometry, transform=similarity_from(1.0, offset))
    return bytes(scene.export(file_type="glb"))


def _geometry(vertices: Array, faces: NDArray[np.int32], colours: NDArray[np.uint8]) -> Any:
    if len(faces):
        return trimesh.Trimesh(vertices, faces, vertex_colors=colours, process=False)
    return trimesh.PointCloud(vertices, colours)


def _encode_ply(vertices: Array, faces: NDArray[np.int32], colours: NDArray[np.uint8], scalar: str) -> bytes:
    """The positions have the PLY type `scalar`. trimesh's own writer has no doubles."""
    header = ["ply", "format binary_little_endian 1.0", f"element vertex {len(vertices)}"]
    header += [f"property {scalar} {axis}" for axis in "xyz"]
    header += [f"property uchar {channel}" for channel in ("red", "green", "blue", "alpha")]
    if len(faces):
        header += [f"element face {len(faces)}", "property list uchar int vertex_indices"]
    position_type = "<f8" if scalar == "double" else "<f4"
    vertex_rows = np.empty(len(vertices), [("position", position_type, 3), ("colour", "u1", 3), ("alpha", "u1")])
    vertex_rows["position"], vertex_rows["colour"], vertex_rows["alpha"] = vertices, colours, 255
    face_rows = np.empty(len(faces), [("count", "u1"), ("corners", "<i4", 3)])
    face_rows["count"], face_rows["corners"] = 3, faces
    return "\n".join([*header, "end_header\n"]).encode() + vertex_rows.tobytes() + face_rows.tobytes()
