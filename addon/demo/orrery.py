"""The demo's subject: a brass orrery on a walnut base.

It tests a field on texture (grain and bands), gloss (metal and enamel) and thin structures (rods).
"""

import math

import bpy

from .materials import gradient_sky, noise_material, plain_material
from .shapes import Point, gear, lathe, rod, sphere, torus

DIAL_HEIGHT, SUN_HEIGHT = 0.26, 1.18


def build_orrery(scene: bpy.types.Scene) -> None:
    brass = plain_material("Brass", (0.92, 0.62, 0.24), roughness=0.3, metallic=1)
    _add_base(brass)
    _add_clockwork(brass)
    _add_planets(brass)
    _add_lighting(scene)


def _cylindrical(radius: float, degrees: float, height: float) -> Point:
    return radius * math.cos(math.radians(degrees)), radius * math.sin(math.radians(degrees)), height


def _add_base(brass: bpy.types.Material) -> None:
    walnut = noise_material("Walnut", {0.35: (0.07, 0.022, 0.008), 0.65: (0.32, 0.12, 0.04)}, (1.5, 14, 14), 0.35)
    lapis = noise_material("Lapis", {0.4: (0.005, 0.02, 0.12), 0.7: (0.02, 0.13, 0.42)}, (5, 5, 5), 0.2)
    ivory = plain_material("Ivory", (0.85, 0.8, 0.66), roughness=0.4)
    moulding = [(0.98, 0), (1.02, 0.03), (1.02, 0.08), (0.98, 0.11), (0.93, 0.13), (0.91, 0.17), (0.92, 0.21)]
    lathe("Base", [(0, 0), *moulding, (0.9, 0.25), (0, 0.25)], walnut)
    lathe("Dial", [(0.8, 0.25), (0.8, DIAL_HEIGHT), (0, DIAL_HEIGHT)], lapis)
    for radius in (0.81, 0.6):
        torus("Bezel", radius, 0.03, brass, (0, 0, DIAL_HEIGHT))
    for degrees in range(0, 360, 10):
        inner = 0.72 if degrees % 30 else 0.64
        rod("Tick", _cylindrical(inner, degrees, DIAL_HEIGHT), _cylindrical(0.78, degrees, DIAL_HEIGHT), 0.022, ivory)
    for degrees in range(45, 360, 90):
        sphere("Foot", 0.09, brass, _cylindrical(0.8, degrees, -0.05))


def _add_clockwork(brass: bpy.types.Material) -> None:
    copper = plain_material("Copper", (0.9, 0.38, 0.22), roughness=0.35, metallic=1)
    column = [(0.14, DIAL_HEIGHT), (0.12, 0.38), (0.06, 0.43), (0.06, 0.76), (0.09, 0.8), (0.035, 0.86), (0.03, 1)]
    lathe("Column", column, brass)
    gear("Great wheel", 0.3, brass, (0, 0, 0.3))
    for radius, degrees in ((0.17, 290), (0.14, 60), (0.12, 170)):
        axle = _cylindrical(0.26 + radius, degrees, 0.3)
        gear("Pinion", radius, copper, axle)
        sphere("Axle", 0.05, brass, axle)
    for tilt in (24, -24):
        torus("Armilla", 0.36, 0.022, brass, (0, 0, SUN_HEIGHT)).rotation_euler = (math.radians(tilt), 0.3, 0)


def _add_planets(brass: bpy.types.Material) -> None:
    sun = noise_material("Sun", {0.35: (0.95, 0.2, 0.01), 0.65: (1, 0.62, 0.06)}, (9, 9, 9), 0.25)
    sphere("Sun", 0.26, sun, (0, 0, SUN_HEIGHT))
    seas = {0.4: (0.01, 0.08, 0.45), 0.51: (0.03, 0.3, 0.65), 0.53: (0.08, 0.36, 0.06), 0.68: (0.62, 0.52, 0.22)}
    storms = {0.35: (0.42, 0.12, 0.04), 0.5: (0.88, 0.74, 0.55), 0.62: (0.62, 0.28, 0.1)}
    haze = {0.38: (0.62, 0.42, 0.16), 0.6: (0.92, 0.82, 0.56)}
    planets = [  # name, colour ramp, noise frequencies, radius, orbit radius, orbit angle in degrees, height
        ("Mars", {0.4: (0.3, 0.03, 0.015), 0.6: (0.75, 0.16, 0.05)}, (14, 14, 14), 0.11, 0.56, 265, 0.9),
        ("Earth", seas, (9, 9, 9), 0.17, 0.76, 325, 1.12),
        ("Jupiter", storms, (2.5, 2.5, 19), 0.22, 0.84, 200, 1.02),
        ("Saturn", haze, (1, 1, 22), 0.16, 0.8, 50, 1.1),
        ("Neptune", {0.35: (0.02, 0.25, 0.42), 0.65: (0.2, 0.7, 0.72)}, (3, 3, 14), 0.13, 0.82, 125, 1.36),
    ]
    centres = {}
    for number, (name, ramp, frequencies, radius, orbit, degrees, height) in enumerate(planets):
        level = 0.72 - 0.06 * number
        elbow, centres[name] = _cylindrical(orbit, degrees, level), _cylindrical(orbit, degrees, height)
        torus("Collar", 0.065, 0.05, brass, (0, 0, level))
        rod("Arm", (0, 0, level), elbow, 0.032, brass)
        sphere("Elbow", 0.036, brass, elbow)
        rod("Stem", elbow, centres[name], 0.024, brass)
        sphere(name, radius, noise_material(name, ramp, frequencies, 0.22), centres[name])
    rings = [(0.21, 0), (0.32, 0), (0.32, 0.014), (0.21, 0.014), (0.21, 0)]
    ring_material = plain_material("Rings", (0.8, 0.62, 0.36), 0.4)
    lathe("Rings", rings, ring_material, centres["Saturn"]).rotation_euler = (0.4, 0.2, 0)
    moon = _cylindrical(0.98, 337, 1.26)
    rod("Moon's arm", centres["Earth"], moon, 0.016, brass)
    sphere("Moon", 0.05, plain_material("Pearl", (0.8, 0.8, 0.78), 0.3), moon)


def _add_lighting(scene: bpy.types.Scene) -> None:
    scene.world = gradient_sky({0.0: (0.3, 0.27, 0.24), 0.25: (0.8, 0.8, 0.8), 1.0: (0.5, 0.55, 0.65)})
    light = bpy.data.lights.new("Key", "SUN")
    light.energy, light.angle, light.color = 2.2, math.radians(10), (1, 0.95, 0.88)
    key = bpy.data.objects.new("Key", light)
    key.location, key.rotation_euler = (1.5, -2, 3), (math.radians(42), 0, math.radians(35))
    scene.collection.objects.link(key)
    # Few bounces and no caustics leave little noise at a handful of samples.
    cycles = scene.cycles
    cycles.max_bounces, cycles.diffuse_bounces, cycles.sample_clamp_indirect = 3, 1, 1.5
    cycles.caustics_reflective = cycles.caustics_refractive = cycles.use_light_tree = False
