"""Base classes for the add-on's operators. Each operator calls one function, and says why when it cannot run."""

from typing import Any

import bpy

from ...datasets.errors import UserError
from ..activity import activity
from ..hints import for_the_panel
from .preferences import find_backend, missing_backend_advice
from .properties import settings_of


class BaseOperator(bpy.types.Operator):
    """An operator that is greyed out with a reason, and reports a UserError instead of raising it."""

    @classmethod
    def disabled_reason(cls, context: bpy.types.Context) -> str:
        """Return why the operator cannot run, for its tooltip, or "" if it can. By default, any task blocks it."""
        return "Another task is running. Wait for it, or stop it" if activity.busy else ""

    @classmethod
    def poll(cls, context: Any) -> bool:
        if reason := cls.disabled_reason(context):
            cls.poll_message_set(reason)
        return not reason

    def execute(self, context: Any) -> set[Any]:
        try:
            self.perform(context)
        except UserError as error:
            self.report({"ERROR"}, for_the_panel(error.message))
            return {"CANCELLED"}
        return {"FINISHED"}

    def perform(self, context: Any) -> None:
        """Do the operator's work, or raise UserError."""
        raise NotImplementedError


class InstantOperator(BaseOperator):
    """An operator that starts no task, so it stays available while tasks run."""

    @classmethod
    def disabled_reason(cls, context: bpy.types.Context) -> str:
        return ""


class BackendOperator(BaseOperator):
    """An operator that sends a request to the backend."""

    # A scene setting that must not be empty, and the reason to show when it is.
    required_setting = ("run", "Train first, or choose a run")
    allowed_during_training = True  # the backend handles the request between two training steps

    @classmethod
    def disabled_reason(cls, context: bpy.types.Context) -> str:
        if find_backend() is None:
            return missing_backend_advice()
        setting, advice = cls.required_setting
        if not getattr(settings_of(context.scene), setting):
            return advice
        training = activity.training
        if cls.allowed_during_training and training and training.is_live and activity.running == [training]:
            return ""
        return super().disabled_reason(context)
