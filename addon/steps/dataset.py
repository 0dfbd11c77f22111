"""Capturing the open scene, and going on with a capture that was stopped."""

from pathlib import Path
from typing import Any

import bpy

from ...backend.config.capture import CaptureSettings
from ...datasets.errors import UserError
from ..activity import activity
from ..capture.estimate import note_speed
from ..capture.snapshot import Snapshot
from ..tasks import Then, scratch_folder
from ..ui.properties import settings_of
from .places import output_folder, unused_path


def capture(scene: bpy.types.Scene, then: Then = None) -> None:
    settings = settings_of(scene).for_capture()
    snapshot = Snapshot(out := unused_path(output_folder(scene), "dataset"))
    try:
        snapshot.take(settings)
    except UserError:
        snapshot.discard()
        raise
    _render(scene, out, settings, then)


def resume(scene: bpy.types.Scene) -> None:
    """With the scene and the settings as they were when it began."""
    out = unfinished_capture(scene)
    if out is None:
        raise UserError("The latest capture in the output folder is not waiting to be resumed.", "Capture anew.")
    _render(scene, out, Snapshot(out).settings)


def unfinished_capture(scene: bpy.types.Scene) -> Path | None:
    latest = max(output_folder(scene).glob("dataset-[0-9][0-9][0-9]"), default=None)
    return latest if latest and Snapshot(latest).taken else None


def _render(scene: bpy.types.Scene, out: Path, settings: CaptureSettings, then: Then = None) -> None:
    def conclude(scene: bpy.types.Scene, result: dict[str, Any]) -> str:
        note_speed(settings, result["samples"], result["seconds"])
        settings_of(scene).dataset = str(out)
        return f"Captured {result['views']} views in {out.name}."

    # The snapshot holds what drivers give at this frame. Scripts are left for a path's frames, and for Freestyle.
    trusted = bpy.context.preferences.filepaths.use_scripts_auto_execute and not bpy.app.autoexec_fail
    needed = settings.layout == "path" or scene.render.use_freestyle
    task = {"task": "capture snapshot", "out": out, "run_scripts": trusted and needed}
    activity.run_in_blender("dataset", task, scratch_folder(), scene, conclude, then)
