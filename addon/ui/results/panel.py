"""The Results step's panel and its subpanels."""

from typing import Any

from ...results.display import has_standard_colours
from ...results.placing import results_collections
from ...results.splats import HAS_SPLATS, NEEDS_NEWER_BLENDER
from ...results.views import has_ground_truth
from ..step_panel import StepPanel, draw_optional
from ..text import draw_paragraph


class ResultsPanel(StepPanel):
    bl_idname, bl_label = "NERFSMITH_PT_results", "3. Results"

    def draw(self, context: Any) -> None:
        layout, settings = self.layout_and_settings(context)
        layout.prop(settings, "run")
        if results_collections(context.scene):
            switch = layout.grid_flow(columns=2, row_major=True, align=True)
            switch.use_property_split = False
            switch.prop(settings, "showing", expand=True)
            if not has_standard_colours(context.scene):
                layout.operator("nerfsmith.use_standard_colours", icon="COLOR")
        self.draw_tasks(context, "results")


class ViewsPanel(StepPanel):
    bl_idname, bl_label, bl_parent_id = "NERFSMITH_PT_views", "Novel Views", ResultsPanel.bl_idname

    def draw(self, context: Any) -> None:
        layout, settings = self.layout_and_settings(context)
        layout.prop(settings, "view_path")
        if settings.view_path == "orbit":
            layout.prop(settings, "orbit_views")
        elif settings.view_path in ("camera", "animation"):
            layout.prop(settings, "view_camera", placeholder="Active Camera")
        layout.prop(settings, "view_form")
        if settings.has_many_views:
            layout.prop(settings, "view_video")
        row = layout.row(align=True)
        row.operator("nerfsmith.add_views", icon="OUTLINER_OB_CAMERA")
        for offset, icon in ((-1, "TRIA_LEFT"), (1, "TRIA_RIGHT")):
            row.operator("nerfsmith.show_view", text="", icon=icon).offset = offset
        if has_ground_truth(context.scene):
            comparison = layout.row()
            comparison.use_property_split = False
            comparison.prop(settings, "picture", expand=True)


class SplatsPanel(StepPanel):
    bl_idname, bl_label, bl_parent_id = "NERFSMITH_PT_splats", "Splats", ResultsPanel.bl_idname

    def draw(self, context: Any) -> None:
        layout, settings = self.layout_and_settings(context)
        if not HAS_SPLATS:
            draw_paragraph(layout, context, f"{NEEDS_NEWER_BLENDER}.", "INFO")
            return
        draw_optional(layout, settings, "Max Splats", "limit_added_splats", "added_splats")
        draw_optional(layout, settings, "Fitting Time", "set_fitting_time", "fitting_seconds")
        layout.operator("nerfsmith.add_splats", icon="OUTLINER_OB_POINTCLOUD")


class GeometryPanel(StepPanel):
    bl_idname, bl_label, bl_parent_id = "NERFSMITH_PT_geometry", "Mesh, Volume and Points", ResultsPanel.bl_idname

    def draw(self, context: Any) -> None:
        layout, settings = self.layout_and_settings(context)
        column = layout.column(align=True)
        column.prop(settings, "mesh_resolution")
        column.prop(settings, "mesh_threshold")
        layout.prop(settings, "mesh_closed")
        draw_optional(layout, settings, "Face Budget", "limit_faces", "mesh_faces")
        layout.prop(settings, "point_count")
        column = layout.column(align=True)
        for kind, icon in (("mesh", "MESH"), ("volume", "VOLUME"), ("points", "POINTCLOUD")):
            column.operator(f"nerfsmith.add_{kind}", icon=f"OUTLINER_OB_{icon}")


CLASSES = (ResultsPanel, ViewsPanel, SplatsPanel, GeometryPanel)
