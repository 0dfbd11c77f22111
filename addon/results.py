"""Bringing rendered views and meshes into a scene. Each preset has a collection, and a new import replaces the last."""

from pathlib import Path

import bpy
import numpy as np

from ..datasets.errors import UserError
from ..datasets.transforms import read_transforms
from .cameras import camera_object

# Custom properties, which survive renaming and saving. KIND is on every object that nerfsmith brings in.
KIND, PRESET, GIVEN_NAME = "nerfsmith_result", "nerfsmith_preset", "nerfsmith_name"
VIEW, MESH = "view", "mesh"


def is_result(item: bpy.types.Object) -> bool:
    return item.get(KIND) is not None


def imported_views(scene: bpy.types.Scene) -> list[bpy.types.Object]:
    return sorted((item for item in scene.objects if item.get(KIND) == VIEW), key=lambda item: item.name)


def import_views(scene: bpy.types.Scene, folder: Path, preset: str) -> list[bpy.types.Object]:
    """One camera for each view in a `render` folder, with its image as the camera's background."""
    views, dataset_to_scene = read_transforms(folder / "transforms.json")
    collection = _cleared_collection(scene, preset, VIEW)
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
        placed[KIND], placed[GIVEN_NAME] = VIEW, placed.name
        collection.objects.link(placed)
        cameras.append(placed)
    return cameras


def import_mesh(scene: bpy.types.Scene, path: Path, preset: str) -> bpy.types.Object:
    """A PLY file in scene coordinates, with a material that shows its vertex colours."""
    placed = _read_ply(path)
    collection = _cleared_collection(scene, preset, MESH)
    placed.name = placed.data.name = f"NeRF {preset} mesh"
    placed.data.shade_smooth()
    placed.data.materials.append(_baked_material(placed.name, placed.data.color_attributes[0].name))
    placed.visible_diffuse = placed.visible_glossy = placed.visible_shadow = False  # it would relight its source
    placed[KIND], placed[GIVEN_NAME] = MESH, placed.name
    collection.objects.link(placed)
    _show_vertex_colours()
    return placed


def _read_ply(path: Path) -> bpy.types.Object:
    """An unlinked object. The importer selects what it makes, so the user's selection is put back."""
    layer = bpy.context.view_layer
    active, selected, before = layer.objects.active, list(layer.objects.selected), set(bpy.data.objects)
    try:
        bpy.ops.wm.ply_import(filepath=str(path), forward_axis="Y", up_axis="Z", import_colors="SRGB")
    except RuntimeError as error:
        raise UserError(f"Blender cannot read {path}: {str(error).strip()}. Export the mesh again.") from error
    (placed,) = set(bpy.data.objects) - before
    placed.select_set(False)
    for collection in placed.users_collection:
        collection.objects.unlink(placed)
    layer.objects.active = active
    for item in selected:
        item.select_set(True)
    return placed


def _cleared_collection(scene: bpy.types.Scene, preset: str, kind: str) -> bpy.types.Collection:
    """The preset's collection, without its earlier results of this kind. A renamed one or a copy is the user's."""
    collection = next((child for child in scene.collection.children_recursive if child.get(PRESET) == preset), None)
    if collection is None:
        collection = bpy.data.collections.new(f"NeRF {preset}")
        collection[PRESET] = preset
        scene.collection.children.link(collection)
    earlier = [item for item in collection.objects if (item.get(KIND), item.get(GIVEN_NAME)) == (kind, item.name)]
    data = {item.data for item in earlier}
    if kind == VIEW:
        looks = {background.image for camera in data for background in camera.background_images}
    else:
        looks = {material for mesh in data for material in mesh.materials}
    bpy.data.batch_remove(earlier)
    for blocks in (data, looks):  # whatever the user has put to another use stays
        bpy.data.batch_remove([block for block in blocks if block is not None and block.users == 0])
    return collection


def _baked_material(name: str, attribute: str) -> bpy.types.Material:
    """Emission, because the colours already hold the scene's light."""
    material = bpy.data.materials.new(name)
    material.use_nodes = True
    material.cycles.emission_sampling = "NONE"
    tree = material.node_tree
    tree.nodes.clear()
    kinds = ("ShaderNodeVertexColor", "ShaderNodeEmission", "ShaderNodeOutputMaterial")
    colours, emission, output = nodes = [tree.nodes.new(kind) for kind in kinds]
    for column, node in enumerate(nodes):
        node.location = (220 * column, 0)
    colours.layer_name = attribute
    tree.links.new(colours.outputs["Color"], emission.inputs["Color"])
    tree.links.new(emission.outputs[0], output.inputs["Surface"])
    return material


def _show_vertex_colours() -> None:
    """Solid shading draws a mesh in one grey until it is told to use colour attributes."""
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            space = area.spaces.active
            if isinstance(space, bpy.types.SpaceView3D) and space.shading.color_type == "MATERIAL":
                space.shading.color_type = "VERTEX"
