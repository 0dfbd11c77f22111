"""What the add-on is doing now. It does one task at a time, in a worker that `poll` follows from a timer."""

from collections.abc import Callable
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Literal

import bpy

from ..backend.capture import TASK_ID, start_blender
from ..backend.events import Event, Failed, Finished, Notice, Progress
from ..backend.messages import Request, Stop, encode_request
from ..backend.workers import Worker
from ..datasets.errors import UserError

POLL_SECONDS = 0.2

Step = Literal["backend", "dataset", "train", "results"]
# Puts a worker's result in the scene, and returns a sentence that says what was done.
Conclusion = Callable[[bpy.types.Scene, dict[str, Any]], str]
# Starts the next step of a chain, once a task has succeeded.
Then = Callable[[bpy.types.Scene], None] | None


@dataclass
class Task:
    step: Step
    worker: Worker
    request_id: int
    scene_uid: int  # a reference to the scene itself would not survive an undo
    conclude: Conclusion
    then: Then = None
    progress: Progress | None = field(default_factory=lambda: Progress("Starting", 0.0))  # None once it has ended
    notices: list[str] = field(default_factory=list)
    error: str = ""
    stopping: bool = False

    def take(self, event: Event) -> None:
        match event:
            case Notice(text):
                self.notices.append(text)
            case Progress():
                self.progress = event
            case Failed(message):
                self.progress, self.error = None, message
            case Finished(result, stopped):
                self.progress = None
                if stopped and not result:  # stopped training still has a result: the run so far
                    self.notices = ["Stopped."]
                else:
                    self._finish(result)

    def _finish(self, result: dict[str, Any]) -> None:
        scene = next((scene for scene in bpy.data.scenes if scene.session_uid == self.scene_uid), None)
        if scene is None:
            self.error = "The scene was deleted meanwhile. The files are in the output folder."
            return
        if self.stopping:
            self.notices.clear()  # the backend's advice on resuming is for the command line
        try:
            self.notices.append(self.conclude(scene, result))
            if self.then and not self.stopping:
                self.then(scene)
        except (UserError, RuntimeError) as error:  # bpy raises the second for a file that it cannot load
            self.error = str(error)
        bpy.ops.ed.undo_push(message=f"nerfsmith {self.step}")  # a timer's changes are in no undo step otherwise


class Activity:
    def __init__(self) -> None:
        self.task: Task | None = None  # the running task, or else the last one, whose outcome is still shown
        self.backend: Worker | None = None  # kept between tasks, because torch and the kernels are slow to load
        self._request_ids = count(TASK_ID + 1)

    @property
    def busy(self) -> bool:
        return self.task is not None and self.task.progress is not None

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
        if self.backend is None or not self.backend.alive or self.backend.program != program:
            if self.backend is not None:
                self.backend.dismiss()
            self.backend = Worker([program, "serve"], scratch_folder())
        request_id = next(self._request_ids)
        self.backend.send(encode_request(request_id, request))
        self.follow(Task(step, self.backend, request_id, scene.session_uid, conclude, then))

    def stop(self) -> None:
        """Ask the task to end. It runs on until its worker has saved and answered."""
        self.task.stopping = True
        self.task.worker.send(encode_request(next(self._request_ids), Stop(self.task.request_id)))

    def close(self) -> None:
        """Let go of every worker. Each saves what it can and exits."""
        for worker in (self.task and self.task.worker, self.backend):
            if worker is not None:
                worker.dismiss()
        self.task = self.backend = None
        if bpy.app.timers.is_registered(poll):
            bpy.app.timers.unregister(poll)

    def follow(self, task: Task) -> None:
        self.task = task
        if not bpy.app.timers.is_registered(poll):
            bpy.app.timers.register(poll, first_interval=POLL_SECONDS)


activity = Activity()


def poll() -> float | None:
    """The timer. Returns the seconds until it is next due, or None when there is nothing left to follow."""
    if activity.busy:
        for event in activity.task.worker.poll(activity.task.request_id):
            activity.task.take(event)
            _redraw_sidebars()
    return POLL_SECONDS if activity.busy else None


def scratch_folder() -> Path:
    """Blender removes it on quitting."""
    return Path(mkdtemp(prefix="nerfsmith-", dir=bpy.app.tempdir))


def _redraw_sidebars() -> None:
    for window in bpy.context.window_manager.windows:
        for area in window.screen.areas:
            for region in area.regions:
                if area.type == "VIEW_3D" and region.type == "UI":
                    region.tag_redraw()
