"""Everything before the first render: the scene is opened, frozen, checked and lit, and the cameras are placed."""

from dataclasses import dataclass
from pathlib import Path

import bpy
import numpy as np

from ...backend.config.capture import OWN_CAMERAS, CaptureSettings
from ...backend.runtime.events import Job, Notice
from ...datasets.cameras import Array, Camera, scale_of
from ...datasets.dataset import SPLITS, listed
from ...datasets.errors import Hint, Message, UserError
from ...datasets.framing import framing, framing_for
from ...datasets.rigs import rig
from ..results.placing import is_result
from .border import can_use_border, occupied_cells
from .engines import use_device
from .lighting import add_studio_lights, is_lit
from .loading import go_to_frame, is_model, load_scene
from .own_cameras import deal, image_shape, path_views, standing_views
from .rendering import prepare_render
from .snapshot import Snapshot
from .sources import missing_files
from .subject import set_floors_aside, subject_objects, subject_points
from .surroundings import hide_surroundings
from .survey import Survey, survey_render


@dataclass(frozen=True)
class Stage:
    scene: bpy.types.Scene
    survey: Survey
    cameras: dict[str, list[Camera]]  # by split, in the dataset's frame
    dataset_to_scene: Array
    cells: Array | None  # that hold the subject, if nothing need be rendered outside them


def set_stage(path: Path, settings: CaptureSettings, snapshot: Snapshot | None) -> Job[Stage]:
    if snapshot:
        snapshot.fetch_caches()
    scene = load_scene(path, settings.run_scripts)
    bpy.data.batch_remove([item for item in bpy.data.objects if is_result(item)])
    subject, (width, height, _) = subject_objects(scene, settings), image_shape(scene, settings)
    own_views = _freeze(scene, settings, snapshot)
    if not settings.run_scripts:
        yield from _keep_scripts_off(scene, from_panel=snapshot is not None)

    prepare_render(scene, settings)
    survey = survey_render(scene, subject)
    yield from _check_sources(scene, survey, settings)
    if floors := set_floors_aside(survey, settings):
        yield Notice(f"Taken for a floor, and so no part of the subject: {listed(floors)}. Name a subject to choose.")
    points = subject_points(survey)
    if not settings.show_surroundings:
        hide_surroundings(scene, survey, settings.engine)
    if settings.engine != "workbench" and not is_lit(scene, survey, is_model(path)):
        add_studio_lights(scene)
        yield Notice("The scene has no light, so the capture uses studio lighting.")
    if gpus := use_device(scene, settings):
        yield Notice(f"Rendering on {listed(gpus)}.")

    if own_views:
        to_scene = framing_for(points, own_views)
        cameras = deal([view.transformed(np.linalg.inv(to_scene)) for view in own_views], settings.counts)
        if (counts := {split: len(cameras.get(split, [])) for split in SPLITS}) != settings.counts:
            yield Notice("The cameras give {train} training, {val} validation and {test} test views.".format(**counts))
        if not _one_plain_lens(own_views):
            yield Notice(
                "These cameras do not share one centred lens with square pixels. The transforms files hold them "
                "exactly, but loaders that read only camera_angle_x, such as nerf-pytorch's, will misplace them."
            )
    else:
        to_scene, cameras = framing(points, width, height), rig_cameras(settings, width, height)
    bordered = can_use_border(scene, survey, settings)
    cells = occupied_cells((points - to_scene[:3, 3]) / scale_of(to_scene)) if bordered else None
    return Stage(scene, survey, cameras, to_scene, cells)


def rig_cameras(settings: CaptureSettings, width: int, height: int) -> dict[str, list[Camera]]:
    shape = settings.spacing, settings.elevation, settings.azimuth
    return rig(settings.layout, settings.counts, width, height, settings.seed, *shape)


def _freeze(scene: bpy.types.Scene, settings: CaptureSettings, snapshot: Snapshot | None) -> list[Camera]:
    """Bring the scene to the one state that every view shows. Returns its own cameras' views, if those are the rig."""
    path = path_views(scene, settings) if settings.layout == "path" else []  # first, as it plays the animation
    go_to_frame(scene, settings.frame)
    if snapshot:
        snapshot.restore()
    return path or (standing_views(scene, settings) if settings.layout in OWN_CAMERAS else [])


def _keep_scripts_off(scene: bpy.types.Scene, from_panel: bool) -> Job[None]:
    hint = Hint("If you trust the file, switch on {run_scripts}.")
    if bpy.app.autoexec_fail and not from_panel:  # a snapshot holds its drivers' values
        yield Notice(Message("The scene's scripts and Python drivers did not run.", hint))
    # Blender runs these with every render, whatever it was told about scripts.
    if scene.render.use_freestyle and bpy.context.view_layer.freestyle_settings.mode == "SCRIPT":
        scene.render.use_freestyle = False
        yield Notice(Message("Freestyle's lines are left out, as scripts draw them.", hint))


def _check_sources(scene: bpy.types.Scene, survey: Survey, settings: CaptureSettings) -> Job[None]:
    if missing := missing_files(scene, survey):
        problem = f"Missing textures or libraries, which would render pink or not at all: {listed(missing)}."
        if not settings.allow_missing:
            raise UserError(problem, Hint("Find them, or switch on {allow_missing}."))
        yield Notice(problem)


def _one_plain_lens(views: list[Camera]) -> bool:
    plain = Camera.from_angle(np.eye(4), views[0].width, views[0].height, views[0].angle_x)
    lenses = [(view.focal_x, view.focal_y, view.centre_x, view.centre_y, view.orthographic) for view in (plain, *views)]
    return np.allclose(lenses, lenses[0])
