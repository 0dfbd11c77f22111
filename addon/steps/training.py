"""Training on the chosen dataset, and what goes with it."""

from pathlib import Path
from typing import Any

import bpy

from ...backend.protocol.requests import DescribeCameras, DescribeField, Train, TrainFurther
from ..activity import activity
from ..field.dataset_cameras import SPLIT_NAMES, place_cameras
from ..field.objects import field_of_run, place_field
from ..tasks import Then
from ..training_task import TrainingTask
from ..ui.preferences import require_backend
from ..ui.properties import absolute, settings_of
from .places import output_folder, unused_path


def train(scene: bpy.types.Scene, then: Then = None) -> None:
    chosen = settings_of(scene)
    run = unused_path(output_folder(scene), "run", f"-{chosen.preset}")
    _follow_training(scene, Train(absolute(chosen.dataset), run, chosen.for_training()), run, then)


def train_further(scene: bpy.types.Scene) -> None:
    chosen = settings_of(scene)
    run, dataset = absolute(chosen.run), absolute(chosen.dataset) if chosen.dataset else None
    _follow_training(scene, TrainFurther(run, dataset, chosen.for_training()), run)


def add_field(scene: bpy.types.Scene) -> None:
    run = absolute(settings_of(scene).run)

    def conclude(scene: bpy.types.Scene, description: dict[str, Any]) -> str:
        return _show_field(scene, run, description)

    activity.run_in_backend("field", DescribeField(run), require_backend(), scene, conclude)


def show_cameras(scene: bpy.types.Scene) -> None:
    def conclude(scene: bpy.types.Scene, survey: dict[str, Any]) -> str:
        place_cameras(scene, survey)
        counts = ", ".join(f"{len(cameras)} {SPLIT_NAMES[split]}" for split, cameras in survey["splits"].items())
        return "\n".join([f"Cameras: {counts}.", *survey["notes"]])

    request = DescribeCameras(absolute(settings_of(scene).dataset))
    activity.run_in_backend("train", request, require_backend(), scene, conclude)


def _follow_training(scene: bpy.types.Scene, request: Train | TrainFurther, run: Path, then: Then = None) -> None:
    def begin(scene: bpy.types.Scene, description: dict[str, Any]) -> str:
        settings_of(scene).run = str(run)
        return "" if field_of_run(scene, run) else _show_field(scene, run, description)

    def conclude(scene: bpy.types.Scene, result: dict[str, Any]) -> str:
        settings_of(scene).run = str(run)  # again, as an undo may have taken it back
        ending = "Trained" if result["finished"] else "Stopped and saved"
        scores = {"Training": result["psnr"], "Held-out": result["held_out_psnr"]}
        lines = [f"{name} PSNR {psnr:.1f} dB." for name, psnr in scores.items() if psnr is not None]
        return "\n".join([f"{ending} {run.name}: {result['steps']:,} steps in {result['seconds']:.0f} s.", *lines])

    backend = activity.backend_at(require_backend())
    request_id, uid = backend.ask(request), scene.session_uid
    activity.follow(TrainingTask("train", backend, request_id, uid, conclude, then, run=run, on_first_preview=begin))


def _show_field(scene: bpy.types.Scene, run: Path, description: dict[str, Any]) -> str:
    item, settings = place_field(scene, run, description), settings_of(scene)
    settings.reveal_results()
    if description["captured"] and settings.showing != "side_by_side":
        settings.showing = "result"
        return f"Added {item.name} in place of its source. The switch is under Results."
    return f"Added {item.name}."
