"""The Field panel's buttons."""

from typing import Any

import bpy

from ...activity import redraw
from ...field import viewport
from ...field.objects import current_field
from ...field.projection import go_to_viewpoint
from ...steps import training
from ..action import BackendAction, FreeAction


class AddField(BackendAction):
    """Add the run's field to the scene, replacing this method's earlier one. Training does this by itself"""

    bl_idname, bl_label = "nerfsmith.add_field", "Add Field"

    def act(self, context: Any) -> None:
        training.add_field(context.scene)


class ViewField(FreeAction):
    """Look at the field from where a training camera stood. A field of photos may look right only from there"""

    bl_idname, bl_label = "nerfsmith.view_field", "View from a Training Camera"

    @classmethod
    def obstacle(cls, context: Any) -> str:
        if not isinstance(context.space_data, bpy.types.SpaceView3D):
            return "This needs a 3D viewport"
        return "" if current_field(context) else "Train first, or add a field"

    def act(self, context: Any) -> None:
        if item := current_field(context):
            go_to_viewpoint(context.space_data.region_3d, item)


class ReloadFields(FreeAction):
    """Ask the backend for the fields again"""

    bl_idname, bl_label = "nerfsmith.reload_fields", "Try Again"

    def act(self, context: Any) -> None:
        viewport.close()
        redraw("WINDOW")


CLASSES = (AddField, ViewField, ReloadFields)
