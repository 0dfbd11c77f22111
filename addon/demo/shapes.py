"""Simple parametric meshes. Each new object is linked into the active collection."""

import math
from collections.abc import Sequence

import bpy
import numpy as np

Point = tuple[float, float, float]
Profile = Sequence[tuple[float, float]]  # (radius, height), from the bottom outwards and up
ORIGIN: Point = (0, 0, 0)


def lathe(
    name: str,
    profile: Profile,
    material: bpy.types.Material,
    at: Point = ORIGIN,
    radius_scales: Sequence[float] = (1,) * 64,
) -> bpy.types.Object:
    """Make a surface of revolution by sweeping `profile` about z. `radius_scales` has one factor for each step."""
    steps = len(radius_scales)
    angles = np.linspace(0, math.tau, steps, endpoint=False)
    vertices = [
        (radius * scale * math.cos(angle), radius * scale * math.sin(angle), height)
        for radius, height in profile
        for angle, scale in zip(angles, radius_scales, strict=True)
    ]
    sides = [(step, (step + 1) % steps) for step in range(steps)]
    rows = range(0, len(vertices) - steps, steps)
    faces = [(row + a, row + b, row + steps + b, row + steps + a) for row in rows for a, b in sides]
    mesh = bpy.data.meshes.new(name)
    mesh.from_pydata(vertices, [], faces)
    mesh.shade_smooth()
    mesh.set_sharp_from_angle(angle=math.radians(35))
    mesh.materials.append(material)
    item = bpy.data.objects.new(name, mesh)
    item.location = at
    bpy.context.collection.objects.link(item)
    return item


def sphere(name: str, radius: float, material: bpy.types.Material, at: Point) -> bpy.types.Object:
    angles = np.linspace(0, math.pi, 25)
    return lathe(name, [(radius * math.sin(angle), -radius * math.cos(angle)) for angle in angles], material, at)


def torus(name: str, radius: float, thickness: float, material: bpy.types.Material, at: Point) -> bpy.types.Object:
    offsets = thickness / 2 * np.exp(1j * np.linspace(0, math.tau, 13))
    return lathe(name, [(radius + offset.real, offset.imag) for offset in offsets], material, at)


def rod(name: str, start: Point, end: Point, thickness: float, material: bpy.types.Material) -> bpy.types.Object:
    x, y, z = np.subtract(end, start)
    item = lathe(name, cylinder_profile(thickness / 2, math.dist(start, end)), material, start, (1,) * 12)
    item.rotation_euler = (0, math.atan2(math.hypot(x, y), z), math.atan2(y, x))
    return item


def gear(name: str, radius: float, material: bpy.types.Material, at: Point) -> bpy.types.Object:
    root = 1 - 0.05 / radius
    return lathe(name, cylinder_profile(radius, 0.04), material, at, (1, 1, root, root) * round(radius * 52))


def cylinder_profile(radius: float, height: float) -> Profile:
    return [(0, 0), (radius, 0), (radius, height), (0, height)]
