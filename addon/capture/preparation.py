"""Preparing a scene for capture: loading, freezing, checking and lighting it, and placing the cameras."""

from dataclasses import dataclass
from pathlib import Path

import bpy
import numpy as np

from ...backend.config.capture import SCENE_CAMERA_LAYOUTS, CaptureSettings
from ...backend.runtime.events import Job, Notice
from ...datasets.cameras import Array, Camera, scale_of, similarity_from
from ...datasets.dataset import SPLITS, summarise_names
from ...datasets.errors import Hint, Message, UserError
from ...datasets.framing import fit_subject, fit_subject_to_cameras
from ..results.placing import is_result
from ..results.visibility import reveal_source
from .border import can_use_border, occupied_cells
from .contents import SceneContents, evaluate_scene_contents
from .engines import use_device
from .lighting import add_studio_lights, is_lit
from .loading import go_to_frame, is_model, load_scene
from .origin import recentre_model, recentre_scene
from .overhang import measure_overhang
from .own_cameras import assign_splits, image_shape, path_cameras, static_cameras
from .preflight import OVERRIDE_HINT, Preflight
from .rendering import prepare_render, use_srgb_display
from .snapshot import Snapshot
from .sources import missing_files, unread_colour_files
from .subject import exclude_floors, rig_cameras, subject_objects, subject_points
from .surroundings import hide_surroundings
from .vertex_colours import show_vertex_colours


@dataclass(frozen=True)
class PreparedScene:
    scene: bpy.types.Scene
    contents: SceneContents
    cameras: dict[str, list[Camera]]  # by split, in dataset coordinates
    dataset_to_scene: Array  # to the coordinates of the user's file
    dataset_to_render: Array  # to those of `scene`, which differ if it was moved to the origin
    remedies: list[str]  # a key for each automatic change to what the images show
    cells: Array | None  # the subject's occupied cells, or None if a render border cannot be used


def prepare_scene(path: Path, settings: CaptureSettings, snapshot: Snapshot | None) -> Job[PreparedScene]:
    if snapshot:
        snapshot.copy_point_caches()
    scene = load_scene(path, settings.run_scripts)
    reveal_source(scene)
    model_origin = recentre_model(scene, path)
    bpy.data.batch_remove([item for item in bpy.data.objects if is_result(item)])
    subject, (width, height, _) = subject_objects(scene, settings), image_shape(scene, settings)
    scene_cameras = _freeze_scene(scene, settings, snapshot)
    if not settings.run_scripts:
        yield from _disable_scripts(scene, from_panel=snapshot is not None)

    viewpoint = scene.camera
    prepare_render(scene, settings)
    remedies = yield from _mend_colours(scene, path)
    contents = evaluate_scene_contents(scene, subject)
    yield from _check_sources(scene, contents, settings)
    if floors := exclude_floors(contents, settings):
        cause = f"Left out of the subject as a floor: {summarise_names(floors)}."
        yield Notice(Message(cause, OVERRIDE_HINT))
    contents, origin = recentre_scene(scene, contents, subject - contents.surroundings)
    scene_cameras = [camera.transformed(similarity_from(1, -origin)) for camera in scene_cameras]
    if not settings.show_surroundings:
        hide_surroundings(scene, contents, settings.engine)
    if studio_lit := settings.engine != "workbench" and not is_lit(scene, contents, is_model(path)):
        add_studio_lights(scene)
        yield Notice("The scene has no light, so the capture uses studio lighting.")
    if gpus := use_device(scene, settings):
        yield Notice(f"Rendering on {summarise_names(gpus)}.")

    preflight = Preflight(scene, contents, settings, scene_cameras, viewpoint, studio_lit)
    yield from preflight.run()

    points = subject_points(contents)
    if scene_cameras:
        to_scene = fit_subject_to_cameras(points, scene_cameras)
        cameras = assign_splits(
            [camera.transformed(np.linalg.inv(to_scene)) for camera in scene_cameras], settings.counts
        )
        if (counts := {split: len(cameras.get(split, [])) for split in SPLITS}) != settings.counts:
            yield Notice("The cameras give {train} training, {val} validation and {test} test views.".format(**counts))
        if not _have_simple_shared_intrinsics(scene_cameras):
            yield Notice(
                "These cameras do not share one centred lens with square pixels. The transforms files hold them "
                "exactly, but loaders that read only camera_angle_x, such as nerf-pytorch's, will misplace them."
            )
    else:
        if (overhang := measure_overhang(scene, contents, settings)) > 1:
            remedies.append(f"overhang {overhang}")
        to_scene = fit_subject(points, width, height) @ similarity_from(overhang, np.zeros(3))
        cameras = rig_cameras(settings, width, height)
    use_border = can_use_border(scene, contents, settings)
    cells = occupied_cells((points - to_scene[:3, 3]) / scale_of(to_scene)) if use_border else None
    remedies += preflight.remedies + ["recentred"] * bool(model_origin.any() or origin.any())
    to_file = similarity_from(1, model_origin + origin) @ to_scene
    return PreparedScene(scene, contents, cameras, to_file, to_scene, remedies, cells)


def _freeze_scene(scene: bpy.types.Scene, settings: CaptureSettings, snapshot: Snapshot | None) -> list[Camera]:
    """Put the scene in the one state that every view shows. Return its own cameras if the layout uses them."""
    # The path is sampled first, because that plays the animation.
    path = path_cameras(scene, settings) if settings.layout == "path" else []
    go_to_frame(scene, settings.frame)
    if snapshot:
        snapshot.restore()
    return path or (static_cameras(scene, settings) if settings.layout in SCENE_CAMERA_LAYOUTS else [])


def _disable_scripts(scene: bpy.types.Scene, from_panel: bool) -> Job[None]:
    """Switch off scripted Freestyle lines, and tell the user about any scripts that did not run."""
    hint = Hint("If you trust the file, switch on {run_scripts}.")
    if bpy.app.autoexec_fail and not from_panel:  # a snapshot holds its drivers' values
        yield Notice(Message("The scene's scripts and Python drivers did not run.", hint))
    # Blender runs Freestyle's scripts on every render, even when scripts are disabled.
    if scene.render.use_freestyle and bpy.context.view_layer.freestyle_settings.mode == "SCRIPT":
        scene.render.use_freestyle = False
        yield Notice(Message("Freestyle's lines are left out, as scripts draw them.", hint))


def _mend_colours(scene: bpy.types.Scene, path: Path) -> Job[list[str]]:
    """Make the images show the model's colours, in sRGB. Return a key for each change."""
    remedies = ["sRGB"] if use_srgb_display(scene) else []
    if show_vertex_colours(scene, is_model(path)):
        return [*remedies, "vertex colours"]
    if unread := unread_colour_files(path):
        cause = f"The model renders without its colours, as Blender cannot find or use {summarise_names(unread)}."
        yield Notice(Message(cause, "Export it as a .glb file, which holds them."))
    return remedies


def _check_sources(scene: bpy.types.Scene, contents: SceneContents, settings: CaptureSettings) -> Job[None]:
    if missing := missing_files(scene, contents):
        problem = f"Missing textures or libraries, which would render pink or not at all: {summarise_names(missing)}."
        if not settings.allow_missing:
            raise UserError(problem, Hint("Find them, or switch on {allow_missing}."))
        yield Notice(problem)


def _have_simple_shared_intrinsics(cameras: list[Camera]) -> bool:
    """Return whether `camera_angle_x` alone describes the intrinsics of every camera."""
    simple = Camera.from_angle(np.eye(4), cameras[0].width, cameras[0].height, cameras[0].angle_x)
    intrinsics = [
        (camera.focal_x, camera.focal_y, camera.centre_x, camera.centre_y, camera.orthographic)
        for camera in (simple, *cameras)
    ]
    return np.allclose(intrinsics, intrinsics[0])
