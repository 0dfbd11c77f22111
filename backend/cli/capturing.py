"""The commands that run Blender."""

from pathlib import Path
from typing import Any

from ..api import capturing
from ..config.capture import CaptureSettings
from ..config.train import Preset


def demo(
    out: Path = Path("nerfsmith-demo"), preset: Preset = "splats", blender: Path | None = None, overwrite: bool = False
) -> None:
    """Capture and train on a built-in scene, and make a web page of it.

    Args:
        out: The folder for everything that the demo makes.
        preset: The method to train.
        blender: A Blender program to use instead of the bpy module.
        overwrite: Replace an earlier demo in the folder.
    """
    capturing.demo(out, preset=preset, blender=blender, overwrite=overwrite)


def capture(
    scenes: tuple[Path, ...],
    /,
    out: Path,
    settings: CaptureSettings,
    shard: str | None = None,
    blender: Path | None = None,
    overwrite: bool = False,
) -> None:
    """Render scenes to Realistic Synthetic 360 datasets. Repeat the command to resume.

    Args:
        scenes: One or more .blend, glTF, OBJ, FBX, PLY, STL or USD files.
        out: The dataset folder to write. With several scenes, each gets a folder in it.
        shard: I/N renders every Nth view, so that N machines can fill one folder.
        blender: A Blender program to use instead of the bpy module.
        overwrite: Replace an earlier capture in the folder.
    """
    scene = scenes[0] if len(scenes) == 1 else scenes
    capturing.capture(scene, out, settings, blender=blender, overwrite=overwrite, shard=shard)
    print(f"{'Shard' if shard else 'Dataset' if len(scenes) == 1 else 'Datasets'} saved in {out}")


COMMANDS: dict[str, Any] = {"demo": demo, "capture": capture}
