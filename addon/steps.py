"""The panel's actions as functions. Each starts a task and returns at once, or raises UserError.

Every task writes to a new numbered place, so nothing that an earlier one made is ever replaced.
"""

import re
from pathlib import Path
from typing import Any

import bpy

from ..backend.capture import capture_task
from ..backend.messages import Export, Render, Train
from ..datasets.errors import UserError
from .activity import activity, scratch_folder
from .results import import_mesh, import_views
from .ui.preferences import require_backend
from .ui.properties import absolute, settings_of


def capture(scene: bpy.types.Scene) -> None:
    settings = settings_of(scene).for_capture()
    out, scratch = _unused(output_folder(scene), "dataset"), scratch_folder()
    copy = scratch / "scene.blend"
    try:
        bpy.ops.wm.save_as_mainfile(filepath=str(copy), copy=True, compress=False, relative_remap=True)
    except RuntimeError as error:
        raise UserError(f"Cannot save a copy of the scene to render from: {str(error).strip()}") from error

    def conclude(scene: bpy.types.Scene, _: dict[str, Any]) -> str:
        copy.unlink()
        settings_of(scene).dataset = str(out)
        return f"Captured {sum(settings.counts.values())} views in {out.name}."

    activity.run_in_blender("dataset", capture_task(copy, out, settings), scratch, scene, conclude)


def train(scene: bpy.types.Scene) -> None:
    chosen = settings_of(scene)
    out = _unused(output_folder(scene), "run", f"-{chosen.preset}")

    def conclude(scene: bpy.types.Scene, result: dict[str, Any]) -> str:
        settings_of(scene).run = str(out)
        ending = "Trained" if result["finished"] else "Stopped and saved"
        score = "" if result["psnr"] is None else f" Training PSNR {result['psnr']:.1f} dB."
        return f"{ending} {out.name}: {result['steps']} steps in {result['seconds']:.0f} s.{score}"

    request = Train(absolute(chosen.dataset), out, chosen.for_training())
    activity.run_in_backend("train", request, require_backend(), scene, conclude)


def add_views(scene: bpy.types.Scene) -> None:
    chosen = settings_of(scene)
    run = absolute(chosen.run)
    out = _unused(run, "views")

    def conclude(scene: bpy.types.Scene, result: dict[str, Any]) -> str:
        cameras = import_views(scene, out, result["preset"])
        return f"Added {len(cameras)} cameras to {cameras[0].users_collection[0].name}."

    activity.run_in_backend("results", Render(run, out, chosen.for_views()), require_backend(), scene, conclude)


def add_mesh(scene: bpy.types.Scene) -> None:
    chosen = settings_of(scene)
    run = absolute(chosen.run)
    out = _unused(run, "mesh", ".ply")

    def conclude(scene: bpy.types.Scene, result: dict[str, Any]) -> str:
        mesh = import_mesh(scene, out, result["preset"])
        return f"Added {mesh.name}, with {result['faces']:,} faces."

    activity.run_in_backend("results", Export(run, out, chosen.for_mesh()), require_backend(), scene, conclude)


def output_folder(scene: bpy.types.Scene) -> Path:
    if folder := settings_of(scene).folder:
        return absolute(folder)
    if bpy.data.filepath:
        blend = Path(bpy.data.filepath)
        return blend.with_name(f"{blend.stem}-nerfsmith")
    # Not the extension's user folder, which Blender refuses to one installed as "nerfsmith-main".
    return Path(bpy.utils.user_resource("DATAFILES", path="nerfsmith"))


def _unused(folder: Path, stem: str, ending: str = "") -> Path:
    matches = (re.match(rf"{stem}-(\d+)", path.name) for path in folder.glob(f"{stem}-*"))
    return folder / f"{stem}-{max((int(match[1]) for match in matches if match), default=0) + 1:03}{ending}"
