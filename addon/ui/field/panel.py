"""The Field panel."""

from typing import Any

import bpy

from ...field import viewport
from ...field.engine import ENGINE
from ...field.objects import current_field, run_of, settings_of_field
from ..step_panel import StepPanel, draw_stuck_backend
from ..text import draw_error, draw_paragraph


class FieldPanel(StepPanel):
    bl_idname, bl_label = "NERFSMITH_PT_field", "Field"
    bl_parent_id = "NERFSMITH_PT_train"

    def draw(self, context: Any) -> None:
        layout, _ = self.layout_and_settings(context)
        if item := current_field(context):
            _draw_field(layout, context, item)
            layout.prop(context.scene.render, "engine", text="Render With")
            if context.scene.render.engine != ENGINE:
                draw_paragraph(layout, context, "Only the nerfsmith engine renders fields.", "INFO")
        layout.operator("nerfsmith.add_field", icon="OUTLINER_OB_VOLUME")
        self.draw_tasks(context, "field")


def _draw_field(layout: Any, context: Any, item: bpy.types.Object) -> None:
    settings, renders = settings_of_field(item), viewport.renders_of(item)
    title = layout.row()
    title.label(text=item.name, icon="OBJECT_DATA", translate=False)
    title.use_property_split = False
    title.prop(item, "hide_viewport", text="", emboss=False)
    layout.label(text=run_of(item).name, icon="FILE_FOLDER", translate=False)
    if failure := next((render.failure for render in renders if render.failure), None):
        box = layout.box()
        draw_error(box, context, failure.message, failure.log)
        box.prop(settings, "run")
        box.operator("nerfsmith.reload_fields", icon="FILE_REFRESH")
    elif any(render.pending for render in renders):
        draw_stuck_backend(layout, context)
    layout.operator("nerfsmith.view_field", icon="VIEW_CAMERA")
    layout.prop(settings, "use_crop")
    if settings.use_crop:
        layout.prop(settings, "crop_low")
        layout.prop(settings, "crop_high")


CLASSES = (FieldPanel,)
