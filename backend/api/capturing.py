"""The verbs that run Blender."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from ..config.capture import CaptureSettings
from ..config.train import Preset
from ..runtime.console import follow
from .running import PathLike, optional_path, settled


def demo(
    out: PathLike = "nerfsmith-demo",
    *,
    preset: Preset = "fast",
    blender: PathLike | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Build a scene, capture it, train on it, and save a video, a comparison sheet and a .blend in `out`."""
    from ..jobs.demo import demo as job

    return follow(job(Path(out), preset, optional_path(blender), overwrite), quiet)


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
    """Render a scene to a dataset, or a list of scenes to a folder each. `changes` are CaptureSettings' fields.

    The same call again carries on where it stopped. Of a list, the scenes that fail are named once the rest are done.
    """
    from ..jobs.capture import capture as one
    from ..jobs.capture import capture_many

    options = Path(out), settled(CaptureSettings, settings, changes), optional_path(blender), overwrite, shard
    if isinstance(scene, str | os.PathLike):
        return follow(one(Path(scene), *options), quiet)
    return follow(capture_many([Path(path) for path in scene], *options), quiet)
