"""The Train step's panel."""

from typing import Any

from ....backend.settings import DEFAULT_SECONDS, PAPER_STEPS
from ..preferences import EXTENSION, find_backend, missing_backend_advice
from ..step_panel import StepPanel
from ..text import draw_paragraph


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


CLASSES = (TrainPanel,)
