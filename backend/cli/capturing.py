"""The commands that run Blender."""

from pathlib import Path
from typing import Any

from ..api import capturing
from ..capture_settings import CaptureSettings
from ..settings import Preset


def demo(
    out: Path = Path("nerfsmith-demo"), preset: Preset = "fast", blender: Path | None = None, overwrite: bool = False
) -> None:
    """Run the whole loop on a built-in scene.

    Args:
        out: The folder for everything that the demo makes.
        preset: The method to train.
        blender: A Blender program to use instead of the bpy module.
        overwrite: Replace an earlier demo in the folder.
    """
    capturing.demo(out, preset=preset, blender=blender, overwrite=overwrite)


def capture(
    scene: Path, /, out: Path, settings: CaptureSettings, blender: Path | None = None, overwrite: bool = False
) -> None:
    """Render a scene to a Realistic Synthetic 360 dataset.

    Args:
        scene: A .blend, .glb, .gltf, .obj or .fbx file.
        out: The dataset folder to write.
        blender: A Blender program to use instead of the bpy module.
        overwrite: Replace an earlier capture in the folder.
    """
    print(f"Dataset saved in {capturing.capture(scene, out, blender=blender, overwrite=overwrite, **vars(settings))}")


COMMANDS: dict[str, Any] = {"demo": demo, "capture": capture}
