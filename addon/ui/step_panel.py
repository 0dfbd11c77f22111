"""The base class of the sidebar's panels, and the drawing of a task's progress. Panels only draw and change nothing."""

from typing import Any

import bpy

from ..activity import activity
from ..tasks import StepName, Task
from ..training_task import TrainingTask
from .properties import SceneSettings, settings_of
from .text import draw_error, draw_paragraph, progress_details
from .training_icons import training_icons

ICON_UNIT, BOX_MARGINS = 20, 70  # pixels at an interface scale of 1


class StepPanel(bpy.types.Panel):
    bl_space_type, bl_region_type, bl_category = "VIEW_3D", "UI", "nerfsmith"

    def layout_and_settings(self, context: Any) -> tuple[Any, SceneSettings]:
        """Return the layout, set up with labels beside their controls, and the scene's settings."""
        self.layout.use_property_split, self.layout.use_property_decorate = True, False
        return self.layout, settings_of(context.scene)

    def draw_tasks(self, context: Any, step: StepName) -> None:
        """Draw a box with the progress, notices and error of each of a step's tasks."""
        for task in activity.tasks_of_step(step):
            box = self.layout.box()
            if task.running:
                _draw_progress(box, context, task)
            if isinstance(task, TrainingTask) and task.preview is not None:
                _draw_preview_and_loss(box, context, task)
            for notice in task.notices:
                draw_paragraph(box, context, notice, "ERROR" if notice in task.warnings else "INFO")
            if task.error:
                draw_error(box, context, task.error, task.worker.log)


def draw_stuck_backend(layout: Any, context: Any) -> None:
    """Offer to end a backend that has stopped answering.

    It is not ended automatically, because it may only be slow and ending it loses unsaved training.
    """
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


def _draw_preview_and_loss(layout: Any, context: Any, task: TrainingTask) -> None:
    scale = (context.region.width / context.preferences.system.ui_scale - BOX_MARGINS) / 2 / ICON_UNIT
    view = "Held-out view" if task.preview_is_held_out else "Training view"
    row = layout.row(align=True)
    for icon, caption in ((training_icons.preview(task), view), (training_icons.loss_curve(task), "Loss")):
        column = row.column(align=True)
        column.template_icon(icon, scale=scale)
        caption_row = column.row()
        caption_row.alignment = "CENTER"
        caption_row.label(text=caption)
    if task.held_out_curve.points:
        legend = layout.row()
        legend.alignment, legend.scale_y = "RIGHT", 0.6
        legend.label(text="Training", icon="COLLECTION_COLOR_05")
        legend.label(text="Held-out", icon="COLLECTION_COLOR_02")


def draw_optional(layout: Any, settings: Any, heading: str, switch: str, value: str) -> None:
    """Draw a checkbox, and beside it the value that it turns on."""
    row = layout.row(heading=heading)
    row.prop(settings, switch, text="")
    field = row.row()
    field.active = getattr(settings, switch)
    field.prop(settings, value, text="")
