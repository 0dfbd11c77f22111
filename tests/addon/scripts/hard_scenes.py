"""Scenes that a plain render would show wrongly, or not at all. Runs inside bpy."""

from pathlib import Path

import bpy
from scenes import camera_at, cube, empty_scene, glow, save

from nerfsmith.addon.capture.snapshot import Snapshot
from nerfsmith.backend.config.capture import CaptureSettings


def paint(item, colour, **inputs):
    """Give the object a Principled material, and return its node."""
    material = bpy.data.materials.new(item.name)
    material.use_nodes = True
    item.data.materials.append(material)
    node = material.node_tree.nodes["Principled BSDF"]
    for name, value in {"Base Color": (*colour, 1), **inputs}.items():
        node.inputs[name].default_value = value
    return node


def arranged(path, objects, lamp=None, sky=0, camera=None):
    """Save objects that are given by name as [primitive, location, scale, colour, other inputs of the material]."""
    scene = empty_scene()
    for name, (kind, location, scale, colour, inputs) in objects.items():
        getattr(bpy.ops.mesh, f"primitive_{kind}_add")(location=location)
        bpy.context.object.name, bpy.context.object.scale = name, scale
        paint(bpy.context.object, colour, **inputs)
    if lamp:
        bpy.ops.object.light_add(type="POINT", location=lamp[0])
        bpy.context.object.data.energy = lamp[1]
    scene.world = bpy.data.worlds.new("Sky")
    scene.world.use_nodes = True
    scene.world.node_tree.nodes["Background"].inputs["Color"].default_value = (sky, sky, sky, 1)
    scene.camera = camera and camera_at("Camera", camera)
    save(path)


def export_gltf(path):
    bpy.ops.export_scene.gltf(filepath=path)


def startup_scene(path):
    bpy.ops.wm.read_homefile(use_factory_startup=True)
    save(path)


def two_colour_models(folder):
    """Save a ball with no material, whose vertices are red where x is positive and blue elsewhere, in each format."""
    empty_scene()
    bpy.ops.mesh.primitive_uv_sphere_add()
    mesh = bpy.context.object.data
    colours = mesh.color_attributes.active_color = mesh.color_attributes.new("displayColor", "FLOAT_COLOR", "POINT")
    for vertex, item in zip(mesh.vertices, colours.data, strict=True):
        item.color = (0.8, 0, 0, 1) if vertex.co.x > 0 else (0, 0, 0.8, 1)
    save(Path(folder, "ball.blend"))
    bpy.ops.wm.ply_export(filepath=str(Path(folder, "ball.ply")))
    bpy.ops.wm.stl_export(filepath=str(Path(folder, "ball.stl")))
    bpy.ops.wm.usd_export(filepath=str(Path(folder, "ball.usda")))
    bpy.ops.export_scene.fbx(filepath=str(Path(folder, "ball.fbx")))
    bpy.ops.wm.obj_export(filepath=str(Path(folder, "ball.obj")), export_colors=True)
    for name, colour in (("grey", (0.8, 0.8, 0.8)), ("green", (0, 0.8, 0))):
        mesh.materials.clear()
        paint(bpy.context.object, colour)
        bpy.ops.wm.obj_export(filepath=str(Path(folder, f"{name}.obj")), export_colors=True)


def placed(path, place):
    """Save a keyframed statue with a child, an instance of it, a lamp and a camera, all around `place`."""
    scene = empty_scene()
    bpy.ops.mesh.primitive_monkey_add(location=place)
    statue = bpy.context.object
    statue.keyframe_insert("location", frame=1)
    paint(statue, (0.8, 0.3, 0.1))
    child = cube(size=0.5, location=(0, 0.3, 1.2))
    child.parent = statue
    library = bpy.data.collections.new("Library")
    library.objects.link(statue)
    library.instance_offset = place
    instance = bpy.data.objects.new("Instance", None)
    instance.instance_type, instance.instance_collection = "COLLECTION", library
    instance.location = (place[0] + 2, *place[1:])
    scene.collection.objects.link(instance)
    bpy.ops.object.light_add(type="POINT", location=(*place[:2], place[2] + 4))
    bpy.context.object.data.energy = 500
    camera_at("Camera", (*place[:2], place[2] + 9))
    save(path)


def veiled(path, kind, alpha):
    """Save an opaque cube of side 1 inside a cube of side 2 that has `alpha`, in one of several ways."""
    empty_scene()
    paint(cube("Core", size=1), (0.8, 0, 0))
    node = paint(cube("Veil"), (0.8, 0.8, 0.8), Alpha=alpha if kind == "principled" else 1)
    tree = node.id_data
    output = tree.nodes["Material Output"]
    if kind == "fog":
        tree.nodes.remove(node)
        tree.links.new(tree.nodes.new("ShaderNodeVolumeScatter").outputs[0], output.inputs["Volume"])
    elif kind == "group":  # two mixes, so that neither factor alone tells the alpha
        group = bpy.data.node_groups.new("Fade", "ShaderNodeTree")
        for side in ("INPUT", "OUTPUT"):
            group.interface.new_socket("Shader", in_out=side, socket_type="NodeSocketShader")
        mix = group.nodes.new("ShaderNodeMixShader")
        mix.inputs[0].default_value = alpha**0.5
        group.links.new(group.nodes.new("ShaderNodeBsdfTransparent").outputs[0], mix.inputs[1])
        group.links.new(group.nodes.new("NodeGroupInput").outputs[0], mix.inputs[2])
        group.links.new(mix.outputs[0], group.nodes.new("NodeGroupOutput").inputs[0])
        for _ in range(2):
            fade = tree.nodes.new("ShaderNodeGroup")
            fade.node_tree = group
            tree.links.new(node.outputs[0], fade.inputs[0])
            node = fade
        tree.links.new(node.outputs[0], output.inputs["Surface"])
    save(path)


def displayed(path, display, view_transform):
    scene = empty_scene()
    glow(cube(), (0.5, 0.05, 0))
    scene.display_settings.display_device, scene.view_settings.view_transform = display, view_transform
    save(path)


def take_snapshot(path, out):
    bpy.ops.wm.open_mainfile(filepath=path)
    Snapshot(Path(out)).take(CaptureSettings())
