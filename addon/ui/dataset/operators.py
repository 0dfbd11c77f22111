"""The Dataset step's operators."""

from typing import Any, ClassVar

import bpy

from ...results.placing import is_result
from ...steps import dataset
from ..base_operators import BaseOperator, InstantOperator
from ..properties import settings_of


class Capture(BaseOperator):
    """Render the subject from all around, in a background Blender. This scene is not changed"""

    bl_idname, bl_label = "nerfsmith.capture", "Capture"

    def perform(self, context: Any) -> None:
        dataset.capture(context.scene)


class ResumeCapture(BaseOperator):
    """Render the views that the stopped capture lacks, with the scene and the settings as they were when it began"""

    bl_idname, bl_label = "nerfsmith.resume_capture", "Resume Capture"

    def perform(self, context: Any) -> None:
        dataset.resume(context.scene)


class SettingsOperator(InstantOperator):
    """An operator that only changes settings, and can be undone."""

    bl_options: ClassVar[set[Any]] = {"UNDO", "INTERNAL"}  # type: ignore[misc]


class UseSelection(SettingsOperator):
    """Make the selected objects the subject. Later clicks do not change it"""

    bl_idname, bl_label = "nerfsmith.use_selection", "Use Selection"

    @classmethod
    def disabled_reason(cls, context: bpy.types.Context) -> str:
        selected = context.view_layer.objects.selected
        return "" if any(not is_result(item) for item in selected) else "Select the objects to capture"

    def perform(self, context: Any) -> None:
        settings_of(context.scene).subject = "selection"  # the update callback stores the selection every time


class UseSelectedCameras(SettingsOperator):
    """Capture from the selected cameras only. With none selected, go back to all of the scene's"""

    bl_idname, bl_label = "nerfsmith.use_selected_cameras", "Use Selected Cameras"

    def perform(self, context: Any) -> None:
        cameras = [item for item in context.view_layer.objects.selected if item.type == "CAMERA"]
        settings_of(context.scene).store_objects("rig_cameras", sorted(cameras, key=lambda item: item.name))


class UsePaperSetup(SettingsOperator):
    """Capture as the NeRF paper did: 100 training and 100 validation views at random on a hemisphere, and 200 test \
views on its spiral, at 800×800 on transparency"""

    bl_idname, bl_label = "nerfsmith.use_paper_setup", "Use the Paper's Setup"

    def perform(self, context: Any) -> None:
        settings_of(context.scene).use_paper_setup()


CLASSES = (Capture, ResumeCapture, UseSelection, UseSelectedCameras, UsePaperSetup)
