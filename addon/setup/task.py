"""The running set-up or check. It has its own timer, so that the user can capture during the download."""

import json
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import bpy

from ...backend.protocol.worker import TASK_ID, Worker
from ..tasks import POLL_SECONDS, TaskStatus, scratch_folder

SCRIPT = Path(__file__).with_name("worker_script.py")


@dataclass(eq=False)
class SetupTask(TaskStatus):
    worker: Worker
    installs: bool  # False for a check
    findings: list[dict[str, str]] = field(default_factory=list)  # from `nerfsmith doctor`

    def _finish(self, result: dict[str, Any]) -> None:
        self.findings = result["findings"]


class Setup:
    """The owner of the one set-up or check that may run at a time."""

    def __init__(self) -> None:
        self.task: SetupTask | None = None  # the running task, or else the last one, whose outcome is still shown

    @property
    def busy(self) -> bool:
        return self.task is not None and self.task.running

    def install(self, environment: Path, gpu: bool, afresh: bool, variables: Mapping[str, str]) -> None:
        self._start({"environment": environment, "gpu": gpu, "afresh": afresh}, variables, installs=True)

    def check(self, program: Path, variables: Mapping[str, str]) -> None:
        self._start({"program": program}, variables, installs=False)

    def cancel(self) -> None:
        """Ask the worker to stop. The task keeps running until the worker has killed pip and cleaned up."""
        self.task.stopping = True
        self.task.worker.request_exit()

    def close(self) -> None:
        if self.busy:
            self.cancel()
        self.task = None
        if bpy.app.timers.is_registered(poll):
            bpy.app.timers.unregister(poll)

    def _start(self, task: dict[str, Any], variables: Mapping[str, str], installs: bool) -> None:
        worker = Worker([sys.executable, "-I", "-S", "-B", "-X", "utf8", SCRIPT], scratch_folder(), variables)
        worker.send(json.dumps(task | {"blender": bpy.app.binary_path}, default=str) + "\n")
        self.task = SetupTask(worker, installs)
        if not bpy.app.timers.is_registered(poll):
            # A persistent timer keeps running when the user opens another file.
            bpy.app.timers.register(poll, first_interval=POLL_SECONDS, persistent=True)


setup = Setup()


def poll() -> float | None:
    """Take the worker's new events. As a bpy timer, return the seconds to the next call, or None when done."""
    if setup.busy:
        for event in setup.task.worker.poll(TASK_ID):
            setup.task.handle_event(event)
        _redraw()
    if setup.busy:
        return POLL_SECONDS
    setup.task.worker.request_exit()
    return None


def _redraw() -> None:
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if (area.type, region.type) in (("VIEW_3D", "UI"), ("PREFERENCES", "WINDOW")):
                    region.tag_redraw()
