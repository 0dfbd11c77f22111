"""The sidebar's three steps. They only draw."""

from typing import Any

import bpy

from ...backend.settings import DEFAULT_SECONDS, PAPER_STEPS
from ..activity import Step, Task, activity
from .preferences import EXTENSION, find_backend, missing_backend_advice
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


class DatasetPanel(StepPanel):
    bl_idname, bl_label = "NERFSMITH_PT_dataset", "1. Dataset"

    def draw(self, context: Any) -> None:
        layout, settings = self.prepare(context)
        layout.prop(settings, "subject")
        if settings.subject != "scene":
            layout.prop(settings, f"subject_{settings.subject}")
        layout.prop(settings, "layout")
        counts = layout.column(align=True)
        for name in ("train_views", "val_views", "test_views"):
            counts.prop(settings, name)
        for name in ("size", "samples", "denoise"):
            layout.prop(settings, name)
        layout.prop(settings, "folder", placeholder="Automatic")
        layout.operator("nerfsmith.capture", icon="RENDER_STILL")
        self.draw_task(context, "dataset")


class TrainPanel(StepPanel):
    bl_idname, bl_label = "NERFSMITH_PT_train", "2. Train"

    def draw(self, context: Any) -> None:
        layout, settings = self.prepare(context)
        if find_backend() is None:
            box = layout.box()
            draw_paragraph(box, context, missing_backend_advice(), "INFO")
            box.operator("preferences.addon_show", text="Open Preferences", icon="PREFERENCES").module = EXTENSION
        for name in ("preset", "dataset", "length"):
            layout.prop(settings, name)
        if settings.length == "default":
            seconds = DEFAULT_SECONDS.get(settings.preset)
            note = layout.split(factor=0.4)
            note.separator()
            note.label(text=f"{seconds / 60:g} minutes" if seconds else f"Up to {max(PAPER_STEPS.values()):,} steps")
        else:
            layout.prop(settings, settings.length)
        for name in ("downscale", "device"):
            layout.prop(settings, name)
        layout.operator("nerfsmith.train", icon="PLAY")
        self.draw_task(context, "train")


class ResultsPanel(StepPanel):
    bl_idname, bl_label = "NERFSMITH_PT_results", "3. Results"

    def draw(self, context: Any) -> None:
        layout, settings = self.prepare(context)
        layout.prop(settings, "run")
        layout.prop(settings, "view_path")
        if settings.view_path == "orbit":
            layout.prop(settings, "orbit_views")
        row = layout.row(align=True)
        row.operator("nerfsmith.add_views", icon="OUTLINER_OB_CAMERA")
        for offset, icon in ((-1, "TRIA_LEFT"), (1, "TRIA_RIGHT")):
            row.operator("nerfsmith.show_view", text="", icon=icon).offset = offset
        layout.separator()
        layout.prop(settings, "mesh_resolution")
        layout.operator("nerfsmith.add_mesh", icon="OUTLINER_OB_MESH")
        self.draw_task(context, "results")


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


CLASSES = (DatasetPanel, TrainPanel, ResultsPanel)
