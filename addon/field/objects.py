"""The object that stands for a field in the scene: a wireframe bounding box, and three edges along the field's axes.

The field's transform is read from the vertices of those axes as well as from the object's matrix, so the field stays in
place when the user applies a transform or sets the origin.
"""

from collections.abc import Iterable
from itertools import combinations, product
from pathlib import Path
from typing import Any

import bpy
import numpy as np
from bpy.props import BoolProperty, FloatVectorProperty
from mathutils import Matrix

from ...backend.protocol.requests import Vector
from ...datasets.cameras import Array
from ..results.placing import KIND_KEY, place_results, remove_results
from ..ui.property_helpers import blend_folder_property, folder_property, resolved_path

FIELD = "field"
AXIS_VERTICES = 4  # the origin and the three axes' tips, which come before the box's eight corners
# The axes' length is this fraction of the box's largest half size. Vertices are single precision, so short axes would
# make the field's rotation imprecise.
AXIS_LENGTH_FRACTION = 0.5
EDGES = [(0, 1), (0, 2), (0, 3)] + [
    (AXIS_VERTICES + a, AXIS_VERTICES + b) for a, b in combinations(range(8), 2) if (a ^ b).bit_count() == 1
]


def _fit_box(settings: Any, _: Any = None) -> None:
    """Move the box's vertices to the crop box, or to the field's whole bounding box if cropping is off."""
    mesh, half = settings.id_data, np.array(settings.half_size)
    to_mesh = _field_to_mesh(mesh)
    corners = product(*zip(*(settings.crop or (-half, half)), strict=True))
    for vertex, corner in zip(mesh.vertices[AXIS_VERTICES:], corners, strict=False):  # the user may have deleted some
        vertex.co = (to_mesh @ [*corner, 1])[:3]
    mesh.update()


def _corner_property(name: str, description: str) -> Any:
    return FloatVectorProperty(
        name=name, description=description, subtype="XYZ_LENGTH", unit="LENGTH", step=1, options=set(), update=_fit_box
    )


class FieldSettings(bpy.types.PropertyGroup):
    """A field's settings, which are stored on its object's mesh."""

    run: folder_property("Run", "The trained run that this object shows")
    use_crop: BoolProperty(
        name="Crop", description="Show and render only what is inside a box", options=set(), update=_fit_box
    )
    crop_low: _corner_property("Min", "The box's lowest corner, measured from the middle of the field")
    crop_high: _corner_property("Max", "The box's highest corner, measured from the middle of the field")
    half_size: FloatVectorProperty(default=(1, 1, 1), options={"HIDDEN"})  # of the field's bounding box
    to_scene: FloatVectorProperty(size=16, options={"HIDDEN"})  # from field coordinates, row by row
    viewpoint: FloatVectorProperty(size=16, options={"HIDDEN"})  # a training camera's camera_to_field
    home: blend_folder_property()

    @property
    def crop(self) -> tuple[Vector, Vector] | None:
        return (self.crop_low[:], self.crop_high[:]) if self.use_crop else None


def settings_of_field(item: bpy.types.Object) -> FieldSettings:
    return item.original.data.nerfsmith_field


def fields_among(items: Iterable[bpy.types.Object]) -> list[bpy.types.Object]:
    return [item for item in items if item is not None and item.get(KIND_KEY) == FIELD and item.original.type == "MESH"]


def run_of(item: bpy.types.Object) -> Path:
    settings = settings_of_field(item)
    return resolved_path(settings.run, settings.id_data.library)


def field_of_run(scene: bpy.types.Scene, run: Path) -> bpy.types.Object | None:
    return next((item for item in fields_among(scene.objects) if run_of(item) == run.resolve()), None)


def current_field(context: Any) -> bpy.types.Object | None:
    """Return the active object if it is a field, or else the scene's newest field."""
    fields = fields_among(context.scene.objects)
    return context.object if context.object in fields else max(fields, key=lambda item: item.session_uid, default=None)


def field_to_world(item: bpy.types.Object) -> Array:
    return np.array(item.matrix_world) @ _field_to_mesh(item.original.data)


def scene_to_world(item: bpy.types.Object) -> Array:
    """Return the matrix from the dataset's scene coordinates to where the field is. Its scale may be non-uniform."""
    return field_to_world(item) @ np.linalg.inv(np.reshape(settings_of_field(item).to_scene, (4, 4)))


def place_field(scene: bpy.types.Scene, run: Path, group: str, description: dict[str, Any]) -> bpy.types.Object:
    """Add the object for a `DescribeField` result where its source is, replacing the group's earlier field."""
    half = np.array(description["half_size"])
    remove_results(scene, group, FIELD)
    mesh = bpy.data.meshes.new(f"NeRF {group} field")
    settings = mesh.nerfsmith_field
    settings.run, settings.half_size, settings.to_scene = str(run), half, np.ravel(description["to_scene"])
    settings.viewpoint = np.ravel(description["viewpoint"])
    axes = np.vstack([np.zeros(3), _axis_length(settings) * np.eye(3)])
    mesh.from_pydata(axes.tolist() + [(0, 0, 0)] * 8, EDGES, [])
    settings.crop_low, settings.crop_high = -half, half
    item = bpy.data.objects.new(mesh.name, mesh)
    item.matrix_basis = Matrix(description["to_scene"])
    place_results(scene, [item], group, FIELD, description["upright"])
    return item


def _axis_length(settings: FieldSettings) -> float:
    return AXIS_LENGTH_FRACTION * max(settings.half_size)


def _field_to_mesh(mesh: Any) -> Array:
    """Return the matrix from field coordinates to the mesh's local coordinates, as given by the axes' vertices."""
    matrix = np.eye(4)
    if len(mesh.vertices) >= AXIS_VERTICES:
        origin, *tips = (np.array(vertex.co) for vertex in mesh.vertices[:AXIS_VERTICES])
        matrix[:3, :3], matrix[:3, 3] = (tips - origin).T / _axis_length(mesh.nerfsmith_field), origin
    return matrix
