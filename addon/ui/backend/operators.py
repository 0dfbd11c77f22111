"""The Backend panel's operators."""

from typing import Any

import bpy

from ...activity import activity
from ...setup.machine import format_size
from ...setup.status import (
    backend_status,
    backend_variables,
    download_sizes,
    needs_download,
    own_environment,
    preferences,
    wants_gpu,
)
from ...setup.task import setup
from ..base_operators import BaseOperator
from ..preferences import find_backend, missing_backend_advice, require_backend
from .drawing import offline_advice

BUSY_MESSAGE = "The backend is being set up or checked. Wait for it, or cancel it"


class InstallOperator(BaseOperator):
    """The base class of the operators that install the backend."""

    reinstall = False  # whether to replace an existing environment instead of updating it

    @classmethod
    def disabled_reason(cls, context: bpy.types.Context) -> str:
        status = backend_status()
        if setup.busy:
            return BUSY_MESSAGE
        if preferences().environment:
            return "An existing environment is chosen, which the add-on never changes. Clear that choice first"
        if status.state == "unsupported":
            return status.text
        if (cls.reinstall or needs_download()) and not bpy.app.online_access:
            return offline_advice()
        return super().disabled_reason(context) if status.state == "ready" else ""

    def perform(self, context: Any) -> None:
        if activity.backend and not activity.busy:  # Windows cannot move the files of a running program
            activity.backend.kill()
            activity.dismiss_backend()
        setup.install(own_environment(), wants_gpu(), self.reinstall, backend_variables())


class SetUp(InstallOperator):
    """Install the program that trains, with PyTorch, in the add-on's own folder. Blender's Python is not changed"""

    bl_idname, bl_label = "nerfsmith.set_up", "Set Up Backend"


class Repair(InstallOperator):
    """Remove the backend and set it up again. Datasets and runs are not touched"""

    bl_idname, bl_label = "nerfsmith.repair_backend", "Repair Backend"
    reinstall = True

    def invoke(self, context: Any, event: Any) -> set[Any]:
        message = f"This sets it up anew, and may download {format_size(download_sizes().download)}."
        return context.window_manager.invoke_confirm(self, event, message=message, confirm_text="Repair")


class Check(BaseOperator):
    """Look for faults in the backend, and try a short training on each device"""

    bl_idname, bl_label = "nerfsmith.check_backend", "Check Backend"

    @classmethod
    def disabled_reason(cls, context: bpy.types.Context) -> str:
        if setup.busy:
            return BUSY_MESSAGE
        return "" if find_backend() else missing_backend_advice()

    def perform(self, context: Any) -> None:
        setup.check(require_backend(), backend_variables())


class Cancel(BaseOperator):
    """End the set-up or the check. It can be started again"""

    bl_idname, bl_label = "nerfsmith.cancel_set_up", "Cancel"

    @classmethod
    def disabled_reason(cls, context: bpy.types.Context) -> str:
        return "" if setup.busy and not setup.task.stopping else "There is nothing to cancel"

    def perform(self, context: Any) -> None:
        setup.cancel()


CLASSES = (SetUp, Repair, Check, Cancel)
