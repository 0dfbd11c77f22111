"""Conversions between viewports, cameras and the backend's requests for a frame of a field."""

from pathlib import Path

import bpy
import numpy as np
from mathutils import Matrix

from ...backend.config.train import Device
from ...backend.protocol.requests import RenderViewport
from ...datasets.cameras import Camera, look_at
from .objects import field_to_world, run_of, settings_of_field


def viewport_camera(region: bpy.types.Region, view: bpy.types.RegionView3D) -> Camera:
    """Return a viewport's camera in world coordinates. An orthographic camera lies in the middle of its depth range."""
    projection, width, height = np.array(view.window_matrix), region.width, region.height
    orthographic = bool(projection[3, 3])
    shift_x, shift_y = projection[:2, 3] if orthographic else -projection[:2, 2]
    focal_x, focal_y = projection[0, 0] * width / 2, projection[1, 1] * height / 2
    centre_x, centre_y = (1 + shift_x) * width / 2, (1 - shift_y) * height / 2
    camera_to_world = np.linalg.inv(np.array(view.view_matrix))
    return Camera(camera_to_world, width, height, focal_x, focal_y, centre_x, centre_y, orthographic=orthographic)


def view_from_training_camera(view: bpy.types.RegionView3D, item: bpy.types.Object) -> None:
    """Move the viewport to a training camera's pose, with its orbit pivot as far away as the field's centre."""
    to_world = field_to_world(item)
    pose = to_world @ np.reshape(settings_of_field(item).viewpoint, (4, 4))
    eye, forward = pose[:3, 3], -pose[:3, 2] / np.linalg.norm(pose[:3, 2])
    view.view_perspective, view.view_distance = "PERSP", float(np.linalg.norm(to_world[:3, 3] - eye))
    view.view_rotation = Matrix(look_at(eye, eye + forward, pose[:3, 1]).tolist()).to_quaternion()
    view.view_location = (eye + view.view_distance * forward).tolist()


def viewport_request(item: bpy.types.Object, camera: Camera, out: Path, device: Device) -> RenderViewport | None:
    """Build the request for a field as seen by a camera in world coordinates.

    Return None if the object's transform cannot be inverted, as when it is scaled to zero along an axis.
    """
    to_world = field_to_world(item)
    if not np.isfinite(to_world).all() or np.linalg.matrix_rank(to_world[:3, :3]) < 3:
        return None
    return RenderViewport(
        run_of(item),
        out,
        (np.linalg.inv(to_world) @ camera.camera_to_world).tolist(),
        (camera.width, camera.height),
        (camera.focal_x, camera.focal_y, camera.centre_x, camera.centre_y),
        camera.orthographic,
        settings_of_field(item).crop,
        device=device,
    )
