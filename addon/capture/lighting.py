"""Default lighting for an unlit scene. Sun lights and a uniform sky work for a subject of any size and position."""

import math

import bpy

from .contents import SceneContents
from .shading import OUTPUT_NODE_TYPES, used_nodes

MIN_WORLD_BRIGHTNESS = 0.1  # a dimmer world, such as the startup file's grey of 0.05, counts as unlit
SKY_BRIGHTNESS = 0.5
# Each sun has a strength, and a zenith angle and an azimuth in degrees.
SUNS = {"Key": (2.0, 40, 35), "Rim": (0.8, 62, 205)}
SUN_ANGLE = math.radians(70)  # a small sun causes fireflies on glass and glossy surfaces at low sample counts


def is_lit(scene: bpy.types.Scene, contents: SceneContents, imported: bool) -> bool:
    """Return whether the scene has lighting of its own.

    Emissive materials count in a .blend, whose author may have lit it with them. In an `imported` model they are
    treated as decoration.
    """
    has_emission = any(node.type == "EMISSION" for material in contents.materials for node in used_nodes(material))
    return bool(contents.lights) or (has_emission and not imported) or gives_light(scene.world)


def add_studio_lights(scene: bpy.types.Scene) -> list[bpy.types.Object]:
    """Replace the world with a uniform sky, and add suns. Return the suns."""
    scene.world = bpy.data.worlds.new("Studio")
    scene.world.use_nodes = True
    background = next(node for node in scene.world.node_tree.nodes if node.type == "BACKGROUND")
    background.inputs["Color"].default_value = (SKY_BRIGHTNESS, SKY_BRIGHTNESS, SKY_BRIGHTNESS, 1)
    suns = []
    for name, (strength, zenith_angle, azimuth) in SUNS.items():
        light = bpy.data.lights.new(name, "SUN")
        light.energy, light.angle = strength, SUN_ANGLE
        sun = bpy.data.objects.new(name, light)
        sun.rotation_euler = (math.radians(zenith_angle), 0, math.radians(azimuth))
        scene.collection.objects.link(sun)
        suns.append(sun)
    return suns


def gives_light(world: bpy.types.World | None) -> bool:
    if world is None:
        return False
    nodes = list(used_nodes(world))
    if not nodes:
        return world.color.v > MIN_WORLD_BRIGHTNESS
    shaders = [node for node in nodes if node.type not in OUTPUT_NODE_TYPES]
    if [node.type for node in shaders] != ["BACKGROUND"]:
        return bool(shaders)  # a custom world shader is assumed to give the light that its author wants
    colour, strength = (shaders[0].inputs[name].default_value for name in ("Color", "Strength"))
    return max(colour[:3]) * strength > MIN_WORLD_BRIGHTNESS
