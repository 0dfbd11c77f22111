"""The Dataset step's panel."""

from typing import Any

from ..step_panel import StepPanel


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


CLASSES = (DatasetPanel,)
