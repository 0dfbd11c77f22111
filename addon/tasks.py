"""Tasks: requests to a worker process, with the progress and messages that the panel shows."""

import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import KW_ONLY, dataclass, field
from pathlib import Path
from tempfile import mkdtemp
from typing import Any, Literal

import bpy

from ..backend.protocol.worker import Worker
from ..backend.runtime.events import Event, Failed, Finished, Notice, Progress
from ..datasets.errors import UserError
from .hints import for_the_panel

POLL_SECONDS = 0.1

# Identifies the panel that shows a task.
StepName = Literal["everything", "dataset", "train", "field", "results"]
# A callback that adds a worker's result to the scene and returns a sentence that says what was done.
ResultHandler = Callable[[bpy.types.Scene, dict[str, Any]], str]
# An optional callback that starts the next task of a sequence after a task has succeeded.
NextStep = Callable[[bpy.types.Scene], None] | None


@dataclass(eq=False)
class TaskStatus:
    """The progress, notices and error that a worker has reported so far for one request."""

    _: KW_ONLY
    progress: Progress | None = field(default_factory=lambda: Progress("Starting", 0.0))  # None when ended
    notices: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)  # those of the notices that say the result may be wrong
    error: str = ""
    stopping: bool = False  # a stop was requested

    @property
    def running(self) -> bool:
        return self.progress is not None

    def handle_event(self, event: Event) -> None:
        """Update the state from one of the worker's events."""
        match event:
            case Notice(text):
                self.notices.append(for_the_panel(text))
            case Progress():
                self.progress = event
            case Failed(message):
                self.progress, self.error = None, for_the_panel(message)
            case Finished(result, stopped):
                self.progress = None
                if stopped and not result:  # stopped training still has a result: the run so far
                    self.notices = ["Stopped."]
                else:
                    self._finish(result)

    def _finish(self, result: dict[str, Any]) -> None:
        """Handle the result of a request that succeeded."""
        raise NotImplementedError


@dataclass(eq=False)
class Task(TaskStatus):
    """A request whose result is added to a scene."""

    step: StepName
    worker: Worker
    request_id: int
    scene_uid: int  # a reference to the scene itself would not survive an undo
    on_result: ResultHandler
    next_step: NextStep = None

    @property
    def scene(self) -> bpy.types.Scene | None:
        return next((scene for scene in bpy.data.scenes if scene.session_uid == self.scene_uid), None)

    def _finish(self, result: dict[str, Any]) -> None:
        if (scene := self.scene) is None:
            self.error = "The scene was deleted meanwhile. The files are in the output folder."
            return
        with self._undo_step():
            self.notices.append(self.on_result(scene, result))
            if self.next_step and not self.stopping:
                self.next_step(scene)

    @contextmanager
    def _undo_step(self) -> Iterator[None]:
        """Make the enclosed changes one undo step, and store any exception as the task's error."""
        try:
            yield
        except UserError as error:
            self.error = for_the_panel(error.message)
        except RuntimeError as error:  # bpy raises this for a file that it cannot load
            self.error = str(error)
        except Exception as error:  # raising would end the timer, which may also be polling training
            traceback.print_exc()
            self.error = f"The add-on failed with {type(error).__name__}: {error}. Blender's console has the details."
        bpy.ops.ed.undo_push(message=f"nerfsmith {self.step}")  # Blender pushes no undo step for a timer's changes


def scratch_folder() -> Path:
    """Create a temp folder, which Blender removes when it quits."""
    return Path(mkdtemp(prefix="nerfsmith-", dir=bpy.app.tempdir))
