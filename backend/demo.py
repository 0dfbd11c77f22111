"""The `demo` job: the whole loop on a built-in scene, sized to end within four minutes on two cores."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from ..datasets.files import holds_earlier_output, write_json
from ..datasets.synthetic import read_synthetic
from ..datasets.transforms import read_transforms
from .capture import blender_command, capture, run_in_blender
from .capture_settings import CaptureSettings
from .demo_sheet import write_sheet
from .events import Job, Notice
from .frames import TRANSFORMS, VIDEO
from .messages import Export, Render, Train
from .result_settings import EvalSettings, ExportSettings, RenderSettings
from .settings import Preset, TrainSettings

RECORD = "demo.record"
CAPTURE = CaptureSettings(views="90,0,5", resolution="400", samples=12, held_out_samples=64)
TRAINING = TrainSettings(seconds=40)
ORBIT = RenderSettings(orbit=72, video=True)
MESH = ExportSettings(resolution=192)


def demo(
    out: Path, preset: Preset = "fast", blender: Path | None = None, overwrite: bool = False
) -> Job[dict[str, Any]]:
    training = replace(TRAINING, preset=preset)
    blender_command(blender)  # a missing Blender is reported before anything is written
    holds_earlier_output(out, RECORD, "demo", overwrite)
    write_json(out / RECORD, {"version": 1})
    scene, dataset, run, mesh = out / "demo.blend", out / "dataset", out / "run", out / "mesh.ply"
    views, orbit, sheet = out / "views", out / "orbit", out / "comparison.png"

    yield Notice("Building an orrery in Blender")
    yield from run_in_blender({"task": "demo scene", "scene": scene.absolute()}, blender)
    yield from capture(scene, dataset, CAPTURE, blender, overwrite)

    from .evaluation import evaluate  # these load torch, which a refused demo need not wait for
    from .exporting.job import export
    from .rendering import render
    from .training import train

    yield from train(Train(dataset, run, training, overwrite=overwrite))
    scores = yield from evaluate(run, EvalSettings())
    yield from render(Render(run, views, RenderSettings(split="test"), overwrite))
    yield from render(Render(run, orbit, ORBIT, overwrite))
    yield from export(Export(run, mesh, MESH, overwrite))

    verdict = f"{preset}: PSNR {scores['psnr']:.2f} dB on {scores['views']} held-out views"
    truths, results = read_synthetic(dataset).splits["test"], read_transforms(views / TRANSFORMS)[0]
    rows = {"Blender's render, never seen in training": truths, f"nerfsmith {verdict}": results}
    write_sheet(sheet, {caption: [view.image for view in row] for caption, row in rows.items()})
    paths = {"scene": scene.absolute(), "views": views.absolute(), "mesh": mesh.absolute()}
    yield from run_in_blender({"task": "demo results", "preset": preset, **paths}, blender)

    outputs = {"sheet": sheet, "video": orbit / VIDEO, "blend": scene, "mesh": mesh, "dataset": dataset, "run": run}
    yield Notice("\n".join([verdict, *(f"  {name:<8} {path}" for name, path in outputs.items() if path.exists())]))
    return {"preset": preset, "psnr": scores["psnr"], "ssim": scores["ssim"], "views": scores["views"], **outputs}
