"""The Train step's buttons."""

from typing import Any

import bpy

from ...activity import activity
from ...steps import training
from ..action import Action, BackendAction


class Train(BackendAction):
    """Train a field on the dataset, as a new run"""

    bl_idname, bl_label = "nerfsmith.train", "Train"
    needs = ("dataset", "Capture first, or choose a dataset")

    def act(self, context: Any) -> None:
        training.train(context.scene)


class Stop(Action):
    """End the task early. Training saves what it has learnt"""

    bl_idname, bl_label = "nerfsmith.stop", "Stop"

    @classmethod
    def obstacle(cls, context: bpy.types.Context) -> str:
        return "" if activity.busy and not activity.task.stopping else "There is nothing to stop"

    def act(self, context: Any) -> None:
        activity.stop()


CLASSES = (
    Train,
    Stop,
)
