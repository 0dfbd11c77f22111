"""The All Steps at Once panel, whose Make a NeRF button runs every step."""

from typing import Any

import bpy

from ...datasets.errors import UserError
from ..steps import all_steps
from ..steps.paths import output_folder
from .base_operators import BaseOperator, InstantOperator
from .preferences import find_backend, missing_backend_advice
from .step_panel import StepPanel


class RunAllSteps(BaseOperator):
    """Capture the subject, train a field on it and bring the results in, with the settings below"""

    bl_idname, bl_label = "nerfsmith.everything", "Make a NeRF"

    @classmethod
    def disabled_reason(cls, context: bpy.types.Context) -> str:
        return super().disabled_reason(context) if find_backend() else missing_backend_advice()

    def perform(self, context: Any) -> None:
        all_steps.capture_train_and_import(context.scene)


class OpenOutput(InstantOperator):
    """Open the folder that holds the datasets, runs and results"""

    bl_idname, bl_label = "nerfsmith.open_output", "Open Output Folder"

    def perform(self, context: Any) -> None:
        folder = output_folder(context.scene)
        if not folder.is_dir():
            raise UserError(f"Nothing is in {folder} yet.", "Capture or train first.")
        bpy.ops.wm.path_open(filepath=str(folder))


class AllStepsPanel(StepPanel):
    bl_idname, bl_label = "NERFSMITH_PT_everything", "All Steps at Once"

    def draw(self, context: Any) -> None:
        row = self.layout.row(align=True)
        row.scale_y = 1.5
        row.operator("nerfsmith.everything", icon="SHADERFX")
        row.operator("nerfsmith.open_output", text="", icon="FILE_FOLDER")
        self.draw_tasks(context, "everything")


register, unregister = bpy.utils.register_classes_factory((RunAllSteps, OpenOutput, AllStepsPanel))
