"""The Backend panel, which is the first in the sidebar."""

from typing import Any

from ..step_panel import StepPanel
from .drawing import draw_backend


class BackendPanel(StepPanel):
    bl_idname, bl_label = "NERFSMITH_PT_backend", "Backend"

    def draw(self, context: Any) -> None:
        draw_backend(self.layout, context, detailed=False)


CLASSES = (BackendPanel,)
