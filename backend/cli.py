"""The command line. Each command hands its options to the Python API; tyro reads the help from the docstrings."""

import sys
from json import dumps
from pathlib import Path
from typing import Any

import tyro
from tyro.conf import FlagCreatePairsOff, OmitArgPrefixes

from ..datasets.errors import UserError
from . import api
from .capture_settings import CaptureSettings
from .failures import explained_failures
from .settings import EvalSettings, ExportSettings, ImportSettings, Preset, RenderSettings, Split, TrainSettings

PAPER = TrainSettings(preset="paper")


def demo(
    out: Path = Path("nerfsmith-demo"), preset: Preset = "fast", blender: Path | None = None, overwrite: bool = False
) -> None:
    """Run the whole loop on a built-in scene.

    Args:
        out: The folder for everything that the demo makes.
        preset: The method to train.
        blender: A Blender program to use instead of the bpy module.
        overwrite: Replace an earlier demo in the folder.
    """
    api.demo(out, preset=preset, blender=blender, overwrite=overwrite)


def capture(
    scene: Path, /, out: Path, settings: CaptureSettings, blender: Path | None = None, overwrite: bool = False
) -> None:
    """Render a scene to a Realistic Synthetic 360 dataset.

    Args:
        scene: A .blend, .glb, .gltf, .obj or .fbx file.
        out: The dataset folder to write.
        blender: A Blender program to use instead of the bpy module.
        overwrite: Replace an earlier capture in the folder.
    """
    print(f"Dataset saved in {api.capture(scene, out, blender=blender, overwrite=overwrite, **vars(settings))}")


def train(dataset: Path, /, out: Path, settings: TrainSettings, resume: bool = False, overwrite: bool = False) -> None:
    """Train a field on a dataset. Ctrl-C stops and saves.

    Args:
        dataset: A Realistic Synthetic, LLFF or DeepVoxels folder.
        out: The run folder to write.
        resume: Carry on with the run's own settings. With --seconds or --steps, that is its new total.
        overwrite: Replace an earlier run in the folder.
    """
    result = api.train(dataset, out, resume=resume, overwrite=overwrite, **vars(settings))
    print(f"{result['preset']}: {result['steps']} steps in {result['seconds']:.1f} s, saved in {out}")


def render(run: Path, /, out: Path, settings: RenderSettings, overwrite: bool = False) -> None:
    """Render views of a trained run as RGBA images.

    Args:
        run: A folder that train wrote.
        out: The folder to write rgb/0000.png onward in.
        overwrite: Replace an earlier render in the folder.
    """
    print(f"{api.render(run, out, overwrite=overwrite, **vars(settings))['views']} views saved in {out / 'rgb'}")


def evaluate(run: Path, /, settings: EvalSettings, overwrite: bool = False, json: bool = False) -> None:
    """Score a run by PSNR, SSIM and LPIPS.

    Args:
        run: A folder that train wrote.
        overwrite: Replace earlier error images.
        json: Print one JSON object, with each view's scores.
    """
    scores = api.evaluate(run, overwrite=overwrite, **vars(settings))
    print(dumps(scores) if json else f"{scores['preset']}: {_measures(scores)} {_conditions(scores)}")


def ablate(
    dataset: Path,
    /,
    out: Path,
    settings: TrainSettings = PAPER,
    split: Split = "test",
    every: int = 1,
    lpips: bool = False,
) -> None:
    """Train and score the paper's nine ablations, and print them beside its figures. Run it again to carry on.

    Args:
        dataset: A dataset folder.
        out: The folder for the nine runs.
        split: The views to score against.
        every: Score only every so many of them.
        lpips: Also score by LPIPS.
    """
    rows = api.ablate(dataset, out, split=split, every=every, lpips=lpips, **vars(settings))
    print(f"Scored {_conditions(rows[0])}. The paper's figures are at 800×800, after a day or more each.")
    for row in rows:
        paper = f"paper: lego {row['paper_lego_psnr']:.2f}, mean {row['paper_mean_psnr']:.2f}"
        print(f"{row['ablation']:<19}{row['steps']:>7} steps   {_measures(row)}   {paper}")


def import_run(config: Path, /, out: Path, settings: ImportSettings, overwrite: bool = False) -> None:
    """Make a run from a config and checkpoint of nerf-pytorch.

    Args:
        config: A config file, or the args.txt of a log folder.
        out: The run folder to write.
        overwrite: Replace an earlier run in the folder.
    """
    result = api.import_run(config, out, overwrite=overwrite, **vars(settings))
    print(f"{result['preset']}: imported at step {result['steps']}, saved in {out}")


def export(run: Path, /, out: Path, settings: ExportSettings, overwrite: bool = False) -> None:
    """Extract a coloured mesh from a run's density, in the scene's coordinates.

    Args:
        run: A folder that train wrote.
        out: A .ply, .glb or .obj file.
        overwrite: Replace the file if it exists.
    """
    print(f"{api.export(run, out, overwrite=overwrite, **vars(settings))['faces']} faces saved in {out}")


def serve(events: Path = Path("nerfsmith-events.jsonl")) -> None:
    """Run JSON requests from stdin until it closes. The Blender add-on starts this.

    Args:
        events: The file to append events to.
    """
    from .server import Server

    with explained_failures():
        Server(events).serve(sys.stdin.buffer)


def _measures(scores: dict[str, Any]) -> str:
    lpips = f", LPIPS {scores['lpips']:.4f}" if "lpips" in scores else ""
    return f"PSNR {scores['psnr']:.2f} dB, SSIM {scores['ssim']:.4f}{lpips}"


def _conditions(scores: dict[str, Any]) -> str:
    return "on {views} {split} views at {size[0]}×{size[1]}, on white".format(**scores)


COMMANDS: dict[str, Any] = {
    "demo": demo,
    "capture": capture,
    "train": train,
    "render": render,
    "eval": evaluate,
    "export": export,
    "ablate": ablate,
    "import": import_run,
    "serve": serve,
}


def main() -> None:
    try:
        tyro.extras.subcommand_cli_from_dict(
            COMMANDS,
            prog="nerfsmith",
            description="Capture NeRF datasets in Blender, train them, and render or export the result.",
            config=(FlagCreatePairsOff, OmitArgPrefixes),
        )
    except UserError as error:
        print(f"nerfsmith: {error}", file=sys.stderr)
        sys.exit(2)
    except KeyboardInterrupt:
        sys.exit(130)
