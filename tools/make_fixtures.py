"""Write the datasets, runs and .blend of this version, as fixtures that later versions must be able to open.

    python tools/make_fixtures.py FOLDER

FOLDER must be new. Its path is written into the files, so choose a plain one such as /project, and then move it into
tests/fixtures. Use the bpy module of the oldest supported Blender, so that every later one can open the .blend.
"""

import json
import os
import shutil
import sys
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from build_zip import build_zip
from clean_profile import EXTENSION, run_operator

import nerfsmith

TINY_METHOD = nerfsmith.Method(
    width=16,
    layers=3,
    position_octaves=3,
    rays=128,
    coarse_samples=16,
    fine_samples=8,
    crop_steps=0,
    rate=5e-3,
    final_rate=1e-3,
)
RUNS: dict[str, dict[str, Any]] = {
    "fast": {"steps": 150},
    "splats": {"steps": 150, "max_splats": 300},
    "nerf": {"steps": 400, "method": TINY_METHOD, "precision": "float32"},
    "paper": {"steps": 400, "method": TINY_METHOD},
}


def write_runs(folder: Path, scene: Path) -> None:
    options: dict[str, Any] = {"views": "30,1,2", "resolution": "20", "samples": 8, "passes": ("points",)}
    dataset = nerfsmith.capture(scene, folder / "dataset", layout="sphere", **options)
    for preset, settings in RUNS.items():
        nerfsmith.train(dataset, folder / preset, preset=preset, device="cpu", **settings)
        with TemporaryDirectory() as views:
            nerfsmith.render(folder / preset, views, split="val", device="cpu")
            shutil.copyfile(Path(views, "rgb", "0000.png"), folder / f"{preset}.png")


def write_warped_runs(folder: Path, scene: Path) -> None:
    """Write a `fast` run in each space that warps the scene, with its own dataset and one view's colour and depth."""
    for space, layout in (("unbounded", "hemisphere"), ("forward-facing", "forward")):
        space_folder = folder / space
        options: dict[str, Any] = {"views": "16,1,1", "resolution": "20", "samples": 8, "background": "opaque"}
        dataset = nerfsmith.capture(scene, space_folder / "dataset", layout=layout, **options)
        nerfsmith.train(dataset, space_folder / "fast", space=space, steps=150, device="cpu")
        with TemporaryDirectory() as views:
            nerfsmith.render(space_folder / "fast", views, split="val", passes=("depth",), device="cpu")
            shutil.copyfile(Path(views, "rgb", "0000.png"), space_folder / "fast.png")
            shutil.copyfile(Path(views, "depth", "0000.tiff"), space_folder / "fast.tiff")


def save_scene(bpy: Any, path: Path) -> Any:
    """Save a scene of a red cube under a sky of blurred colours, and return the cube."""
    cube, sky = bpy.data.objects["Cube"], bpy.context.scene.world.node_tree
    cube.location = (3, 0, 1)
    cube.active_material.node_tree.nodes["Principled BSDF"].inputs["Base Color"].default_value = (0.6, 0.05, 0.02, 1)
    sky.links.new(sky.nodes.new("ShaderNodeTexNoise").outputs["Color"], sky.nodes["Background"].inputs["Color"])
    bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True)
    return cube


def change_all_properties(settings: Any) -> dict[str, Any]:
    """Change each boolean, number and enum property, because a .blend does not store one that is left at its default.

    Returns the new values, and the number of each item of each enum.
    """
    stored = [prop for prop in settings.bl_rna.properties if prop.is_runtime and not prop.is_hidden]
    simple = [prop for prop in stored if prop.type in ("BOOLEAN", "INT", "FLOAT", "ENUM")]
    for prop in simple:
        value = getattr(settings, prop.identifier)
        if prop.type == "ENUM":
            other = [item.identifier for item in prop.enum_items if item.identifier != value][-1]
            setattr(settings, prop.identifier, {other} if prop.is_enum_flag else other)
        elif prop.is_array:
            setattr(settings, prop.identifier, [type(part)(part * 0.75) for part in value])
        else:
            setattr(settings, prop.identifier, not value if prop.type == "BOOLEAN" else value + 1)
    menus = {prop.identifier: prop.enum_items.items() for prop in simple if prop.type == "ENUM"}
    return {
        "values": {prop.identifier: getattr(settings, prop.identifier) for prop in simple},
        "menus": {name: {key: item.value for key, item in items} for name, items in menus.items()},
    }


def main(folder: Path, scratch: Path) -> None:
    os.environ["BLENDER_USER_RESOURCES"] = str(scratch)
    bpy = import_module("bpy")
    folder.mkdir()
    cube = save_scene(bpy, scratch / "cube.blend")
    write_runs(folder, scratch / "cube.blend")
    write_warped_runs(folder, scratch / "cube.blend")

    bpy.ops.extensions.package_install_files(filepath=str(build_zip(scratch)), repo="user_default")
    bpy.context.preferences.addons[EXTENSION].preferences.environment = sys.prefix
    settings = bpy.context.scene.nerfsmith
    settings.dataset, settings.run, settings.subject_object = str(folder / "dataset"), str(folder / "fast"), cube
    run_operator(bpy.ops.nerfsmith.add_field, "activity", "activity")
    field = bpy.data.objects["NeRF fast field"].data.nerfsmith_field
    stored = {"scene": change_all_properties(settings), "field": change_all_properties(field)}
    (folder / "project.json").write_text(json.dumps(stored, default=list, indent=1), "utf-8")
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "project.blend"), compress=True)
    bpy.ops.preferences.addon_disable(module=EXTENSION)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).absolute(), Path(temporary))
    sys.stdout.flush()
    os._exit(0)  # bpy can hang as it exits
