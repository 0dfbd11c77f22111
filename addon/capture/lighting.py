"""Light for a scene that has none. Suns and an even sky suit a subject of any size and place."""

import math

import bpy

from .subject import Survey

DIM_WORLD = 0.1  # the startup file's grey is 0.05
SKY = 0.55
# Strength, degrees from the zenith, degrees about it.
SUNS = {"Key": (2.0, 40, 35), "Rim": (0.8, 62, 205)}


def is_lit(scene: bpy.types.Scene, survey: Survey) -> bool:
    trees = [material.node_tree for material in survey.materials if material.node_tree]
    glows = any(node.type == "EMISSION" for tree in trees for node in tree.nodes)
    return survey.has_lamps or glows or _gives_light(scene.world)


def add_studio_lights(scene: bpy.types.Scene) -> None:
    scene.world = bpy.data.worlds.new("Studio")
    scene.world.use_nodes = True
    background = next(node for node in scene.world.node_tree.nodes if node.type == "BACKGROUND")
    background.inputs["Color"].default_value = (SKY, SKY, SKY, 1)
    for name, (strength, tilt, turn) in SUNS.items():
        light = bpy.data.lights.new(name, "SUN")
        light.energy, light.angle = strength, math.radians(20)
        sun = bpy.data.objects.new(name, light)
        sun.rotation_euler = (math.radians(tilt), 0, math.radians(turn))
        scene.collection.objects.link(sun)


def _gives_light(world: bpy.types.World | None) -> bool:
    if world is None:
        return False
    if not world.use_nodes:
        return world.color.v > DIM_WORLD
    nodes = [node for node in world.node_tree.nodes if node.type != "OUTPUT_WORLD"]
    if [node.type for node in nodes] != ["BACKGROUND"]:
        return bool(nodes)  # someone built this sky, so it is theirs to judge
    colour, strength = (nodes[0].inputs[name].default_value for name in ("Color", "Strength"))
    return max(colour[:3]) * strength > DIM_WORLD
