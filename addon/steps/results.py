"""Bringing in what a run can show."""

from typing import Any

import bpy

from ...backend.messages import Export, Render
from ..activity import activity
from ..results import import_mesh, import_views
from ..ui.preferences import require_backend
from ..ui.properties import absolute, settings_of
from .places import unused_path


def add_views(scene: bpy.types.Scene) -> None:
    chosen = settings_of(scene)
    run = absolute(chosen.run)
    out = unused_path(run, "views")

    def conclude(scene: bpy.types.Scene, result: dict[str, Any]) -> str:
        cameras = import_views(scene, out, result["preset"])
        return f"Added {len(cameras)} cameras to {cameras[0].users_collection[0].name}."

    activity.run_in_backend("results", Render(run, out, chosen.for_views()), require_backend(), scene, conclude)


def add_mesh(scene: bpy.types.Scene) -> None:
    chosen = settings_of(scene)
    run = absolute(chosen.run)
    out = unused_path(run, "mesh", ".ply")

    def conclude(scene: bpy.types.Scene, result: dict[str, Any]) -> str:
        mesh = import_mesh(scene, out, result["preset"])
        return f"Added {mesh.name}, with {result['faces']:,} faces."

    activity.run_in_backend("results", Export(run, out, chosen.for_mesh()), require_backend(), scene, conclude)
