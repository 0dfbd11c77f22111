"""The Dataset step's panel. The common settings are always visible, and the rest are in sections that start closed."""

from contextlib import suppress
from typing import Any

from ....backend.config.capture import SCENE_CAMERA_LAYOUTS
from ....datasets.dataset import summarise_names
from ....datasets.errors import UserError
from ...activity import activity
from ...capture.estimate import estimated_seconds
from ...capture.own_cameras import image_shape
from ...capture.preview import planned_counts
from ...hints import for_the_panel
from ...steps.dataset import unfinished_capture
from ..step_panel import StepPanel
from ..text import draw_paragraph, format_duration
from .overlay import current_preview
from .properties import ELEVATION_LAYOUTS

# These icons have the colours in which the overlay draws each split.
SPLIT_ICONS = {"train": "COLLECTION_COLOR_05", "val": "COLLECTION_COLOR_04", "test": "COLLECTION_COLOR_02"}


class DatasetPanel(StepPanel):
    bl_idname, bl_label = "NERFSMITH_PT_dataset", "1. Dataset"

    def draw(self, context: Any) -> None:
        layout, settings = self.layout_and_settings(context)
        _draw_subject(layout, context, settings)
        rig = layout.row(align=True)
        rig.prop(settings, "layout")
        rig.prop(settings, "show_rig", text="", icon="HIDE_OFF" if settings.show_rig else "HIDE_ON")
        _draw_camera_choice(layout, context, settings)
        layout.prop(settings, "quality")
        sections = {"Views": _draw_views, "Rendering": _draw_rendering, "Output": _draw_output}
        for title, draw_section in sections.items():
            header, body = layout.panel(f"nerfsmith_dataset_{title}", default_closed=True)
            header.label(text=title)
            if body:
                draw_section(body, settings)
        _draw_summary(layout, context, settings)
        layout.operator("nerfsmith.capture", icon="RENDER_STILL")
        with suppress(UserError):  # the output folder is unusable, which capturing reports
            if not activity.busy and (unfinished := unfinished_capture(context.scene)):
                layout.operator("nerfsmith.resume_capture", text=f"Resume {unfinished.name}", icon="PLAY")
        self.draw_tasks(context, "dataset")


def _draw_subject(layout: Any, context: Any, settings: Any) -> None:
    layout.prop(settings, "subject")
    if settings.subject == "selection":
        if names := settings.stored_object_names("subject_selection"):
            draw_paragraph(layout, context, summarise_names(names), "OBJECT_DATA")
        layout.operator("nerfsmith.use_selection", icon="RESTRICT_SELECT_OFF")
    elif settings.subject != "scene":
        layout.prop(settings, f"subject_{settings.subject}")
    if preview := current_preview(context):
        if preview.floors:
            draw_paragraph(layout, context, f"Left out as a floor: {summarise_names(preview.floors)}", "INFO")
        if preview.hidden_in_viewport:
            draw_paragraph(
                layout, context, f"Hidden here, but renders: {summarise_names(preview.hidden_in_viewport)}", "INFO"
            )


def _draw_camera_choice(layout: Any, context: Any, settings: Any) -> None:
    """Draw the controls of the rigs that use the scene's own cameras."""
    if settings.layout == "cameras":
        names = settings.stored_object_names("rig_cameras")
        draw_paragraph(layout, context, summarise_names(names) or "All of the scene's cameras", "CAMERA_DATA")
        layout.operator("nerfsmith.use_selected_cameras", icon="RESTRICT_SELECT_OFF")
    elif settings.layout == "path":
        layout.prop(settings, "path_camera")
        layout.prop(settings, "frame_step")


def _draw_views(layout: Any, settings: Any) -> None:
    counts = layout.column(align=True)
    for name in ("train_views", "val_views", "test_views"):
        counts.prop(settings, name)
    uses_scene_cameras = settings.layout in SCENE_CAMERA_LAYOUTS
    if uses_scene_cameras:
        layout.prop(settings, "use_scene_size")
    if not (uses_scene_cameras and settings.use_scene_size):
        layout.prop(settings, "size")
    samples = layout.column(align=True)
    samples.prop(settings, "samples")
    samples.prop(settings, "held_out_samples")
    if settings.layout in ("hemisphere", "sphere"):
        layout.prop(settings, "spacing")
    if settings.layout in ELEVATION_LAYOUTS:
        layout.prop(settings, "limit_elevation")
        if settings.limit_elevation:
            layout.prop(settings, "elevation")
    if not uses_scene_cameras:
        layout.prop(settings, "azimuth")
    layout.prop(settings, "rig_seed")
    layout.operator("nerfsmith.use_paper_setup", icon="PRESET")


def _draw_rendering(layout: Any, settings: Any) -> None:
    layout.prop(settings, "capture_engine")
    if settings.capture_engine == "cycles":
        layout.prop(settings, "capture_device")
        layout.prop(settings, "denoise")
    for name in ("capture_background", "show_surroundings", "allow_missing"):
        layout.prop(settings, name)


def _draw_output(layout: Any, settings: Any) -> None:
    layout.prop(settings, "folder", text="Folder", placeholder="Automatic")
    for name in ("capture_passes", "capture_formats"):
        layout.column(align=True).prop(settings, name)


def _draw_summary(layout: Any, context: Any, settings: Any) -> None:
    """Draw the planned view counts, image size and estimated time, or the reason why capturing would fail."""
    try:
        capture_settings = settings.to_capture_settings()
        counts = planned_counts(context.scene, capture_settings)
        width, height, _ = image_shape(context.scene, capture_settings)
    except UserError as error:
        draw_paragraph(layout, context, for_the_panel(error.message), "ERROR")
        return
    legend = layout.row(align=True)
    legend.alignment = "LEFT"
    for (name, icon), count in zip(SPLIT_ICONS.items(), counts.values(), strict=True):
        legend.label(text=f"{count} {name}", icon=icon)
    seconds = estimated_seconds(capture_settings, counts, width, height)
    layout.label(text=f"{width}×{height}, about {format_duration(seconds)}", icon="TIME")


CLASSES = (DatasetPanel,)
