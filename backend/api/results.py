"""The verbs that read a run."""

from pathlib import Path
from typing import Any

from ..console import follow
from ..messages import Export, Render
from ..result_settings import EvalSettings, ExportSettings, RenderSettings
from .paths import PathLike, optional_path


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
    request = Render(Path(run), Path(out), RenderSettings(cameras=optional_path(cameras), **settings), overwrite)
    from ..rendering import render as job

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
    chosen = EvalSettings(dataset=optional_path(dataset), errors=optional_path(errors), **settings)
    from ..evaluation import evaluate as job

    return follow(job(Path(run), chosen, overwrite), quiet)


def export(
    run: PathLike, out: PathLike, *, overwrite: bool = False, quiet: bool = False, **settings: Any
) -> dict[str, Any]:
    """Write a mesh, points or a volume, by the suffix of `out`. `settings` are the fields of ExportSettings."""
    request = Export(Path(run), Path(out), ExportSettings(**settings), overwrite)
    from ..exporting.job import export as job

    return follow(job(request), quiet)
