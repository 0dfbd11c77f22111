"""What all the buttons share. Each calls one function, and says why when it cannot run."""

from typing import Any

import bpy

from ...datasets.errors import UserError
from ..activity import activity
from ..hints import for_the_panel
from .preferences import find_backend, missing_backend_advice
from .properties import settings_of


class Action(bpy.types.Operator):
    """Greyed out while it has an obstacle. A UserError is reported and cancels it."""

    @classmethod
    def obstacle(cls, context: bpy.types.Context) -> str:
        return "Another task is running. Wait for it, or stop it" if activity.busy else ""

    @classmethod
    def poll(cls, context: Any) -> bool:
        if obstacle := cls.obstacle(context):
            cls.poll_message_set(obstacle)
        return not obstacle

    def execute(self, context: Any) -> set[Any]:
        try:
            self.act(context)
        except UserError as error:
            self.report({"ERROR"}, for_the_panel(error.message))
            return {"CANCELLED"}
        return {"FINISHED"}

    def act(self, context: Any) -> None:
        raise NotImplementedError


class FreeAction(Action):
    """One that no running task stands in the way of."""

    @classmethod
    def obstacle(cls, context: bpy.types.Context) -> str:
        return ""


class BackendAction(Action):
    needs = ("run", "Train first, or choose a run")
    during_training = True  # the backend does it between two steps

    @classmethod
    def obstacle(cls, context: bpy.types.Context) -> str:
        if find_backend() is None:
            return missing_backend_advice()
        setting, advice = cls.needs
        if not getattr(settings_of(context.scene), setting):
            return advice
        training = activity.training
        if cls.during_training and training and training.is_live and activity.running == [training]:
            return ""
        return super().obstacle(context)
