"""The Results step's panel."""

from typing import Any

from ..step_panel import StepPanel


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


CLASSES = (ResultsPanel,)
