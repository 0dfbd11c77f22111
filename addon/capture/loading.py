"""Opening the file to capture."""

from pathlib import Path
from typing import cast

import bpy

from ...datasets.errors import UserError

IMPORTERS = {
    ".glb": bpy.ops.import_scene.gltf,
    ".gltf": bpy.ops.import_scene.gltf,
    ".obj": bpy.ops.wm.obj_import,
    ".fbx": bpy.ops.import_scene.fbx,
}


def load_scene(path: Path) -> bpy.types.Scene:
    suffix = path.suffix.lower()
    if not path.is_file():
        raise UserError(f"{path} is not a file. Check the path.")
    if suffix != ".blend" and suffix not in IMPORTERS:
        raise UserError(f"{path} cannot be captured. Choose one of these kinds: .blend, {', '.join(IMPORTERS)}.")
    try:
        if suffix == ".blend":
            bpy.ops.wm.open_mainfile(filepath=str(path), use_scripts=False)
        else:
            start_empty_scene()
            IMPORTERS[suffix](filepath=str(path))
    except RuntimeError as error:
        cause = str(error).strip().splitlines()[0].removeprefix("Error: ").rstrip(".")
        raise UserError(f"Blender cannot read {path}: {cause}. Save or export it again.") from error
    return cast(bpy.types.Scene, bpy.context.scene)


def start_empty_scene() -> bpy.types.Scene:
    bpy.ops.wm.read_factory_settings(use_empty=True)
    scene = cast(bpy.types.Scene, bpy.context.scene)
    scene.view_settings.view_transform = "Standard"  # keeps textures' colours, which AgX would mute
    return scene


def missing_textures() -> list[str]:
    return [
        image.filepath
        for image in bpy.data.images
        if image.users > image.use_fake_user
        and image.source == "FILE"
        and image.packed_file is None
        and not Path(bpy.path.abspath(image.filepath, library=image.library)).is_file()
    ]
