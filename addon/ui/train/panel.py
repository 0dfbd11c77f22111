"""The Train step's panel."""

from typing import Any

from ....backend.config.train import DEFAULT_SECONDS, PAPER_STEPS
from ...setup.status import wants_gpu
from ..step_panel import StepPanel, draw_optional
from ..text import draw_paragraph, format_duration

RESEARCH = "For research on the NeRF paper's networks."
PURPOSES = {
    "fast": "For a quick look, and for meshes.",
    "splats": "For the best quality, for photos, and to share or render.",
    "nerf": RESEARCH,
    "paper": RESEARCH,
}

# What to expect from training, keyed by the preset and by whether it runs on a GPU.
SPEED_NOTES = {
    ("fast", False): "On the CPU: recognisable in seconds, sharp in 2 minutes.",
    ("fast", True): "On the GPU: sharp in 10 seconds, finer with more time.",
    ("splats", False): "On the CPU: sharp in 3 minutes, finer with more time.",
    ("splats", True): "On the GPU: sharp sooner, finer with more time.",
    ("nerf", False): "On the CPU: soft after 2 minutes, good after 20, and slow to view.",
    ("nerf", True): "On the GPU: good in a few minutes, and slower to view than the grid.",
    ("paper", False): "On the CPU: a week or more, and minutes for one picture.",
    ("paper", True): "On the GPU: hours, as in the paper.",
}


class TrainPanel(StepPanel):
    bl_idname, bl_label = "NERFSMITH_PT_train", "2. Train"

    def draw(self, context: Any) -> None:
        layout, settings = self.layout_and_settings(context)
        layout.prop(settings, "preset")
        draw_paragraph(layout, context, PURPOSES[settings.preset], "INFO")
        on_gpu = settings.device == "cuda" or (settings.device == "auto" and wants_gpu())
        draw_paragraph(layout, context, SPEED_NOTES[settings.preset, on_gpu], "TIME")
        row = layout.row(align=True)
        row.prop(settings, "dataset")
        row.operator("nerfsmith.show_cameras", text="", icon="CAMERA_DATA")
        layout.prop(settings, "length")
        if settings.length == "default":
            seconds = DEFAULT_SECONDS.get(settings.preset)
            note = layout.split(factor=0.4)
            note.separator()
            note.label(text=format_duration(seconds) if seconds else f"Up to {max(PAPER_STEPS.values()):,} steps")
        else:
            layout.prop(settings, settings.length)
        if settings.preset == "splats":
            draw_optional(layout, settings, "Max Splats", "limit_splats", "max_splats")
        for name in ("downscale", "device"):
            layout.prop(settings, name)
        row = layout.row(align=True)
        row.operator("nerfsmith.train", icon="PLAY")
        row.operator("nerfsmith.train_further")
        self.draw_tasks(context, "train")


class ScenePanel(StepPanel):
    bl_idname, bl_label, bl_parent_id = "NERFSMITH_PT_scene", "Space, Background and Up", TrainPanel.bl_idname
    bl_options = {"DEFAULT_CLOSED"}  # noqa: RUF012

    def draw(self, context: Any) -> None:
        layout, settings = self.layout_and_settings(context)
        row = layout.row()
        row.enabled = settings.preset != "paper"
        row.prop(settings, "space")
        layout.prop(settings, "dataset_background")
        if settings.dataset_background == "colour":
            layout.prop(settings, "key_colour")
        layout.prop(settings, "up")
        if settings.up == "direction":
            layout.prop(settings, "up_direction")
        layout.prop(settings, "keep_bad_views")


CLASSES = TrainPanel, ScenePanel
