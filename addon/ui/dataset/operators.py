"""The Dataset step's buttons."""

from typing import Any

from ...steps import dataset
from ..action import Action


class Capture(Action):
    """Render the subject from all around, in a background Blender. This scene is not changed"""

    bl_idname, bl_label = "nerfsmith.capture", "Capture"

    def act(self, context: Any) -> None:
        dataset.capture(context.scene)


CLASSES = (Capture,)
