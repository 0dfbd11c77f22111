"""The Train step's buttons, and those that every task has."""

from typing import Any

import bpy

from ...activity import activity
from ...steps import training
from ..action import Action, BackendAction, FreeAction


class Train(BackendAction):
    """Train a field on the dataset, as a new run"""

    bl_idname, bl_label = "nerfsmith.train", "Train"
    needs, during_training = ("dataset", "Capture first, or choose a dataset"), False

    def act(self, context: Any) -> None:
        training.train(context.scene)


class TrainFurther(BackendAction):
    """Go on with the run under Results, for the length chosen here. It keeps its own method and dataset"""

    bl_idname, bl_label = "nerfsmith.train_further", "Train Further"
    during_training = False

    def act(self, context: Any) -> None:
        training.train_further(context.scene)


class ShowCameras(BackendAction):
    """Show where the dataset's cameras stand, replacing any that were shown before"""

    bl_idname, bl_label = "nerfsmith.show_cameras", "Show Cameras"
    needs = Train.needs

    def act(self, context: Any) -> None:
        training.show_cameras(context.scene)


class Pause(Action):
    """Hold training, or let it go on. The pause does not count towards its time"""

    bl_idname, bl_label = "nerfsmith.pause", "Pause"

    @classmethod
    def obstacle(cls, context: bpy.types.Context) -> str:
        return "" if activity.training and not activity.training.stopping else "Nothing is training"

    def act(self, context: Any) -> None:
        activity.training.pause(not activity.training.paused)


class Stop(Action):
    """End the task early. Training saves what it has learnt"""

    bl_idname, bl_label = "nerfsmith.stop", "Stop"

    step: bpy.props.StringProperty(description="Stop only this panel's task", options={"SKIP_SAVE", "HIDDEN"})

    @classmethod
    def obstacle(cls, context: bpy.types.Context) -> str:
        return "" if any(not task.stopping for task in activity.running) else "There is nothing to stop"

    def act(self, context: Any) -> None:
        for task in [task for task in activity.running if self.step in ("", task.step)][-1:]:
            activity.stop(task)


class EndBackend(FreeAction):
    """End the backend at once, losing the training since the last checkpoint. The next task starts it again"""

    bl_idname, bl_label = "nerfsmith.end_backend", "End Backend"

    def act(self, context: Any) -> None:
        if activity.backend:
            activity.backend.kill()


CLASSES = (Train, TrainFurther, ShowCameras, Pause, Stop, EndBackend)
