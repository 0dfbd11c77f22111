"""Importing exported Gaussian splats as a point cloud of Blender's own, which needs no add-on to be drawn.

The file is read here because Blender's importer changes the selection and the mode.
"""

import re
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from mathutils import Matrix
from numpy.typing import ArrayLike

from ...datasets.cameras import similarity_from
from .display import exclude_from_lighting
from .placing import place_results, remove_results
from .ply import opened_ply

SPLATS = "splats"
HAS_SPLATS = bpy.app.version >= (5, 3, 0)
NEEDS_NEWER_BLENDER = "Add Splats needs Blender 5.3 or later"


def import_splats(
    scene: bpy.types.Scene, path: Path, group: str, upright: ArrayLike, offset: ArrayLike
) -> bpy.types.Object:
    """Import a 3DGS PLY file, whose positions are `upright` @ their scene coordinates, minus `offset`."""
    attributes = _read_attributes(path)
    remove_results(scene, group, SPLATS)
    cloud: Any = bpy.data.pointclouds.new(f"NeRF {group} Gaussians")
    cloud.type = "GAUSSIAN_SPLAT"
    cloud.resize(len(attributes["position"][1]))
    for name, (data_type, values) in attributes.items():
        attribute = cloud.attributes.get(name) or cloud.attributes.new(name, data_type, "POINT")
        attribute.data.foreach_set("value" if data_type == "QUATERNION" else "vector", values.ravel())
    item = bpy.data.objects.new(cloud.name, cloud)
    to_scene = np.linalg.inv(np.asarray(upright)) @ similarity_from(1, np.asarray(offset))
    item.matrix_basis = Matrix(to_scene.tolist())
    exclude_from_lighting(item)
    place_results(scene, [item], group, SPLATS, upright)
    return item


def _read_attributes(path: Path) -> dict[str, tuple[str, np.ndarray]]:
    """Return the data type and the values [splats, size] of each of Blender's attributes, by its name."""
    with opened_ply(path) as (header, counts, body):
        names = [name.decode() for name in re.findall(rb"property float (\w+)", header)]
        table = np.frombuffer(body, "<f4", counts[b"vertex"] * len(names)).reshape(counts[b"vertex"], len(names))
        column_of = {name: number for number, name in enumerate(names)}

        def columns(*wanted: str) -> np.ndarray:
            return table.take([column_of[name] for name in wanted], 1)

        base = columns("f_dc_0", "f_dc_1", "f_dc_2", "opacity")
        base[:, 3] = 0.5 + 0.5 * np.tanh(0.5 * base[:, 3])  # the sigmoid, in a form that cannot overflow
        attributes = {
            "position": ("FLOAT_VECTOR", columns("x", "y", "z")),
            "radiance:base": ("FLOAT4", base),
            "scale": ("FLOAT_VECTOR", np.exp(columns("scale_0", "scale_1", "scale_2"))),
            "rotation": ("QUATERNION", columns("rot_0", "rot_1", "rot_2", "rot_3")),
        }
        harmonics = sum(name.startswith("f_rest_") for name in names) // 3  # the file has all the red ones first
        for number in range(harmonics):
            rgb = columns(*(f"f_rest_{channel * harmonics + number}" for channel in range(3)))
            attributes[f"radiance:sh_{number}"] = "FLOAT_VECTOR", rgb
    return attributes
