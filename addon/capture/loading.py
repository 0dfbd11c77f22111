"""Opening or importing the file to capture, and setting its frame."""

from pathlib import Path
from typing import Any, cast

import bpy

from ...datasets.errors import UserError

USD_SUFFIXES = (".usd", ".usda", ".usdc", ".usdz")
IMPORTERS: dict[str, Any] = {
    ".glb": bpy.ops.import_scene.gltf,
    ".gltf": bpy.ops.import_scene.gltf,
    ".obj": bpy.ops.wm.obj_import,
    ".fbx": bpy.ops.import_scene.fbx,
    ".ply": bpy.ops.wm.ply_import,
    ".stl": bpy.ops.wm.stl_import,
    **dict.fromkeys(USD_SUFFIXES, bpy.ops.wm.usd_import),
}
GLASS_BOUNCES = 32  # Blender's default of 12 leaves black patches in hollow glass objects


def is_model(path: Path) -> bool:
    return path.suffix.lower() in IMPORTERS


def require_scene_file(path: Path) -> None:
    if not path.is_file():
        raise UserError(f"{path} is not a file.", "Check the path.")
    if path.suffix.lower() != ".blend" and not is_model(path):
        raise UserError(f"{path} cannot be captured.", f"Choose one of these kinds: .blend, {', '.join(IMPORTERS)}.")


def load_scene(path: Path, run_scripts: bool = False) -> bpy.types.Scene:
    require_scene_file(path)
    try:
        if is_model(path):
            scene = start_empty_scene()
            scene.cycles.max_bounces = scene.cycles.transmission_bounces = scene.cycles.glossy_bounces = GLASS_BOUNCES
            scene.display.shading.color_type = "TEXTURE"
            import_model(path)
        else:
            bpy.ops.wm.open_mainfile(filepath=str(path), use_scripts=run_scripts)
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0].removeprefix("Error: ").rstrip(".")
        raise UserError(f"Blender cannot read {path}: {cause}.", "Save or export it again.") from error
    return cast(bpy.types.Scene, bpy.context.scene)


def import_model(path: Path) -> None:
    suffix = path.suffix.lower()
    if suffix in USD_SUFFIXES and not bpy.app.build_options.usd:
        raise UserError(f"This build of Blender cannot read USD files such as {path}.", "Use one from blender.org.")
    IMPORTERS[suffix](filepath=str(path))
    meshes = bpy.data.meshes
    if suffix in (".obj", ".ply", ".stl") and not any(mesh.polygons for mesh in meshes):
        if any(mesh.vertices for mesh in meshes):
            raise UserError(f"{path} has points but no faces, so nothing would render.", "Export it as a mesh.")
        raise UserError(f"Blender finds no mesh in {path}.", "Save or export it again.")


def start_empty_scene() -> bpy.types.Scene:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = cast(bpy.types.Scene, bpy.context.scene)
    scene.view_settings.view_transform = "Standard"  # AgX would desaturate the textures' colours
    return scene


def go_to_frame(scene: bpy.types.Scene, frame: int | None) -> None:
    """Go to `frame`, or stay at the current frame if it is None.

    Unbaked simulations are played from the first frame, because a .blend does not store all of their state.
    """
    target = scene.frame_current if frame is None else frame
    rigid_bodies = scene.rigidbody_world
    modifiers = (modifier for item in scene.objects for modifier in item.modifiers)
    unbaked_bodies = rigid_bodies and not rigid_bodies.point_cache.is_baked
    if unbaked_bodies or any(_needs_playback(each, frame is not None) for each in modifiers):
        for earlier in range(scene.frame_start, target):
            scene.frame_set(earlier)
    if scene.frame_current != target:
        scene.frame_set(target)
    if unbaked_bodies:  # later edits to the scene would reset an unbaked cache
        with bpy.context.temp_override(point_cache=rigid_bodies.point_cache):
            bpy.ops.ptcache.bake_from_cache()


def _needs_playback(modifier: Any, frame_given: bool) -> bool:
    """Return whether the modifier holds a simulation that must be played from the first frame.

    An unbaked point cache is saved up to the current frame, so it needs playback only if a frame is given. Simulation
    zones always need it, because geometry nodes do not report whether they are baked.
    """
    if modifier.type == "NODES":
        return any(bake.node and bake.node.type == "SIMULATION_OUTPUT" for bake in modifier.bakes)
    cache = getattr(getattr(modifier, "particle_system", modifier), "point_cache", None)
    return frame_given and cache is not None and not cache.is_baked
