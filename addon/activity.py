"""The add-on's running tasks, and the timer that polls their workers.

One task runs at a time, except that one more may run alongside training.
"""

from pathlib import Path
from typing import Any

import bpy

from ..backend.jobs.capture import start_blender
from ..backend.protocol.client import Client
from ..backend.protocol.requests import Request, Stop, encode_request
from ..backend.protocol.worker import TASK_ID
from .setup.status import backend_variables
from .tasks import POLL_SECONDS, NextStep, ResultHandler, StepName, Task, scratch_folder
from .training_task import TrainingTask


class Activity:
    """The current tasks and the backend process. The module's `activity` is the only instance."""

    def __init__(self) -> None:
        self.tasks: list[Task] = []  # the running tasks, and any that ended after the latest one started
        self.backend: Client | None = None  # outlives tasks, because torch and the kernels are slow to load

    @property
    def task(self) -> Task | None:
        """The most recently started task."""
        return self.tasks[-1] if self.tasks else None

    @property
    def running(self) -> list[Task]:
        return [task for task in self.tasks if task.running]

    @property
    def busy(self) -> bool:
        return bool(self.running)

    @property
    def training(self) -> TrainingTask | None:
        return next((task for task in self.running if isinstance(task, TrainingTask)), None)

    def tasks_of_step(self, step: StepName) -> list[Task]:
        return [task for task in self.tasks if task.step == step]

    def ensure_backend(self, program: Path) -> Client:
        """Return the running backend, or start `program` if there is no usable one.

        A backend of another program is replaced too, but only while no task is running.
        """
        backend = self.backend
        if backend is None or not backend.usable or (backend.program != program and not self.busy):
            self.dismiss_backend()
            backend = self.backend = Client(program, scratch_folder(), backend_variables())
        return backend

    def run_in_blender(
        self,
        step: StepName,
        task: dict[str, Any],
        folder: Path,
        scene: bpy.types.Scene,
        on_result: ResultHandler,
        next_step: NextStep = None,
    ) -> None:
        """Start a task in a background Blender. `folder` receives the worker's events and log."""
        blender = Path(bpy.app.binary_path) if bpy.app.binary_path else None  # the bpy module has no binary
        worker = start_blender(task, blender, folder)
        self.add_task(Task(step, worker, TASK_ID, scene.session_uid, on_result, next_step))

    def run_in_backend(
        self,
        step: StepName,
        request: Request,
        program: Path,
        scene: bpy.types.Scene,
        on_result: ResultHandler,
        next_step: NextStep = None,
    ) -> None:
        """Send a request to the backend, and track it as a task."""
        backend = self.ensure_backend(program)
        self.add_task(Task(step, backend, backend.send_request(request), scene.session_uid, on_result, next_step))

    def add_task(self, task: Task) -> None:
        """Start polling a task, and forget the tasks that have ended."""
        self.tasks = [*self.running, task]
        if not bpy.app.timers.is_registered(poll):
            bpy.app.timers.register(poll, first_interval=POLL_SECONDS)

    def stop(self, task: Task) -> None:
        """Ask a task to stop. It counts as running until its worker has saved and answered."""
        task.stopping = True
        task.worker.send(encode_request(task.request_id, Stop(task.request_id)))

    def dismiss_backend(self) -> None:
        if self.backend is not None:
            self.backend.request_exit()
        self.backend = None

    def close(self) -> None:
        """Dismiss every worker and stop the timer. Each worker saves what it can and exits."""
        for task in self.tasks:
            task.worker.request_exit()
        self.tasks = []
        self.dismiss_backend()
        if bpy.app.timers.is_registered(poll):
            bpy.app.timers.unregister(poll)


activity = Activity()


def poll() -> float | None:
    """Pass new worker events to their tasks.

    This is a timer callback. It returns the seconds until its next call, or None when no task is running.
    """
    # Events wait during a drag, because a result could replace the object that is being moved.
    for task in [] if _user_is_dragging() else activity.running:
        events = task.worker.poll(task.request_id)
        for event in events:
            task.handle_event(event)
        if events or (activity.backend and activity.backend.seems_stuck):
            redraw("UI")
    return POLL_SECONDS if activity.busy else None


def viewport_regions(region_type: str) -> list[bpy.types.Region]:
    """Return the regions of one type in all 3D viewports. "UI" is the sidebar and "WINDOW" is the main region."""
    areas = (area for window in bpy.context.window_manager.windows for area in window.screen.areas)
    return [region for area in areas if area.type == "VIEW_3D" for region in area.regions if region.type == region_type]


def redraw(region_type: str) -> None:
    for region in viewport_regions(region_type):
        region.tag_redraw()


def _user_is_dragging() -> bool:
    """Return whether a modal transform, such as a move or a rotation, is in progress."""
    operators = (operator for window in bpy.context.window_manager.windows for operator in window.modal_operators)
    return any(operator.bl_idname.startswith("TRANSFORM_OT") for operator in operators)
