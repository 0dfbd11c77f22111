"""The `demo` job: capture a built-in scene, train on it, and render, score and export the result.

Its settings are chosen so that it ends within four minutes on two cores.
"""

from dataclasses import replace
from pathlib import Path
from typing import Any

from PIL import Image, ImageDraw, ImageFont

from ...datasets.files import atomic_write, write_json
from ...datasets.formats.nerf_synthetic import read_synthetic
from ...datasets.formats.transforms_file import read_transforms
from ..config.capture import CaptureSettings
from ..config.results import EvalSettings, ExportSettings, RenderSettings
from ..config.train import Preset, TrainSettings
from ..io.frame_dir import TRANSFORMS, VIDEO
from ..io.image_decode import image_size
from ..io.images import read_rgba
from ..io.output_dir import OutputDir
from ..protocol.requests import Export, Render, Train
from ..runtime.errors import with_hints_for
from ..runtime.events import Job, Notice
from .capture import blender_command, capture, run_in_blender

RECORD = "demo.record"
CAPTURE = CaptureSettings(views="90,0,5", resolution="400", samples=12, held_out_samples=64)
TRAINING = TrainSettings(seconds=40)
ORBIT = RenderSettings(orbit=72, video=True)
MESH = ExportSettings(resolution=192)
PAGE = ExportSettings(seconds=20)  # the time is for fitting, which a run of `splats` does not need
CAPTION_HEIGHT, FONT_SIZE, TEXT_COLOUR = 30, 16, "#333"  # for the comparison sheet


def demo(
    out: Path, preset: Preset = "splats", blender: Path | None = None, overwrite: bool = False
) -> Job[dict[str, Any]]:
    job = _capture_train_and_show(out, preset, blender, overwrite)
    return with_hints_for(job, lambda setting: setting.split()[0] in ("out", "preset", "blender", "overwrite"))


def _capture_train_and_show(out: Path, preset: Preset, blender: Path | None, overwrite: bool) -> Job[dict[str, Any]]:
    training = replace(TRAINING, preset=preset)
    blender_command(blender)  # a missing Blender is reported before anything is written
    OutputDir(out, RECORD, "demo").require_replaceable(overwrite)
    write_json(out / RECORD, {"version": 1})
    scene, dataset, run, mesh = out / "demo.blend", out / "dataset", out / "run", out / "mesh.ply"
    views, orbit, sheet, page = out / "views", out / "orbit", out / "comparison.png", out / "orrery.html"

    yield Notice("Building an orrery in Blender")
    yield from run_in_blender({"task": "demo scene", "scene": scene.absolute()}, blender)
    yield from capture(scene, dataset, CAPTURE, blender, overwrite)

    # These modules load torch, which is slow, so they are imported only once the checks above have passed.
    from ..train.job import train
    from .evaluate import evaluate
    from .export.job import export
    from .render import render

    yield from train(Train(dataset, run, training, overwrite=overwrite))
    scores = yield from evaluate(run, EvalSettings())
    yield from render(Render(run, views, RenderSettings(split="test"), overwrite))
    yield from render(Render(run, orbit, ORBIT, overwrite))
    yield from export(Export(run, mesh, MESH, overwrite))
    yield from export(Export(run, page, PAGE, overwrite))

    summary = f"{preset}: PSNR {scores['psnr']:.2f} dB on {scores['views']} held-out views"
    truths, renders = read_synthetic(dataset).splits["test"], read_transforms(views / TRANSFORMS)[0]
    rows = {"Blender's render, never seen in training": truths, f"nerfsmith {summary}": renders}
    _write_comparison_sheet(sheet, {caption: [view.image for view in row] for caption, row in rows.items()})
    paths = {"scene": scene.absolute(), "views": views.absolute(), "mesh": mesh.absolute()}
    yield from run_in_blender({"task": "demo results", "preset": preset, **paths}, blender)

    outputs = {"dataset": dataset, "run": run, "mesh": mesh, "blend": scene}
    outputs |= {"sheet": sheet, "video": orbit / VIDEO, "page": page}
    yield Notice("\n".join([summary, *(f"  {name:<8} {path}" for name, path in outputs.items() if path.exists())]))
    return {"preset": preset, "psnr": scores["psnr"], "ssim": scores["ssim"], "views": scores["views"], **outputs}


def _write_comparison_sheet(path: Path, rows: dict[str, list[Path]]) -> None:
    """Write rows of images on a white background. `rows` maps each caption to its RGBA images, all of one size."""
    first_row = next(iter(rows.values()))
    width, height = image_size(first_row[0])
    sheet = Image.new("RGBA", (width * len(first_row), (height + CAPTION_HEIGHT) * len(rows)), "white")
    for row, (caption, images) in enumerate(rows.items()):
        top = row * (height + CAPTION_HEIGHT)
        ImageDraw.Draw(sheet).text((12, top + 10), caption, TEXT_COLOUR, ImageFont.load_default(FONT_SIZE))
        for column, image in enumerate(images):
            sheet.alpha_composite(Image.fromarray(read_rgba(image)), (column * width, top + CAPTION_HEIGHT))
    with atomic_write(path) as temp_file:
        sheet.convert("RGB").save(temp_file)
