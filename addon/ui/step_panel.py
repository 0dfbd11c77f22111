"""What the sidebar's steps share. Panels only draw."""

from typing import Any

import bpy

from ..activity import Step, Task, activity
from .properties import SceneSettings, settings_of
from .text import draw_paragraph, progress_details


class StepPanel(bpy.types.Panel):
    bl_space_type, bl_region_type, bl_category = "VIEW_3D", "UI", "nerfsmith"

    def prepare(self, context: Any) -> tuple[Any, SceneSettings]:
        self.layout.use_property_split, self.layout.use_property_decorate = True, False
        return self.layout, settings_of(context.scene)

    def draw_task(self, context: Any, step: Step) -> None:
        task = activity.task
        if task is None or task.step != step:
            return
        box = self.layout.box()
        if task.progress is not None:
            _draw_progress(box, task)
        for notice in task.notices:
            draw_paragraph(box, context, notice, "INFO")
        if task.error:
            alarm = box.column()
            alarm.alert = True
            draw_paragraph(alarm, context, task.error, "ERROR")
            box.operator("wm.path_open", text="Open Log", icon="TEXT").filepath = str(task.worker.log)


def _draw_progress(layout: Any, task: Task) -> None:
    progress = task.progress
    assert progress is not None
    row = layout.row(align=True)
    text = "Stopping" if task.stopping else f"{progress.stage} {progress.fraction:.0%}"
    row.progress(factor=progress.fraction, text=text)
    row.operator("nerfsmith.stop", text="", icon="CANCEL")
    details = layout.column(align=True)
    details.scale_y = 0.8
    for detail in progress_details(progress):
        details.label(text=detail)
