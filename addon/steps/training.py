"""The Train step: training on the chosen dataset, and adding a run's field or a dataset's cameras to the scene."""

from pathlib import Path
from typing import Any

import bpy

from ...backend.protocol.requests import DescribeCameras, DescribeField, Train, TrainFurther
from ...datasets.dataset import summarise_names
from ..activity import activity
from ..field.dataset_cameras import SPLIT_NAMES, place_cameras
from ..field.objects import field_of_run, place_field
from ..results.subjects import record_run, results_group
from ..tasks import NextStep
from ..training_task import TrainingTask
from ..ui.preferences import require_backend
from ..ui.properties import absolute_path, settings_of
from .paths import next_numbered_path, output_folder


def train(scene: bpy.types.Scene, next_step: NextStep = None) -> None:
    settings = settings_of(scene)
    run = next_numbered_path(output_folder(scene), "run", f"-{settings.preset}")
    _start_training(scene, Train(absolute_path(settings.dataset), run, settings.to_train_settings()), run, next_step)


def train_further(scene: bpy.types.Scene) -> None:
    settings = settings_of(scene)
    run, dataset = absolute_path(settings.run), absolute_path(settings.dataset) if settings.dataset else None
    _start_training(scene, TrainFurther(run, dataset, settings.to_train_settings()), run)


def add_field(scene: bpy.types.Scene) -> None:
    run = absolute_path(settings_of(scene).run)

    def on_result(scene: bpy.types.Scene, description: dict[str, Any]) -> str:
        return _place_and_show_field(scene, run, description)

    activity.run_in_backend("field", DescribeField(run), require_backend(), scene, on_result)


def show_cameras(scene: bpy.types.Scene) -> None:
    def on_result(scene: bpy.types.Scene, description: dict[str, Any]) -> str:
        place_cameras(scene, description)
        counts = ", ".join(f"{len(cameras)} {SPLIT_NAMES[split]}" for split, cameras in description["splits"].items())
        return "\n".join([f"Cameras: {counts}.", *description["notes"]])

    settings = settings_of(scene)
    run = absolute_path(settings.run) if settings.run else None
    request = DescribeCameras(absolute_path(settings.dataset), settings.to_train_settings(), run)
    activity.run_in_backend("train", request, require_backend(), scene, on_result)


def _start_training(
    scene: bpy.types.Scene, request: Train | TrainFurther, run: Path, next_step: NextStep = None
) -> None:
    def choose_run(scene: bpy.types.Scene) -> None:
        settings_of(scene).run = str(run)
        if isinstance(request, Train):
            record_run(scene, run, request.dataset)

    def on_preview(scene: bpy.types.Scene, description: dict[str, Any]) -> str:
        choose_run(scene)
        return "" if field_of_run(scene, run) else _place_and_show_field(scene, run, description)

    def on_result(scene: bpy.types.Scene, result: dict[str, Any]) -> str:
        choose_run(scene)  # again, because an undo may have reverted it
        outcome = "Trained" if result["finished"] else "Stopped and saved"
        scores = {"Training": result["psnr"], "Held-out": result["held_out_psnr"]}
        lines = [f"{name} PSNR {psnr:.1f} dB." for name, psnr in scores.items() if psnr is not None]
        if result["left_out"]:
            lines.append(f"Views left out: {summarise_names(result['left_out'])}.")
        return "\n".join([f"{outcome} {run.name}: {result['steps']:,} steps in {result['seconds']:.0f} s.", *lines])

    backend = activity.ensure_backend(require_backend())
    request_id, uid = backend.send_request(request), scene.session_uid
    task = TrainingTask("train", backend, request_id, uid, on_result, next_step, run=run, on_first_preview=on_preview)
    activity.add_task(task)


def _place_and_show_field(scene: bpy.types.Scene, run: Path, description: dict[str, Any]) -> str:
    """Add a field's object and make it visible. Return a notice that says what was done."""
    group = results_group(scene, run, description["preset"])
    item, settings = place_field(scene, run, group, description), settings_of(scene)
    settings.reveal_results()
    if description["captured"] and settings.showing != "side_by_side":
        settings.showing = "result"
        return f"Added {item.name} in place of its source. The switch is under Results."
    return f"Added {item.name}."
