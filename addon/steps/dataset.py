"""Capturing the open scene."""

from typing import Any

import bpy

from ...backend.capture import capture_task
from ...datasets.errors import UserError
from ..activity import Then, activity, scratch_folder
from ..ui.properties import settings_of
from .places import output_folder, unused_path


def capture(scene: bpy.types.Scene, then: Then | None = None) -> None:
    settings = settings_of(scene).for_capture()
    out, scratch = unused_path(output_folder(scene), "dataset"), scratch_folder()
    copy = scratch / "scene.blend"
    try:
        bpy.ops.wm.save_as_mainfile(filepath=str(copy), copy=True, compress=False, relative_remap=True)
    except RuntimeError as error:
        raise UserError(f"Cannot save a copy of the scene to render from: {str(error).strip()}") from error

    def conclude(scene: bpy.types.Scene, _: dict[str, Any]) -> str:
        copy.unlink()
        settings_of(scene).dataset = str(out)
        return f"Captured {sum(settings.counts.values())} views in {out.name}."

    activity.run_in_blender("dataset", capture_task(copy, out, settings), scratch, scene, conclude, then)
