"""What the add-on is doing now: one task, or training and one more. `poll` follows their workers from a timer."""

from pathlib import Path
from typing import Any

import bpy

from ..backend.jobs.capture import start_blender
from ..backend.protocol.client import Client
from ..backend.protocol.requests import Request, Stop, encode_request
from ..backend.protocol.worker import TASK_ID
from .setup.status import backend_variables
from .tasks import POLL_SECONDS, Conclusion, Step, Task, Then, scratch_folder
from .training_task import TrainingTask


class Activity:
    def __init__(self) -> None:
        self.tasks: list[Task] = []  # those that run, and those that ended since the last began
        self.backend: Client | None = None  # kept between tasks, because torch and the kernels are slow to load

    @property
    def task(self) -> Task | None:
        """The latest."""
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

    def shown_in(self, step: Step) -> list[Task]:
        return [task for task in self.tasks if task.step == step]

    def backend_at(self, program: Path) -> Client:
        """The running backend, or else a new one."""
        backend = self.backend
        if backend is None or not backend.usable or (backend.program != program and not self.busy):
            self.dismiss_backend()
            backend = self.backend = Client(program, scratch_folder(), backend_variables())
        return backend

    def run_in_blender(
        self,
        step: Step,
        task: dict[str, Any],
        folder: Path,
        scene: bpy.types.Scene,
        conclude: Conclusion,
        then: Then = None,
    ) -> None:
        blender = Path(bpy.app.binary_path) if bpy.app.binary_path else None  # the bpy module has no binary
        self.follow(Task(step, start_blender(task, blender, folder), TASK_ID, scene.session_uid, conclude, then))

    def run_in_backend(
        self,
        step: Step,
        request: Request,
        program: Path,
        scene: bpy.types.Scene,
        conclude: Conclusion,
        then: Then = None,
    ) -> None:
        backend = self.backend_at(program)
        self.follow(Task(step, backend, backend.ask(request), scene.session_uid, conclude, then))

    def follow(self, task: Task) -> None:
        self.tasks = [*self.running, task]
        if not bpy.app.timers.is_registered(poll):
            bpy.app.timers.register(poll, first_interval=POLL_SECONDS)

    def stop(self, task: Task) -> None:
        """Ask the task to end. It runs on until its worker has saved and answered."""
        task.stopping = True
        task.worker.send(encode_request(task.request_id, Stop(task.request_id)))

    def dismiss_backend(self) -> None:
        if self.backend is not None:
            self.backend.dismiss()
        self.backend = None

    def close(self) -> None:
        """Let go of every worker. Each saves what it can and exits."""
        for task in self.tasks:
            task.worker.dismiss()
        self.tasks = []
        self.dismiss_backend()
        if bpy.app.timers.is_registered(poll):
            bpy.app.timers.unregister(poll)


activity = Activity()


def poll() -> float | None:
    """The timer. Returns the seconds until it is next due, or None when there is nothing left to follow."""
    for task in [] if _user_is_dragging() else activity.running:
        events = task.worker.poll(task.request_id)
        for event in events:
            task.take(event)
        if events or (activity.backend and activity.backend.seems_stuck):
            redraw("UI")
    return POLL_SECONDS if activity.busy else None


def viewport_regions(kind: str) -> list[bpy.types.Region]:
    areas = (area for window in bpy.context.window_manager.windows for area in window.screen.areas)
    return [region for area in areas if area.type == "VIEW_3D" for region in area.regions if region.type == kind]


def redraw(kind: str) -> None:
    for region in viewport_regions(kind):
        region.tag_redraw()


def _user_is_dragging() -> bool:
    """A result could replace the very object that is being moved."""
    operators = (operator for window in bpy.context.window_manager.windows for operator in window.modal_operators)
    return any(operator.bl_idname.startswith("TRANSFORM_OT") for operator in operators)
