"""Store what this version writes, for later versions to open: datasets, runs and a .blend.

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
from clean_profile import EXTENSION, press

import nerfsmith

TINY = nerfsmith.Method(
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
    "nerf": {"steps": 400, "method": TINY, "precision": "float32"},
    "paper": {"steps": 400, "method": TINY},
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
    """A `fast` run in each space that warps the scene, with its own dataset and a view's colour and depth."""
    for space, layout in (("unbounded", "hemisphere"), ("forward-facing", "forward")):
        place = folder / space
        options: dict[str, Any] = {"views": "16,1,1", "resolution": "20", "samples": 8, "background": "opaque"}
        dataset = nerfsmith.capture(scene, place / "dataset", layout=layout, **options)
        nerfsmith.train(dataset, place / "fast", space=space, steps=150, device="cpu")
        with TemporaryDirectory() as views:
            nerfsmith.render(place / "fast", views, split="val", passes=("depth",), device="cpu")
            shutil.copyfile(Path(views, "rgb", "0000.png"), place / "fast.png")
            shutil.copyfile(Path(views, "depth", "0000.tiff"), place / "fast.tiff")


def save_scene(bpy: Any, path: Path) -> Any:
    """A red cube, which is returned, under a sky of blurred colours."""
    cube, sky = bpy.data.objects["Cube"], bpy.context.scene.world.node_tree
    cube.location = (3, 0, 1)
    cube.active_material.node_tree.nodes["Principled BSDF"].inputs["Base Color"].default_value = (0.6, 0.05, 0.02, 1)
    sky.links.new(sky.nodes.new("ShaderNodeTexNoise").outputs["Color"], sky.nodes["Background"].inputs["Color"])
    bpy.ops.wm.save_as_mainfile(filepath=str(path), copy=True)
    return cube


def change_everything(settings: Any) -> dict[str, Any]:
    """Move each plain setting off its default, which a file would not store. Returns the values and the menus."""
    stored = [each for each in settings.bl_rna.properties if each.is_runtime and not each.is_hidden]
    plain = [each for each in stored if each.type in ("BOOLEAN", "INT", "FLOAT", "ENUM")]
    for each in plain:
        now = getattr(settings, each.identifier)
        if each.type == "ENUM":
            other = [item.identifier for item in each.enum_items if item.identifier != now][-1]
            setattr(settings, each.identifier, {other} if each.is_enum_flag else other)
        elif each.is_array:
            setattr(settings, each.identifier, [type(part)(part * 0.75) for part in now])
        else:
            setattr(settings, each.identifier, not now if each.type == "BOOLEAN" else now + 1)
    menus = {each.identifier: each.enum_items.items() for each in plain if each.type == "ENUM"}
    return {
        "values": {each.identifier: getattr(settings, each.identifier) for each in plain},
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
    press(bpy.ops.nerfsmith.add_field, "activity", "activity")
    field = bpy.data.objects["NeRF fast field"].data.nerfsmith_field
    stored = {"scene": change_everything(settings), "field": change_everything(field)}
    (folder / "project.json").write_text(json.dumps(stored, default=list, indent=1), "utf-8")
    bpy.ops.wm.save_as_mainfile(filepath=str(folder / "project.blend"), compress=True)
    bpy.ops.preferences.addon_disable(module=EXTENSION)


if __name__ == "__main__":
    with TemporaryDirectory() as temporary:
        main(Path(sys.argv[1]).absolute(), Path(temporary))
    sys.stdout.flush()
    os._exit(0)  # bpy can hang as it exits
