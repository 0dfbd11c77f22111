"""nerfsmith's cameras as Blender's."""

import bpy
from mathutils import Matrix

from ..datasets.cameras import Camera

SENSOR_MM = 36.0


def camera_object(name: str, camera: Camera, frame_aspect: float) -> bpy.types.Object:
    """An unlinked object whose view, in a frame `frame_aspect` times as wide as high, just holds `camera`'s image."""
    data = bpy.data.cameras.new(name)
    by_height = frame_aspect > camera.width / camera.height
    side, focal = (camera.height, camera.focal_y) if by_height else (camera.width, camera.focal_x)
    data.sensor_fit = "VERTICAL" if by_height else "HORIZONTAL"
    data.sensor_width = data.sensor_height = SENSOR_MM
    if camera.orthographic:
        data.type, data.ortho_scale = "ORTHO", side / focal
    else:
        data.lens = SENSOR_MM * focal / side
    data.shift_x = (camera.width / 2 - camera.centre_x) / side
    data.shift_y = (camera.centre_y - camera.height / 2) / side
    placed = bpy.data.objects.new(name, data)
    move_to(placed, camera)
    return placed


def move_to(placed: bpy.types.Object, camera: Camera) -> None:
    placed.matrix_world = Matrix(camera.camera_to_world.tolist())
