"""The Field panel's operators."""

from typing import Any

import bpy

from ...activity import redraw
from ...field import viewport
from ...field.objects import current_field
from ...field.projection import view_from_training_camera
from ...steps import training
from ..base_operators import BackendOperator, InstantOperator


class AddField(BackendOperator):
    """Add the run's field to the scene, replacing this subject's earlier one. Training does this by itself"""

    bl_idname, bl_label = "nerfsmith.add_field", "Add Field"

    def perform(self, context: Any) -> None:
        training.add_field(context.scene)


class ViewField(InstantOperator):
    """Look at the field from where a training camera stood. A field of photos may look right only from there"""

    bl_idname, bl_label = "nerfsmith.view_field", "View from a Training Camera"

    @classmethod
    def disabled_reason(cls, context: Any) -> str:
        if not isinstance(context.space_data, bpy.types.SpaceView3D):
            return "This needs a 3D viewport"
        return "" if current_field(context) else "Train first, or add a field"

    def perform(self, context: Any) -> None:
        if item := current_field(context):
            view_from_training_camera(context.space_data.region_3d, item)


class ReloadFields(InstantOperator):
    """Ask the backend for the fields again"""

    bl_idname, bl_label = "nerfsmith.reload_fields", "Try Again"

    def perform(self, context: Any) -> None:
        viewport.close()
        redraw("WINDOW")


CLASSES = (AddField, ViewField, ReloadFields)
