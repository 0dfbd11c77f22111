"""The Dataset step: capturing the open scene, and resuming a capture that was stopped."""

from pathlib import Path
from typing import Any

import bpy

from ...backend.config.capture import CaptureSettings
from ...datasets.errors import UserError
from ..activity import activity
from ..capture.estimate import remember_capture_speed
from ..capture.snapshot import Snapshot
from ..results.subjects import record_capture
from ..results.visibility import NON_GEOMETRY_TYPES, source_revealed
from ..tasks import NextStep, scratch_folder
from ..ui.properties import settings_of
from ..ui.results.properties import captured_objects
from .paths import next_numbered_path, output_folder


def capture(scene: bpy.types.Scene, next_step: NextStep = None) -> None:
    """Save a snapshot of the scene, and start rendering it into a new dataset folder."""
    settings = settings_of(scene).to_capture_settings()
    snapshot = Snapshot(out := next_numbered_path(output_folder(scene), "dataset"))
    try:
        with source_revealed(scene):
            snapshot.take(settings)
            source = captured_objects(settings_of(scene))
    except UserError:
        snapshot.discard()
        raise
    record_capture(scene, out, (item for item in source if item.type not in NON_GEOMETRY_TYPES))
    _start_capture(scene, out, settings, next_step)


def resume(scene: bpy.types.Scene) -> None:
    """Resume the latest capture, with the scene and the settings that it started with."""
    out = unfinished_capture(scene)
    if out is None:
        raise UserError("The latest capture in the output folder is not waiting to be resumed.", "Capture anew.")
    _start_capture(scene, out, Snapshot(out).settings)


def unfinished_capture(scene: bpy.types.Scene) -> Path | None:
    """Return the latest dataset folder if its capture can be resumed."""
    latest = max(output_folder(scene).glob("dataset-[0-9][0-9][0-9]"), default=None)
    return latest if latest and Snapshot(latest).taken else None


def _start_capture(scene: bpy.types.Scene, out: Path, settings: CaptureSettings, next_step: NextStep = None) -> None:
    def on_result(scene: bpy.types.Scene, result: dict[str, Any]) -> str:
        remember_capture_speed(settings, result["samples"], result["seconds"])
        settings_of(scene).dataset = str(out)
        return f"Captured {result['views']} views in {out.name}."

    # The snapshot stores the drivers' values at the current frame, so only a camera path and Freestyle need scripts.
    scripts_allowed = bpy.context.preferences.filepaths.use_scripts_auto_execute and not bpy.app.autoexec_fail
    needs_scripts = settings.layout == "path" or scene.render.use_freestyle
    task = {"task": "capture snapshot", "out": out, "run_scripts": scripts_allowed and needs_scripts}
    activity.run_in_blender("dataset", task, scratch_folder(), scene, on_result, next_step)
