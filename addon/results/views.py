"""Bringing rendered views into a scene."""

from pathlib import Path

import bpy
import numpy as np

from ...datasets.transforms import read_transforms
from ..cameras import camera_object
from .placing import place_results, remove_results, results_of

VIEW = "view"


def imported_views(scene: bpy.types.Scene) -> list[bpy.types.Object]:
    return results_of(scene, VIEW)


def import_views(scene: bpy.types.Scene, folder: Path, preset: str) -> list[bpy.types.Object]:
    """One camera for each view in a `render` folder, with its image as the camera's background."""
    views, dataset_to_scene = read_transforms(folder / "transforms.json")
    remove_results(scene, preset, VIEW)
    render = scene.render
    frame_aspect = render.resolution_x * render.pixel_aspect_x / (render.resolution_y * render.pixel_aspect_y)
    cameras = []
    for number, view in enumerate(views):
        name = f"NeRF {preset} view {number:04}"
        placed = camera_object(name, view.camera.transformed(dataset_to_scene), frame_aspect)
        distance = float(np.linalg.norm(np.array(placed.location) - dataset_to_scene[:3, 3])) or 1.0
        data = placed.data
        data.display_size, data.clip_start, data.clip_end = distance / 16, distance / 100, distance * 100
        data.show_background_images = True
        background = data.background_images.new()
        background.image = bpy.data.images.load(str(view.image))
        background.image.name = name
        background.alpha, background.display_depth, background.frame_method = 1.0, "FRONT", "FIT"
        cameras.append(placed)
    place_results(scene, cameras, preset, VIEW)
    return cameras
