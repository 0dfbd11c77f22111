"""A capture from start to end."""

from pathlib import Path

import bpy
import numpy as np

from ...backend.capture_settings import CaptureSettings
from ...backend.events import Job, Notice, Progress, Tally
from ...datasets.cameras import Array, Camera, scale_of
from ...datasets.dataset import Dataset, View
from ...datasets.errors import UserError
from ...datasets.rigs import DISTANCE, framing, rig
from ...datasets.synthetic import image_path, write_synthetic
from ..cameras import camera_object, move_to
from ..results import is_result
from .folder import claim_folder, replaceable_files
from .lighting import add_studio_lights, is_lit
from .loading import load_scene, missing_textures
from .rendering import prepare_render, render_image
from .subject import hide_from_camera, named_objects, survey_scene

STAGE = "Capturing"


def capture_file(path: Path, out: Path, settings: CaptureSettings, overwrite: bool) -> Job[None]:
    replaced = replaceable_files(out, settings, overwrite)
    yield Progress(STAGE, 0.0)
    scene = load_scene(path)
    cameras = rig(settings.layout, settings.counts, *settings.size, settings.seed)
    prepare_render(scene, settings)
    _add_camera(scene, cameras["train"][0])
    dataset_to_scene = yield from _stage_subject(scene, settings)
    splits = {
        split: [View(camera, image_path(out, split, number)) for number, camera in enumerate(split_cameras)]
        for split, split_cameras in cameras.items()
    }
    claim_folder(out, settings, replaced)
    dataset = Dataset(splits, dataset_to_scene)
    yield from _render_views(scene, dataset, settings)
    write_synthetic(out, dataset)  # last, so that half a capture is never trained on


def _add_camera(scene: bpy.types.Scene, camera: Camera) -> None:
    """A new one has no depth of field, constraints or animation."""
    scene.camera = camera_object("Capture", camera, camera.width / camera.height)
    scene.collection.objects.link(scene.camera)


def _stage_subject(scene: bpy.types.Scene, settings: CaptureSettings) -> Job[Array]:
    """Leave the subject lit and alone before the camera, and return the `dataset_to_scene` that frames it."""
    bpy.data.batch_remove([item for item in bpy.data.objects if is_result(item)])
    survey = survey_scene(scene, named_objects(scene, settings.subject))
    points = np.concatenate([np.empty((0, 3)), *survey.points])
    points = points[np.isfinite(points).all(1)]
    if len(points) == 0 or not np.ptp(points, axis=0).any():
        raise UserError("The subject has no surface that renders. Choose another, or enable it for renders.")
    hide_from_camera(scene, survey.bystanders)
    if missing := missing_textures():
        yield Notice(f"These textures are missing and will render pink: {', '.join(missing)}")
    if not is_lit(scene, survey):
        add_studio_lights(scene)
        yield Notice("The scene has no light, so the capture uses studio lighting.")
    return framing(points, *settings.size)


def _render_views(scene: bpy.types.Scene, dataset: Dataset, settings: CaptureSettings) -> Job[None]:
    distance, placed = DISTANCE * scale_of(dataset.dataset_to_scene), scene.camera
    assert placed is not None
    placed.data.clip_start, placed.data.clip_end = distance / 4, distance * 2
    shots = [(view, settings.samples_of(split)) for split, views in dataset.splits.items() for view in views]
    noise = np.random.default_rng(settings.seed)
    tally = Tally(STAGE, sum(samples for _, samples in shots))
    for view, samples in shots:
        move_to(placed, view.camera.transformed(dataset.dataset_to_scene))
        render_image(scene, view.image, samples, int(noise.integers(2**31)))
        tally.done += samples - 1  # it counts samples, as views need not cost the same
        yield tally.advance()
