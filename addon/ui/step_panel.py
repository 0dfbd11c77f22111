"""What the sidebar's steps share. Panels only draw."""

from typing import Any

import bpy

from ..activity import activity
from ..tasks import Step, Task
from ..training_task import TrainingTask
from .pictures import pictures
from .properties import SceneSettings, settings_of
from .text import draw_error, draw_paragraph, progress_details

ICON_UNIT, BOX_MARGINS = 20, 70  # pixels at an interface scale of 1


class StepPanel(bpy.types.Panel):
    bl_space_type, bl_region_type, bl_category = "VIEW_3D", "UI", "nerfsmith"

    def prepare(self, context: Any) -> tuple[Any, SceneSettings]:
        self.layout.use_property_split, self.layout.use_property_decorate = True, False
        return self.layout, settings_of(context.scene)

    def draw_task(self, context: Any, step: Step) -> None:
        for task in activity.shown_in(step):
            box = self.layout.box()
            if task.running:
                _draw_progress(box, context, task)
            if isinstance(task, TrainingTask) and task.preview is not None:
                _draw_pictures(box, context, task)
            for notice in task.notices:
                draw_paragraph(box, context, notice, "INFO")
            if task.error:
                draw_error(box, context, task.error, task.worker.log)


def draw_stuck_backend(layout: Any, context: Any) -> None:
    """It is left running, as it may only be slow, and ending it loses what is not saved."""
    if activity.backend and activity.backend.seems_stuck:
        message = "The backend has not answered for over a minute. Wait, or end it: a run keeps its last checkpoint."
        draw_error(layout, context, message, activity.backend.log)
        layout.operator("nerfsmith.end_backend", icon="QUIT")


def _draw_progress(layout: Any, context: Any, task: Task) -> None:
    progress = task.progress
    assert progress is not None
    paused = isinstance(task, TrainingTask) and task.paused
    row = layout.row(align=True)
    text = "Stopping" if task.stopping else f"{'Paused at' if paused else progress.stage} {progress.fraction:.0%}"
    row.progress(factor=progress.fraction, text=text)
    if isinstance(task, TrainingTask):
        row.operator("nerfsmith.pause", text="", icon="PLAY" if paused else "PAUSE", depress=paused)
    row.operator("nerfsmith.stop", text="", icon="CANCEL").step = task.step
    details = layout.column(align=True)
    details.scale_y = 0.8
    for detail in progress_details(progress):
        details.label(text=detail)
    if task.worker is activity.backend and not paused:
        draw_stuck_backend(layout, context)


def _draw_pictures(layout: Any, context: Any, task: TrainingTask) -> None:
    scale = (context.region.width / context.preferences.system.ui_scale - BOX_MARGINS) / 2 / ICON_UNIT
    view = "Held-out view" if task.preview_is_held_out else "Training view"
    row = layout.row(align=True)
    for icon, caption in ((pictures.preview(task), view), (pictures.loss_curve(task), "Loss")):
        column = row.column(align=True)
        column.template_icon(icon, scale=scale)
        below = column.row()
        below.alignment = "CENTER"
        below.label(text=caption)
    if task.held_out_curve.points:
        key = layout.row()
        key.alignment, key.scale_y = "RIGHT", 0.6
        key.label(text="Training", icon="COLLECTION_COLOR_05")
        key.label(text="Held-out", icon="COLLECTION_COLOR_02")
