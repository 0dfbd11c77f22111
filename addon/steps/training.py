"""Training on the chosen dataset."""

from typing import Any

import bpy

from ...backend.messages import Train
from ..activity import activity
from ..ui.preferences import require_backend
from ..ui.properties import absolute, settings_of
from .places import output_folder, unused_path


def train(scene: bpy.types.Scene) -> None:
    chosen = settings_of(scene)
    out = unused_path(output_folder(scene), "run", f"-{chosen.preset}")

    def conclude(scene: bpy.types.Scene, result: dict[str, Any]) -> str:
        settings_of(scene).run = str(out)
        ending = "Trained" if result["finished"] else "Stopped and saved"
        score = "" if result["psnr"] is None else f" Training PSNR {result['psnr']:.1f} dB."
        return f"{ending} {out.name}: {result['steps']} steps in {result['seconds']:.0f} s.{score}"

    request = Train(absolute(chosen.dataset), out, chosen.for_training())
    activity.run_in_backend("train", request, require_backend(), scene, conclude)
