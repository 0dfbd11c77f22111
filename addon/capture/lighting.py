"""Light for a scene that has none. Suns and an even sky suit a subject of any size and place."""

import math

import bpy

from .shading import OUTPUTS, used_nodes
from .survey import Survey

DIM_WORLD = 0.1  # the startup file's grey is 0.05
SKY = 0.5
# Strength, degrees from the zenith, degrees about it.
SUNS = {"Key": (2.0, 40, 35), "Rim": (0.8, 62, 205)}
SUN_ANGLE = math.radians(70)  # a small sun is so bright that glass and gloss speckle with it at few samples


def is_lit(scene: bpy.types.Scene, survey: Survey, imported: bool) -> bool:
    """A model's glowing parts are decoration. A .blend's may be how its author lit it."""
    glows = any(node.type == "EMISSION" for material in survey.materials for node in used_nodes(material))
    return bool(survey.lamps) or (glows and not imported) or _gives_light(scene.world)


def add_studio_lights(scene: bpy.types.Scene) -> None:
    scene.world = bpy.data.worlds.new("Studio")
    scene.world.use_nodes = True
    background = next(node for node in scene.world.node_tree.nodes if node.type == "BACKGROUND")
    background.inputs["Color"].default_value = (SKY, SKY, SKY, 1)
    for name, (strength, tilt, turn) in SUNS.items():
        light = bpy.data.lights.new(name, "SUN")
        light.energy, light.angle = strength, SUN_ANGLE
        sun = bpy.data.objects.new(name, light)
        sun.rotation_euler = (math.radians(tilt), 0, math.radians(turn))
        scene.collection.objects.link(sun)


def _gives_light(world: bpy.types.World | None) -> bool:
    if world is None:
        return False
    nodes = list(used_nodes(world))
    if not nodes:
        return world.color.v > DIM_WORLD
    shaders = [node for node in nodes if node.type not in OUTPUTS]
    if [node.type for node in shaders] != ["BACKGROUND"]:
        return bool(shaders)  # someone built this sky, so it is theirs to judge
    colour, strength = (shaders[0].inputs[name].default_value for name in ("Color", "Strength"))
    return max(colour[:3]) * strength > DIM_WORLD
