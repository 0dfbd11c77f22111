"""A field's object: a wire box around what is shown, with a tripod that marks the field's own axes.

The field follows the tripod's vertices, so it stays in place when a transform is applied or the origin is set.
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
from ..results.placing import KIND, place_results, remove_results
from ..ui.property_kinds import folder_property, home_property

FIELD = "field"
TRIPOD = 4  # vertices, which come before the box's
TRIPOD_SHARE = 0.5  # of the box. Vertices are single precision, so a short one would blur the field's rotation
EDGES = [(0, 1), (0, 2), (0, 3)] + [
    (TRIPOD + a, TRIPOD + b) for a, b in combinations(range(8), 2) if (a ^ b).bit_count() == 1
]


def _fit_box(settings: Any, _: Any = None) -> None:
    mesh, half = settings.id_data, np.array(settings.half_size)
    to_mesh = _field_to_mesh(mesh)
    corners = product(*zip(*(settings.crop or (-half, half)), strict=True))
    for vertex, corner in zip(mesh.vertices[TRIPOD:], corners, strict=False):  # the user may have deleted some
        vertex.co = (to_mesh @ [*corner, 1])[:3]
    mesh.update()


def _corner_property(name: str, description: str) -> Any:
    return FloatVectorProperty(
        name=name, description=description, subtype="XYZ_LENGTH", unit="LENGTH", step=1, options=set(), update=_fit_box
    )


class FieldSettings(bpy.types.PropertyGroup):
    """On the object's mesh."""

    run: folder_property("Run", "The trained run that this object shows")
    use_crop: BoolProperty(
        name="Crop", description="Show and render only what is inside a box", options=set(), update=_fit_box
    )
    crop_low: _corner_property("Min", "The box's lowest corner, measured from the middle of the field")
    crop_high: _corner_property("Max", "The box's highest corner, measured from the middle of the field")
    half_size: FloatVectorProperty(default=(1, 1, 1), options={"HIDDEN"})
    to_scene: FloatVectorProperty(size=16, options={"HIDDEN"})  # from the field's frame, row by row
    viewpoint: FloatVectorProperty(size=16, options={"HIDDEN"})  # a training camera's pose in that frame
    home: home_property()

    @property
    def crop(self) -> tuple[Vector, Vector] | None:
        return (self.crop_low[:], self.crop_high[:]) if self.use_crop else None


def settings_of_field(item: bpy.types.Object) -> FieldSettings:
    return item.original.data.nerfsmith_field


def fields_among(items: Iterable[bpy.types.Object]) -> list[bpy.types.Object]:
    return [item for item in items if item is not None and item.get(KIND) == FIELD and item.original.type == "MESH"]


def run_of(item: bpy.types.Object) -> Path:
    settings = settings_of_field(item)
    return Path(bpy.path.abspath(settings.run, library=settings.id_data.library)).resolve()


def field_of_run(scene: bpy.types.Scene, run: Path) -> bpy.types.Object | None:
    return next((item for item in fields_among(scene.objects) if run_of(item) == run.resolve()), None)


def current_field(context: Any) -> bpy.types.Object | None:
    """The active object if that is a field, or else the scene's newest."""
    fields = fields_among(context.scene.objects)
    return context.object if context.object in fields else max(fields, key=lambda item: item.session_uid, default=None)


def field_to_world(item: bpy.types.Object) -> Array:
    return np.array(item.matrix_world) @ _field_to_mesh(item.original.data)


def scene_to_world(item: bpy.types.Object) -> Array:
    """From the scene coordinates of the field's dataset to where the user has put the field. It may be uneven."""
    return field_to_world(item) @ np.linalg.inv(np.reshape(settings_of_field(item).to_scene, (4, 4)))


def place_field(scene: bpy.types.Scene, run: Path, description: dict[str, Any]) -> bpy.types.Object:
    """On its source, in place of the preset's earlier field."""
    preset, half = description["preset"], np.array(description["half_size"])
    remove_results(scene, preset, FIELD)
    mesh = bpy.data.meshes.new(f"NeRF {preset} field")
    settings = mesh.nerfsmith_field
    settings.run, settings.half_size, settings.to_scene = str(run), half, np.ravel(description["to_scene"])
    settings.viewpoint = np.ravel(description["viewpoint"])
    tripod = np.vstack([np.zeros(3), _tripod_length(settings) * np.eye(3)])
    mesh.from_pydata(tripod.tolist() + [(0, 0, 0)] * 8, EDGES, [])
    settings.crop_low, settings.crop_high = -half, half
    item = bpy.data.objects.new(mesh.name, mesh)
    item.matrix_basis = Matrix(description["to_scene"])
    place_results(scene, [item], preset, FIELD, description["upright"])
    return item


def _tripod_length(settings: FieldSettings) -> float:
    return TRIPOD_SHARE * max(settings.half_size)


def _field_to_mesh(mesh: Any) -> Array:
    matrix = np.eye(4)
    if len(mesh.vertices) >= TRIPOD:
        origin, *tips = (np.array(vertex.co) for vertex in mesh.vertices[:TRIPOD])
        matrix[:3, :3], matrix[:3, 3] = (tips - origin).T / _tripod_length(mesh.nerfsmith_field), origin
    return matrix
