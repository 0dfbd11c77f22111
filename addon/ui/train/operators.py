"""The Train step's operators, and the operators that stop any task or the backend."""

from typing import Any

import bpy

from ...activity import activity
from ...steps import training
from ..base_operators import BackendOperator, BaseOperator, InstantOperator


class Train(BackendOperator):
    """Train a field on the dataset, as a new run"""

    bl_idname, bl_label = "nerfsmith.train", "Train"
    required_setting, allowed_during_training = ("dataset", "Capture first, or choose a dataset"), False

    def perform(self, context: Any) -> None:
        training.train(context.scene)


class TrainFurther(BackendOperator):
    """Go on with the run under Results, for the length chosen here. It keeps its own method and dataset"""

    bl_idname, bl_label = "nerfsmith.train_further", "Train Further"
    allowed_during_training = False

    def perform(self, context: Any) -> None:
        training.train_further(context.scene)


class ShowCameras(BackendOperator):
    """Show where the dataset's cameras stand, replacing any that were shown before"""

    bl_idname, bl_label = "nerfsmith.show_cameras", "Show Cameras"
    required_setting = Train.required_setting

    def perform(self, context: Any) -> None:
        training.show_cameras(context.scene)


class Pause(BaseOperator):
    """Hold training, or let it go on. The pause does not count towards its time"""

    bl_idname, bl_label = "nerfsmith.pause", "Pause"

    @classmethod
    def disabled_reason(cls, context: bpy.types.Context) -> str:
        return "" if activity.training and not activity.training.stopping else "Nothing is training"

    def perform(self, context: Any) -> None:
        activity.training.pause(not activity.training.paused)


class Stop(BaseOperator):
    """End the task early. Training saves what it has learnt"""

    bl_idname, bl_label = "nerfsmith.stop", "Stop"

    step: bpy.props.StringProperty(description="Stop only this panel's task", options={"SKIP_SAVE", "HIDDEN"})

    @classmethod
    def disabled_reason(cls, context: bpy.types.Context) -> str:
        return "" if any(not task.stopping for task in activity.running) else "There is nothing to stop"

    def perform(self, context: Any) -> None:
        if matching := [task for task in activity.running if self.step in ("", task.step)]:
            activity.stop(matching[-1])


class EndBackend(InstantOperator):
    """End the backend at once, losing the training since the last checkpoint. The next task starts it again"""

    bl_idname, bl_label = "nerfsmith.end_backend", "End Backend"

    def perform(self, context: Any) -> None:
        if activity.backend:
            activity.backend.kill()


CLASSES = (Train, TrainFurther, ShowCameras, Pause, Stop, EndBackend)
