"""The verbs as Python functions. Each shows its progress on stderr unless `quiet`, and raises UserError.

torch loads only when a verb needs it, which keeps `--help` and `capture` quick.
"""

import time
from pathlib import Path
from typing import Any

from ..datasets.errors import UserError
from .capture_settings import CaptureSettings
from .console import deferred_interrupt, follow
from .environment import prepare_environment
from .messages import Export, Render, Train
from .method import Method
from .settings import EvalSettings, ExportSettings, ImportSettings, Preset, RenderSettings, Split, TrainSettings

__all__ = ["Method", "UserError", "ablate", "capture", "demo", "evaluate", "export", "import_run", "render", "train"]

PathLike = str | Path

prepare_environment()


def demo(
    out: PathLike = "nerfsmith-demo",
    *,
    preset: Preset = "fast",
    blender: PathLike | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> dict[str, Any]:
    """Build a scene, capture it, train on it, and save a video, a comparison sheet and a .blend in `out`."""
    from .demo import demo as job

    return follow(job(Path(out), preset, _optional(blender), overwrite), quiet)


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
    from .capture import capture as job

    return follow(job(Path(scene), Path(out), CaptureSettings(**settings), _optional(blender), overwrite), quiet)


def train(
    dataset: PathLike,
    out: PathLike,
    *,
    resume: bool = False,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Train a field into the run folder `out`. `settings` are the fields of TrainSettings. Ctrl-C saves first."""
    started = time.monotonic()
    request = Train(Path(dataset), Path(out), TrainSettings(**settings), resume, overwrite)
    from .training import train as job

    with deferred_interrupt() as interrupted:
        return follow(job(request, interrupted, started), quiet)


def render(
    run: PathLike,
    out: PathLike,
    *,
    cameras: PathLike | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Render views of a run into the folder `out`. `settings` are the fields of RenderSettings."""
    request = Render(Path(run), Path(out), RenderSettings(cameras=_optional(cameras), **settings), overwrite)
    from .rendering import render as job

    return follow(job(request), quiet)


def evaluate(
    run: PathLike,
    *,
    dataset: PathLike | None = None,
    errors: PathLike | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Score a run against the images of a split. `settings` are the fields of EvalSettings."""
    chosen = EvalSettings(dataset=_optional(dataset), errors=_optional(errors), **settings)
    from .evaluation import evaluate as job

    return follow(job(Path(run), chosen, overwrite), quiet)


def ablate(
    dataset: PathLike,
    out: PathLike,
    *,
    split: Split = "test",
    every: int = 1,
    lpips: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> list[dict[str, Any]]:
    """Train and score the paper's nine ablations in `out`. `settings` are as for `train`, with the preset `paper`."""
    chosen: dict[str, Any] = {"preset": "paper"} | settings
    training = TrainSettings(**chosen)
    scoring = EvalSettings(split, every, lpips=lpips, device=training.device)
    from .ablations import ablate as job

    with deferred_interrupt() as interrupted:
        return follow(job(Path(dataset), Path(out), training, scoring, interrupted), quiet)


def import_run(
    config: PathLike,
    out: PathLike,
    *,
    checkpoint: PathLike | None = None,
    dataset: PathLike | None = None,
    overwrite: bool = False,
    quiet: bool = False,
    **settings: Any,
) -> dict[str, Any]:
    """Make a run from a config and checkpoint of nerf-pytorch. `settings` are the fields of ImportSettings."""
    chosen = ImportSettings(_optional(checkpoint), _optional(dataset), **settings)
    from .importing import import_run as job

    return follow(job(Path(config), Path(out), chosen, overwrite), quiet)


def export(
    run: PathLike, out: PathLike, *, overwrite: bool = False, quiet: bool = False, **settings: Any
) -> dict[str, Any]:
    """Write a run's mesh as .ply, .glb or .obj. `settings` are the fields of ExportSettings."""
    request = Export(Path(run), Path(out), ExportSettings(**settings), overwrite)
    from .meshing import export as job

    return follow(job(request), quiet)


def _optional(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)
