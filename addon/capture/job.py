"""A capture from start to end. Whatever is already on disk is not rendered again."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...backend.config.capture import CaptureSettings, Shard
from ...backend.runtime.events import Job, Notice, Progress, ProgressCounter
from ...datasets.dataset import SPLITS
from ...datasets.errors import UserError
from .border import set_border
from .engines import set_sampling
from .folder import claim, clear_drafts, earlier_record, in_turn, working_in
from .loading import require_scene_file
from .outputs import Outputs, Shot
from .passes import prepare_passes, render_surfaces, write_pass
from .png import is_whole_png
from .points import gather_points
from .record import RECORD, Record, recorded_settings
from .rendering import aim, colour_management, render_image
from .snapshot import Snapshot
from .sources import fingerprint
from .staging import Stage, set_stage

STAGE = "Capturing"


def capture_file(
    path: Path, out: Path, settings: CaptureSettings, overwrite: bool, shard: Shard, snapshot: Snapshot | None = None
) -> Job[dict[str, Any]]:
    """Returns the capture's `views`, whether it is `complete`, and the `samples` rendered in how many `seconds`."""
    require_scene_file(path)
    earlier_record(out)  # a wrong folder is refused before a large scene is loaded
    with working_in(out, shard):
        yield Progress(STAGE, 0.0)
        stage = yield from set_stage(path, settings, snapshot)
        outputs = Outputs(out, stage.cameras, stage.dataset_to_scene, settings)
        record = Record(
            settings=recorded_settings(settings),
            files=outputs.planned_files(),
            scene=path.name,
            fingerprint=fingerprint(path),
            blender="{}.{}.{}".format(*bpy.app.version),
            frame=stage.scene.frame_current,
            colour=colour_management(stage.scene),
        )
        claim(out, record, shard, overwrite)
        shots = outputs.shots[shard.share]
        clear_drafts(path for shot in shots for path in shot.files)
        speed = yield from _render_images(stage, outputs, shots, settings)
        prepare_passes(stage.scene, stage.survey)
        yield from _render_passes(stage, shots)
        complete = yield from _finish(stage, outputs, settings)
    return {"views": len(outputs.shots), "complete": complete, **speed}


def capture_snapshot(out: Path, run_scripts: bool) -> Job[dict[str, Any]]:
    """Whether scripts run is never the stored snapshot's to say."""
    snapshot = Snapshot(out)
    settings = replace(snapshot.settings, run_scripts=run_scripts)
    try:
        result = yield from capture_file(snapshot.blend, out, settings, False, Shard(), snapshot)
    except UserError:
        if not (out / RECORD).exists():  # refused before it began, so there is nothing to resume
            snapshot.discard()
        raise
    snapshot.discard()
    return result


def _render_images(stage: Stage, outputs: Outputs, shots: list[Shot], settings: CaptureSettings) -> Job[dict[str, Any]]:
    waiting = [shot for shot in shots if not is_whole_png(shot.image)]
    if len(waiting) < len(shots):
        yield Notice(f"{len(shots) - len(waiting)} of {len(shots)} views were rendered earlier, and are kept.")
    total, left = (sum(_samples(shot, settings) for shot in some) for some in (shots, waiting))
    started, rendered = time.monotonic(), 0
    for shot, following in zip(waiting, [*waiting[1:], None], strict=False):
        aim(stage.scene, shot.camera, stage.dataset_to_scene)
        if stage.cells is not None:
            set_border(stage.scene, shot.camera, stage.cells)
        noise = np.random.default_rng([settings.seed, SPLITS.index(shot.split), shot.number, 1])
        set_sampling(stage.scene, settings.samples_of(shot.split), int(noise.integers(2**31)))
        render_image(stage.scene, shot.image)
        if following and shot.split == "train" != following.split:
            with in_turn(outputs.folder):
                outputs.offer_training_views()
        rendered += _samples(shot, settings)
        seconds_left = (time.monotonic() - started) / rendered * (left - rendered)
        yield Progress(STAGE, 1 - (left - rendered) / total, seconds_left)
    return {"samples": rendered, "seconds": time.monotonic() - started}


def _samples(shot: Shot, settings: CaptureSettings) -> int:
    return settings.samples_of(shot.split) * shot.camera.width * shot.camera.height


def _render_passes(stage: Stage, shots: list[Shot]) -> Job[None]:
    waiting = [shot for shot in shots if not all(map(is_whole_png, shot.passes.values()))]
    counter = ProgressCounter("Rendering passes", len(waiting))
    for shot in waiting:
        surfaces = render_surfaces(stage.scene, shot.camera, stage.dataset_to_scene)
        for name, path in shot.passes.items():
            write_pass(path, name, surfaces)
        yield counter.advance()


def _finish(stage: Stage, outputs: Outputs, settings: CaptureSettings) -> Job[bool]:
    """The camera files come last, from whichever shard finds every view there: half a capture is never trained on."""
    with in_turn(outputs.folder):
        record = Record.read(outputs.folder)
        if absent := sum(not all(map(is_whole_png, shot.files)) for shot in outputs.shots):
            yield Notice(f"This shard is done. The others have {absent} of the {len(outputs.shots)} views to render.")
            return False
        if not record.complete:
            clear_drafts(outputs.folder / name for name in record.files)
            points = None
            if outputs.needs_points:
                points = yield from gather_points(stage.scene, outputs.dataset(), settings.seed)
            outputs.write(points)
            replace(record, complete=True).write(outputs.folder)
    return True
