"""The API's functions that run Blender."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..config.capture import CaptureSettings
from ..config.train import Preset
from ..runtime.console import run_in_terminal
from .running import PathLike, merge_settings, optional_path


def demo(
    out: PathLike = "nerfsmith-demo",
    *,
    preset: Preset = "splats",
    blender: PathLike | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Build a scene, capture it, train on it, and save a web page, a video, a comparison and a .blend in `out`."""
    from ..jobs.demo import demo as job

    return run_in_terminal(job(Path(out), preset, optional_path(blender), overwrite), quiet)


def capture(
    scene: PathLike | Sequence[PathLike],
    out: PathLike,
    settings: CaptureSettings | None = None,
    *,
    blender: PathLike | None = None,
    overwrite: bool = False,
    shard: str | None = None,
    quiet: bool = False,
    **changes: Any,
) -> Path:
    """Render a scene to a dataset, or a list of scenes to a subfolder each. `changes` override CaptureSettings.

    Repeating a call resumes an unfinished capture. If some scenes of a list fail, the rest are captured first, and then
    an error names the failures.
    """
    from ..jobs.capture import capture as capture_one
    from ..jobs.capture import capture_many

    options = Path(out), merge_settings(CaptureSettings, settings, changes), optional_path(blender), overwrite, shard
    if isinstance(scene, str | os.PathLike):
        return run_in_terminal(capture_one(Path(scene), *options), quiet)
    return run_in_terminal(capture_many([Path(path) for path in scene], *options), quiet)
