"""The API's functions that render, score or export a trained run."""

from pathlib import Path
from typing import Any

from ..config.results import EvalSettings, ExportSettings, RenderSettings
from ..protocol.requests import Export, Render
from ..protocol.results import Exported, RenderedViews, Scores
from ..runtime.console import run_in_terminal
from ..runtime.errors import EXPORT_MEMORY_HINT, RENDER_MEMORY_HINT, with_memory_hint
from .running import PathLike, merge_settings, run_in_group


def render(
    run: PathLike,
    out: PathLike,
    settings: RenderSettings | None = None,
    *,
    overwrite: bool = False,
    torchrun: bool = False,
    quiet: bool = False,
    **changes: Any,
) -> RenderedViews:
    """Render views of a run into the folder `out`. `changes` override RenderSettings."""
    request = Render(Path(run), Path(out), merge_settings(RenderSettings, settings, changes), overwrite)
    from ..jobs.render import render as job

    return run_in_group(
        lambda group: with_memory_hint(job(request, group=group), RENDER_MEMORY_HINT), request, torchrun, quiet
    )


def evaluate(
    run: PathLike,
    settings: EvalSettings | None = None,
    *,
    overwrite: bool = False,
    torchrun: bool = False,
    quiet: bool = False,
    **changes: Any,
) -> Scores:
    """Score a run against the images of a split. `changes` override EvalSettings."""
    request = Path(run), merge_settings(EvalSettings, settings, changes), overwrite
    from ..jobs.evaluate import evaluate as job

    return run_in_group(lambda group: job(*request, group), request, torchrun, quiet)


def export(
    run: PathLike,
    out: PathLike,
    settings: ExportSettings | None = None,
    *,
    overwrite: bool = False,
    quiet: bool = False,
    **changes: Any,
) -> Exported:
    """Write a mesh, points, a volume or splats, as the suffix of `out` says. `changes` override ExportSettings."""
    request = Export(Path(run), Path(out), merge_settings(ExportSettings, settings, changes), overwrite)
    from ..jobs.export.job import export as job

    return run_in_terminal(with_memory_hint(job(request), EXPORT_MEMORY_HINT), quiet)
