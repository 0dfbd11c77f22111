"""The verbs that run Blender."""

from pathlib import Path
from typing import Any

from ..capture_settings import CaptureSettings
from ..console import follow
from ..settings import Preset
from .paths import PathLike, optional_path


def demo(
    out: PathLike = "nerfsmith-demo",
    *,
    preset: Preset = "fast",
    blender: PathLike | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Build a scene, capture it, train on it, and save a video, a comparison sheet and a .blend in `out`."""
    from ..demo import demo as job

    return follow(job(Path(out), preset, optional_path(blender), overwrite), quiet)


def capture(
    scene: PathLike,
    out: PathLike,
    *,
    blender: PathLike | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> Path:
    """Render a scene to a dataset. `settings` are the fields of CaptureSettings."""
    from ..capture import capture as job

    return follow(job(Path(scene), Path(out), CaptureSettings(**settings), optional_path(blender), overwrite), quiet)
