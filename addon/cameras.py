"""Converting between nerfsmith's `Camera` and Blender's camera objects."""

from typing import Any

import bpy
import numpy as np
from mathutils import Matrix

from ..datasets.cameras import Array, Camera
from ..datasets.errors import UserError

SENSOR_MM = 36.0


def camera_object(name: str, camera: Camera, frame_aspect: float) -> bpy.types.Object:
    """Make an unlinked camera object that just fits `camera`'s image in a render of width/height `frame_aspect`."""
    item = bpy.data.objects.new(name, bpy.data.cameras.new(name))
    set_camera_intrinsics(item.data, camera, by_height=frame_aspect > camera.width / camera.height)
    set_camera_pose(item, camera)
    return item


def set_camera_intrinsics(data: Any, camera: Camera, by_height: bool = False) -> None:
    """Give Blender camera `data` the intrinsics of `camera`.

    The match is exact if the render's pixel aspect (x over y) equals `focal_y / focal_x`.
    """
    span = camera.height / camera.focal_y if by_height else camera.width / camera.focal_x
    data.sensor_fit = "VERTICAL" if by_height else "HORIZONTAL"
    data.sensor_width = data.sensor_height = SENSOR_MM
    if camera.orthographic:
        data.type, data.ortho_scale = "ORTHO", span
    else:
        data.type, data.lens = "PERSP", SENSOR_MM / span
    data.shift_x = (camera.width / 2 - camera.centre_x) / camera.focal_x / span
    data.shift_y = (camera.centre_y - camera.height / 2) / camera.focal_y / span


def set_camera_pose(item: bpy.types.Object, camera: Camera) -> None:
    item.matrix_world = Matrix(camera.camera_to_world.tolist())


def scene_resolution(scene: bpy.types.Scene) -> tuple[int, int]:
    """Return the scene's resolution after its percentage scale, rounded down as Blender does."""
    render = scene.render
    percentage = render.resolution_percentage
    return render.resolution_x * percentage // 100, render.resolution_y * percentage // 100


def camera_from_object(
    item: bpy.types.Object,
    depsgraph: bpy.types.Depsgraph,
    width: int,
    height: int,
    pixel_aspect: tuple[float, float] = (1.0, 1.0),
) -> Camera:
    """Convert a camera object, as evaluated in `depsgraph`, to a `Camera` in scene coordinates.

    Panoramic, custom, mirrored and sheared cameras are refused.
    """
    evaluated = item.evaluated_get(depsgraph)
    data: Any = evaluated.data
    if data.type not in ("PERSP", "ORTHO"):
        kind = "panoramic" if data.type == "PANO" else "a custom camera"
        raise UserError(f"The camera {item.name!r} is {kind}.", "Make it perspective or orthographic, or leave it out.")
    aspect_x, aspect_y = pixel_aspect
    by_height = data.sensor_fit == "VERTICAL" or (data.sensor_fit == "AUTO" and height * aspect_y > width * aspect_x)
    # `side` is the length of the image side that the sensor spans, corrected for the pixel aspect.
    side = height * aspect_y if by_height else width * aspect_x
    sensor = data.sensor_height if data.sensor_fit == "VERTICAL" else data.sensor_width
    orthographic = data.type == "ORTHO"
    focal = side / data.ortho_scale if orthographic else side * data.lens / sensor
    centre = width / 2 - data.shift_x * side / aspect_x, height / 2 + data.shift_y * side / aspect_y
    return Camera(
        _rigid_pose(evaluated), width, height, focal / aspect_x, focal / aspect_y, *centre, orthographic=orthographic
    )


def _rigid_pose(evaluated: bpy.types.Object) -> Array:
    """Return the camera-to-world matrix without its scale, which Blender ignores when it renders."""
    pose = np.array(evaluated.matrix_world)
    axes = pose[:3, :3] / np.linalg.norm(pose[:3, :3], axis=0).clip(1e-30)
    if not (np.isfinite(pose).all() and np.allclose(axes.T @ axes, np.eye(3), atol=1e-3) and np.linalg.det(axes) > 0):
        raise UserError(
            f"The camera {evaluated.name!r} is mirrored, sheared or flattened.",
            "Give it and its parents an even, positive scale, or leave it out.",
        )
    left, _, right = np.linalg.svd(axes)  # left @ right is the nearest rotation matrix
    pose[:3, :3] = left @ right
    return pose
