"""Importing the output of `render` as cameras with background images, as image planes, or as one animated camera."""

from dataclasses import replace
from pathlib import Path
from typing import Literal

import bpy
import numpy as np
from numpy.typing import ArrayLike

from ...backend.io.frame_dir import TRANSFORMS, frame_path
from ...datasets.cameras import Array, Camera
from ...datasets.formats.transforms_file import read_transforms
from ..cameras import camera_object, set_camera_intrinsics, set_camera_pose
from .display import exclude_from_lighting, set_solid_colour_type
from .materials import image_material
from .placing import place_results, remove_results, results_of

Form = Literal["cameras", "planes", "sequence"]

VIEW = "view"
IMAGE_KIND_KEY = "nerfsmith_picture"  # a custom property on an image: one of IMAGE_KINDS
IMAGE_KINDS = ("rgb", "truth", "error")
PLANE_DISTANCE_FRACTION = 0.25  # an image plane lies this fraction of the way from its camera to the subject


def imported_views(scene: bpy.types.Scene) -> list[bpy.types.Object]:
    """Return the imported views that are cameras, which a viewport can look through."""
    return [item for item in results_of(scene, VIEW) if item.type == "CAMERA"]


def import_views(
    scene: bpy.types.Scene,
    folder: Path,
    group: str,
    upright: ArrayLike | None = None,
    placement: Array | None = None,
    form: Form = "cameras",
    first_frame: int = 1,
    focus: ArrayLike = (0, 0, 0),
) -> list[bpy.types.Object]:
    """Import the views in a folder that `render` wrote, replacing the group's earlier views.

    `placement` [4, 4] moves the views to follow a field that the user has moved. A sequence starts at `first_frame`.
    `focus` is the subject's position in the dataset's coordinates.
    """
    views, dataset_to_scene = read_transforms(folder / TRANSFORMS)
    to_scene = dataset_to_scene if placement is None else placement @ dataset_to_scene
    cameras, centre = [view.camera.transformed(to_scene) for view in views], to_scene[:3] @ np.append(focus, 1)
    had_camera = scene.camera is not None
    remove_results(scene, group, VIEW)
    names = [f"NeRF {group} view {number:04}" for number in range(len(cameras))]
    if form == "sequence":
        placed = [_animated_camera(scene, f"NeRF {group} sequence", cameras, centre, folder, first_frame)]
    elif form == "planes":
        placed = [_image_plane(name, cameras[n], centre, frame_path(folder, "rgb", n)) for n, name in enumerate(names)]
        set_solid_colour_type("TEXTURE")
    else:
        placed = [_camera_with_backgrounds(scene, name, cameras[n], centre, folder, n) for n, name in enumerate(names)]
    place_results(scene, placed, group, VIEW, upright)
    if had_camera and scene.camera is None and form != "planes":  # the active camera was a replaced view
        scene.camera = placed[0]
    return placed


def has_ground_truth(scene: bpy.types.Scene) -> bool:
    """Return whether any imported view has a ground-truth image besides its render."""
    return any(len(view.data.background_images) > 1 for view in imported_views(scene))


def show_image_kind(scene: bpy.types.Scene, image_kind: str) -> None:
    """Show one of IMAGE_KINDS as the background of every view that has more than one."""
    for view in imported_views(scene):
        backgrounds = [each for each in view.data.background_images if each.image and each.image.get(IMAGE_KIND_KEY)]
        for background in backgrounds if len(backgrounds) > 1 else ():
            background.show_background_image = background.image.get(IMAGE_KIND_KEY) == image_kind


def _camera_with_backgrounds(
    scene: bpy.types.Scene, name: str, camera: Camera, centre: Array, folder: Path, number: int
) -> bpy.types.Object:
    placed = camera_object(name, camera, _render_aspect(scene))
    data, distance = placed.data, _distance(camera, centre)
    data.display_size, data.clip_start, data.clip_end = distance / 16, distance / 100, distance * 100
    data.show_background_images = True
    for image_kind in IMAGE_KINDS:
        if (path := frame_path(folder, image_kind, number)).is_file():
            background = data.background_images.new()
            background.image = _load_image(name if image_kind == "rgb" else f"{name} {image_kind}", path)
            background.image[IMAGE_KIND_KEY], background.show_background_image = image_kind, image_kind == "rgb"
            background.alpha, background.display_depth, background.frame_method = 1.0, "FRONT", "FIT"
    return placed


def _animated_camera(
    scene: bpy.types.Scene, name: str, cameras: list[Camera], centre: Array, folder: Path, first_frame: int
) -> bpy.types.Object:
    """Create one camera with a keyframe for each view, and the views as its background image sequence."""
    placed = _camera_with_backgrounds(scene, name, cameras[0], centre, folder, 0)
    for background in placed.data.background_images:
        background.image.source, user = "SEQUENCE", background.image_user
        user.frame_start, user.frame_duration, user.frame_offset = first_frame, len(cameras), -1  # files count from 0
        user.use_auto_refresh = True
    placed.rotation_mode = "QUATERNION"
    intrinsics_vary = len({(each.focal_x / each.width, each.centre_x, each.centre_y) for each in cameras}) > 1
    for frame, camera in enumerate(cameras, first_frame):
        previous_rotation = placed.rotation_quaternion.copy()
        set_camera_pose(placed, camera)
        placed.rotation_quaternion.make_compatible(previous_rotation)
        for key in ("location", "rotation_quaternion"):
            placed.keyframe_insert(key, frame=frame)
        if intrinsics_vary:
            set_camera_intrinsics(placed.data, camera, by_height=placed.data.sensor_fit == "VERTICAL")
            for key in ("lens", "ortho_scale", "shift_x", "shift_y"):
                placed.data.keyframe_insert(key, frame=frame)
    return placed


def _image_plane(name: str, camera: Camera, centre: Array, path: Path) -> bpy.types.Object:
    """Create a textured plane in front of a camera, sized to fill that camera's image exactly."""
    corners = replace(camera, camera_to_world=np.eye(4)).corners(PLANE_DISTANCE_FRACTION * _distance(camera, centre))
    mesh = bpy.data.meshes.new(name)
    mesh.from_pydata(corners[::-1].tolist(), [], [(0, 1, 2, 3)])
    mesh.uv_layers.new().data.foreach_set("uv", [0, 0, 1, 0, 1, 1, 0, 1])
    mesh.materials.append(image_material(name, _load_image(name, path)))
    placed = bpy.data.objects.new(name, mesh)
    set_camera_pose(placed, camera)
    exclude_from_lighting(placed)
    return placed


def _load_image(name: str, path: Path) -> bpy.types.Image:
    image = bpy.data.images.load(str(path))
    image.name = name
    return image


def _distance(camera: Camera, centre: Array) -> float:
    return float(np.linalg.norm(camera.position - centre)) or 1.0


def _render_aspect(scene: bpy.types.Scene) -> float:
    render = scene.render
    return render.resolution_x * render.pixel_aspect_x / (render.resolution_y * render.pixel_aspect_y)
