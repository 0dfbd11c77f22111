"""Bringing a `render` folder into a scene: as cameras with backgrounds, as image planes, or as one moving camera."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import bpy
import numpy as np
from numpy.typing import ArrayLike

from ...backend.io.frame_dir import TRANSFORMS, frame_path
from ...datasets.cameras import Array, Camera
from ...datasets.transforms import read_transforms
from ..cameras import camera_object, match_lens, move_to
from .materials import image_material
from .placing import place_results, portable, remove_results, results_of
from .showing import colour_solid_views, keep_from_lighting

Form = Literal["cameras", "planes", "sequence"]

VIEW = "view"
PICTURE = "nerfsmith_picture"  # on an image: which of PICTURES it is
PICTURES = ("rgb", "truth", "error")
PLANE_DISTANCE = 0.25  # of the way from its camera to the subject


def imported_views(scene: bpy.types.Scene) -> list[bpy.types.Object]:
    """Those that can be looked through."""
    return [item for item in results_of(scene, VIEW) if item.type == "CAMERA"]


def import_views(
    scene: bpy.types.Scene,
    folder: Path,
    preset: str,
    upright: ArrayLike | None = None,
    placement: Array | None = None,
    form: Form = "cameras",
    first_frame: int = 1,
    focus: ArrayLike = (0, 0, 0),
) -> list[bpy.types.Object]:
    """`placement` [4, 4] moves them to a field that was moved. A sequence starts at `first_frame`.

    `focus` is where the subject is, in the dataset's frame.
    """
    views, dataset_to_scene = read_transforms(folder / TRANSFORMS)
    to_scene = dataset_to_scene if placement is None else placement @ dataset_to_scene
    cameras, middle = [view.camera.transformed(to_scene) for view in views], to_scene[:3] @ np.append(focus, 1)
    had_camera = scene.camera is not None
    remove_results(scene, preset, VIEW)
    names = [f"NeRF {preset} view {number:04}" for number in range(len(cameras))]
    if form == "sequence":
        placed = [_moving_camera(scene, f"NeRF {preset} sequence", cameras, middle, folder, first_frame)]
    elif form == "planes":
        placed = [_plane(name, cameras[n], middle, frame_path(folder, "rgb", n)) for n, name in enumerate(names)]
        colour_solid_views("TEXTURE")
    else:
        placed = [_camera(scene, name, cameras[n], middle, folder, n) for n, name in enumerate(names)]
    place_results(scene, placed, preset, VIEW, upright)
    if had_camera and scene.camera is None and form != "planes":  # it was one of the replaced views
        scene.camera = placed[0]
    return placed


def has_truth(scene: bpy.types.Scene) -> bool:
    return any(len(view.data.background_images) > 1 for view in imported_views(scene))


def show_picture(scene: bpy.types.Scene, picture: str) -> None:
    """Choose among PICTURES, for the views that have them all."""
    for view in imported_views(scene):
        ours = [each for each in view.data.background_images if each.image and each.image.get(PICTURE)]
        for background in ours if len(ours) > 1 else ():
            background.show_background_image = background.image.get(PICTURE) == picture


def _camera(
    scene: bpy.types.Scene, name: str, camera: Camera, middle: Array, folder: Path, number: int
) -> bpy.types.Object:
    placed = camera_object(name, camera, _frame_aspect(scene))
    data, distance = placed.data, _distance(camera, middle)
    data.display_size, data.clip_start, data.clip_end = distance / 16, distance / 100, distance * 100
    data.show_background_images = True
    for picture in PICTURES:
        if (path := frame_path(folder, picture, number)).is_file():
            background = data.background_images.new()
            background.image = _image(name if picture == "rgb" else f"{name} {picture}", path)
            background.image[PICTURE], background.show_background_image = picture, picture == "rgb"
            background.alpha, background.display_depth, background.frame_method = 1.0, "FRONT", "FIT"
    return placed


def _moving_camera(
    scene: bpy.types.Scene, name: str, cameras: list[Camera], middle: Array, folder: Path, first_frame: int
) -> bpy.types.Object:
    placed = _camera(scene, name, cameras[0], middle, folder, 0)
    for background in placed.data.background_images:
        background.image.source, user = "SEQUENCE", background.image_user
        user.frame_start, user.frame_duration, user.frame_offset = first_frame, len(cameras), -1  # files count from 0
        user.use_auto_refresh = True
    placed.rotation_mode = "QUATERNION"
    zooms = len({(each.focal_x / each.width, each.centre_x, each.centre_y) for each in cameras}) > 1
    for frame, camera in enumerate(cameras, first_frame):
        before = placed.rotation_quaternion.copy()
        move_to(placed, camera)
        placed.rotation_quaternion.make_compatible(before)
        for key in ("location", "rotation_quaternion"):
            placed.keyframe_insert(key, frame=frame)
        if zooms:
            match_lens(placed.data, camera, by_height=placed.data.sensor_fit == "VERTICAL")
            for key in ("lens", "ortho_scale", "shift_x", "shift_y"):
                placed.data.keyframe_insert(key, frame=frame)
    return placed


def _plane(name: str, camera: Camera, middle: Array, path: Path) -> bpy.types.Object:
    """It stands before its camera, which it would fill exactly."""
    corners = replace(camera, camera_to_world=np.eye(4)).corners(PLANE_DISTANCE * _distance(camera, middle))
    mesh = bpy.data.meshes.new(name)
    mesh.from_pydata(corners[::-1].tolist(), [], [(0, 1, 2, 3)])
    mesh.uv_layers.new().data.foreach_set("uv", [0, 0, 1, 0, 1, 1, 0, 1])
    mesh.materials.append(image_material(name, _image(name, path)))
    placed = bpy.data.objects.new(name, mesh)
    move_to(placed, camera)
    keep_from_lighting(placed)
    return placed


def _image(name: str, path: Path) -> bpy.types.Image:
    image = bpy.data.images.load(portable(path))
    image.name = name
    return image


def _distance(camera: Camera, middle: Array) -> float:
    return float(np.linalg.norm(camera.position - middle)) or 1.0


def _frame_aspect(scene: bpy.types.Scene) -> float:
    render = scene.render
    return render.resolution_x * render.pixel_aspect_x / (render.resolution_y * render.pixel_aspect_y)
