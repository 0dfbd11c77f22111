"""The Field panel's buttons."""

from typing import Any

from ...activity import redraw
from ...field import viewport
from ...steps import training
from ..action import BackendAction, FreeAction


class AddField(BackendAction):
    """Add the run's field to the scene, replacing this method's earlier one. Training does this by itself"""

    bl_idname, bl_label = "nerfsmith.add_field", "Add Field"

    def act(self, context: Any) -> None:
        training.add_field(context.scene)


class ReloadFields(FreeAction):
    """Ask the backend for the fields again"""

    bl_idname, bl_label = "nerfsmith.reload_fields", "Try Again"

    def act(self, context: Any) -> None:
        viewport.close()
        redraw("WINDOW")


CLASSES = (AddField, ReloadFields)
