"""nerfsmith's cameras as Blender's, and Blender's as nerfsmith's."""

from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ..datasets.cameras import Array, Camera
from ..datasets.errors import UserError

SENSOR_MM = 36.0


def camera_object(name: str, camera: Camera, frame_aspect: float) -> bpy.types.Object:
    """An unlinked object whose view, in a frame `frame_aspect` times as wide as high, just holds `camera`'s image."""
    placed = bpy.data.objects.new(name, bpy.data.cameras.new(name))
    match_lens(placed.data, camera, by_height=frame_aspect > camera.width / camera.height)
    move_to(placed, camera)
    return placed


def match_lens(data: Any, camera: Camera, by_height: bool = False) -> None:
    """Exact when the render's pixel aspect, x over y, is the camera's `focal_y` over `focal_x`."""
    span = camera.height / camera.focal_y if by_height else camera.width / camera.focal_x
    data.sensor_fit = "VERTICAL" if by_height else "HORIZONTAL"
    data.sensor_width = data.sensor_height = SENSOR_MM
    if camera.orthographic:
        data.type, data.ortho_scale = "ORTHO", span
    else:
        data.type, data.lens = "PERSP", SENSOR_MM / span
    data.shift_x = (camera.width / 2 - camera.centre_x) / camera.focal_x / span
    data.shift_y = (camera.centre_y - camera.height / 2) / camera.focal_y / span


def move_to(placed: bpy.types.Object, camera: Camera) -> None:
    placed.matrix_world = Matrix(camera.camera_to_world.tolist())


def scene_size(scene: bpy.types.Scene) -> tuple[int, int]:
    """The size of the scene's renders. Blender rounds down."""
    render = scene.render
    percentage = render.resolution_percentage
    return render.resolution_x * percentage // 100, render.resolution_y * percentage // 100


def camera_of(
    item: bpy.types.Object,
    depsgraph: bpy.types.Depsgraph,
    width: int,
    height: int,
    pixel_aspect: tuple[float, float] = (1.0, 1.0),
) -> Camera:
    """A camera object as it stands in `depsgraph`, in scene coordinates. One that no Camera can hold is refused."""
    shown = item.evaluated_get(depsgraph)
    lens: Any = shown.data
    if lens.type not in ("PERSP", "ORTHO"):
        kind = "panoramic" if lens.type == "PANO" else "a custom camera"
        raise UserError(f"The camera {item.name!r} is {kind}. Make it perspective or orthographic, or leave it out.")
    wide, tall = pixel_aspect
    by_height = lens.sensor_fit == "VERTICAL" or (lens.sensor_fit == "AUTO" and height * tall > width * wide)
    side = height * tall if by_height else width * wide  # the one that the sensor spans, in square units
    sensor = lens.sensor_height if lens.sensor_fit == "VERTICAL" else lens.sensor_width
    orthographic = lens.type == "ORTHO"
    focal = side / lens.ortho_scale if orthographic else side * lens.lens / sensor
    centre = width / 2 - lens.shift_x * side / wide, height / 2 + lens.shift_y * side / tall
    return Camera(_rigid_pose(shown), width, height, focal / wide, focal / tall, *centre, orthographic=orthographic)


def _rigid_pose(shown: bpy.types.Object) -> Array:
    """Blender renders a scaled camera as if it were not."""
    pose = np.array(shown.matrix_world)
    axes = pose[:3, :3] / np.linalg.norm(pose[:3, :3], axis=0).clip(1e-30)
    if not (np.isfinite(pose).all() and np.allclose(axes.T @ axes, np.eye(3), atol=1e-3) and np.linalg.det(axes) > 0):
        raise UserError(
            f"The camera {shown.name!r} is mirrored, sheared or flattened. Give it and its parents an even, "
            "positive scale, or leave it out."
        )
    left, _, right = np.linalg.svd(axes)
    pose[:3, :3] = left @ right
    return pose
