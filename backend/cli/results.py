"""The commands that render, score or export a trained run."""

from dataclasses import dataclass
from json import dumps
from pathlib import Path
from typing import Annotated, Any

from tyro.conf import arg

from ..api import results
from ..config.results import EvalSettings, ExportSettings, RenderSettings, Viewer
from ..protocol.results import export_summary
from .scores import format_scores


@dataclass(frozen=True)
class ExportOptions(ExportSettings):
    viewer: Annotated[Viewer, arg(name="for")] = ExportSettings.viewer  # Python allows no field to be named `for`


def render(run: Path, /, out: Path, settings: RenderSettings, overwrite: bool = False) -> None:
    """Render views of a trained run as RGBA images.

    Args:
        run: A folder that train wrote.
        out: The output folder. The images are rgb/0000.png, rgb/0001.png and so on.
        overwrite: Replace an earlier render in the folder.
    """
    result = results.render(run, out, settings, overwrite=overwrite, torchrun=True)
    score = f", with a PSNR of {result['psnr']:.2f} dB" if "psnr" in result else ""
    views = "1 view" if result["views"] == 1 else f"{result['views']} views"
    print(f"{views} saved in {out / 'rgb'}{score}")


def evaluate(run: Path, /, settings: EvalSettings, overwrite: bool = False, json: bool = False) -> None:
    """Score a run by PSNR, SSIM and LPIPS.

    Args:
        run: A folder that train wrote.
        overwrite: Replace earlier error images.
        json: Print one JSON object, with each view's scores.
    """
    scores = results.evaluate(run, settings, overwrite=overwrite, torchrun=True)
    print(dumps(scores) if json else format_scores(scores))


def export(run: Path, /, out: Path, settings: ExportOptions, overwrite: bool = False) -> None:
    """Write a run as a coloured mesh, points, a volume, Gaussian splats or a web page.

    Args:
        run: A folder that train wrote.
        out: A .ply, .glb or .obj file for a mesh or points, .vdb for a volume, or .spz or .html for splats.
        overwrite: Replace the file if it exists.
    """
    result = results.export(run, out, settings, overwrite=overwrite)
    print(f"{export_summary(result)} saved in {out}")


COMMANDS: dict[str, Any] = {"render": render, "eval": evaluate, "export": export}
