"""The capture job, from loading the scene to writing the camera files. Images already on disk are kept."""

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
from .folder import claim_folder, existing_record, remove_temp_files_of, shard_lock, shared_files_lock
from .loading import require_scene_file
from .outputs import Outputs, PlannedView
from .passes import prepare_passes, render_gbuffer, write_pass
from .png import is_complete_png
from .points import sample_point_cloud
from .preparation import PreparedScene, prepare_scene
from .record import RECORD, Record, recorded_settings
from .rendering import colour_management, render_image, set_render_camera
from .snapshot import Snapshot
from .sources import fingerprint

STAGE = "Capturing"


def capture_file(
    path: Path, out: Path, settings: CaptureSettings, overwrite: bool, shard: Shard, snapshot: Snapshot | None = None
) -> Job[dict[str, Any]]:
    """Capture a scene file, or one shard of its views, into `out`.

    The result has the number of `views`, whether the capture is `complete`, the number of pixel `samples` that this
    call rendered, and the `seconds` that they took.
    """
    require_scene_file(path)
    existing_record(out)  # refuse a wrong folder before spending time on loading the scene
    with shard_lock(out, shard):
        yield Progress(STAGE, 0.0)
        prepared = yield from prepare_scene(path, settings, snapshot)
        outputs = Outputs(out, prepared.cameras, prepared.dataset_to_scene, settings)
        record = Record(
            settings=recorded_settings(settings),
            files=outputs.planned_files(),
            scene=path.name,
            fingerprint=fingerprint(path, prepared.remedies),
            blender="{}.{}.{}".format(*bpy.app.version),
            frame=prepared.scene.frame_current,
            colour=colour_management(prepared.scene),
        )
        claim_folder(out, record, shard, overwrite)
        views = outputs.views[shard.view_slice]
        remove_temp_files_of(path for view in views for path in view.files)
        speed = yield from _render_images(prepared, outputs, views, settings)
        if settings.passes or outputs.needs_points:
            prepare_passes(prepared.scene, prepared.contents)
        yield from _render_passes(prepared, views)
        complete = yield from _finish(prepared, outputs, settings)
    return {"views": len(outputs.views), "complete": complete, **speed}


def capture_snapshot(out: Path, run_scripts: bool) -> Job[dict[str, Any]]:
    """Capture the snapshot that the panel saved in `out`, then delete the snapshot.

    The caller decides whether scripts run. A stored file must not be able to switch them on.
    """
    snapshot = Snapshot(out)
    settings = replace(snapshot.settings, run_scripts=run_scripts)
    try:
        result = yield from capture_file(snapshot.blend, out, settings, False, Shard(), snapshot)
    except UserError:
        if not (out / RECORD).exists():  # the capture never started, so there is nothing to resume
            snapshot.discard()
        raise
    snapshot.discard()
    return result


def _render_images(
    prepared: PreparedScene, outputs: Outputs, views: list[PlannedView], settings: CaptureSettings
) -> Job[dict[str, Any]]:
    pending = [view for view in views if not is_complete_png(view.image)]
    if len(pending) < len(views):
        yield Notice(f"{len(views) - len(pending)} of {len(views)} views were rendered earlier, and are kept.")
    total_samples = sum(_sample_count(view, settings) for view in views)
    pending_samples = sum(_sample_count(view, settings) for view in pending)
    started, rendered_samples = time.monotonic(), 0
    for view, next_view in zip(pending, [*pending[1:], None], strict=False):
        set_render_camera(prepared.scene, view.camera, prepared.dataset_to_render)
        if prepared.cells is not None:
            set_border(prepared.scene, view.camera, prepared.cells)
        rng = np.random.default_rng([settings.seed, SPLITS.index(view.split), view.number, 1])
        set_sampling(prepared.scene, settings.samples_of(view.split), int(rng.integers(2**31)))
        render_image(prepared.scene, view.image)
        if next_view and view.split == "train" != next_view.split:
            with shared_files_lock(outputs.folder):
                outputs.write_training_transforms()
        rendered_samples += _sample_count(view, settings)
        seconds_left = (time.monotonic() - started) / rendered_samples * (pending_samples - rendered_samples)
        yield Progress(STAGE, 1 - (pending_samples - rendered_samples) / total_samples, seconds_left)
    return {"samples": rendered_samples, "seconds": time.monotonic() - started}


def _sample_count(view: PlannedView, settings: CaptureSettings) -> int:
    return settings.samples_of(view.split) * view.camera.width * view.camera.height


def _render_passes(prepared: PreparedScene, views: list[PlannedView]) -> Job[None]:
    pending = [view for view in views if not all(map(is_complete_png, view.passes.values()))]
    counter = ProgressCounter("Rendering passes", len(pending))
    for view in pending:
        gbuffer = render_gbuffer(prepared.scene, view.camera, prepared.dataset_to_render)
        for name, path in view.passes.items():
            write_pass(path, name, gbuffer)
        yield counter.advance()


def _finish(prepared: PreparedScene, outputs: Outputs, settings: CaptureSettings) -> Job[bool]:
    """Write the camera files if every view is on disk, and return whether the capture is complete.

    They are written last, by whichever shard finishes last, so that an incomplete split is never trained on.
    """
    with shared_files_lock(outputs.folder):
        record = Record.read(outputs.folder)
        if missing := sum(not all(map(is_complete_png, view.files)) for view in outputs.views):
            yield Notice(f"This shard is done. The others have {missing} of the {len(outputs.views)} views to render.")
            return False
        if not record.complete:
            remove_temp_files_of(outputs.folder / name for name in record.files)
            points = None
            if outputs.needs_points:
                dataset = replace(outputs.dataset(), dataset_to_scene=prepared.dataset_to_render)
                points = yield from sample_point_cloud(prepared.scene, dataset, settings.seed)
            outputs.write(points)
            replace(record, complete=True).write(outputs.folder)
    return True
