"""The verbs that read a run."""

from pathlib import Path
from typing import Any

from ..config.results import EvalSettings, ExportSettings, RenderSettings
from ..protocol.requests import Export, Render
from ..protocol.results import Exported, RenderedViews, Scores
from ..runtime.console import follow
from .running import PathLike, follow_together, settled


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
    """Render views of a run into the folder `out`. `changes` are fields of RenderSettings."""
    request = Render(Path(run), Path(out), settled(RenderSettings, settings, changes), overwrite)
    from ..jobs.render import render as job

    return follow_together(lambda group: job(request, group=group), request, torchrun, quiet)


def evaluate(
    run: PathLike,
    settings: EvalSettings | None = None,
    *,
    overwrite: bool = False,
    torchrun: bool = False,
    quiet: bool = False,
    **changes: Any,
) -> Scores:
    """Score a run against the images of a split. `changes` are fields of EvalSettings."""
    request = Path(run), settled(EvalSettings, settings, changes), overwrite
    from ..jobs.evaluate import evaluate as job

    return follow_together(lambda group: job(*request, group), request, torchrun, quiet)


def export(
    run: PathLike,
    out: PathLike,
    settings: ExportSettings | None = None,
    *,
    overwrite: bool = False,
    quiet: bool = False,
    **changes: Any,
) -> Exported:
    """Write a mesh, points or a volume, by the suffix of `out`. `changes` are fields of ExportSettings."""
    request = Export(Path(run), Path(out), settled(ExportSettings, settings, changes), overwrite)
    from ..jobs.export.job import export as job

    return follow(job(request), quiet)
