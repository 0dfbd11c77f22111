"""One piece of work in a worker, as the panel shows it."""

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

Step = Literal["everything", "dataset", "train", "field", "results"]  # the panel that shows the task
# Puts a worker's result in the scene, and returns a sentence that says what was done.
Conclusion = Callable[[bpy.types.Scene, dict[str, Any]], str]
# Starts the next step of a chain, once a task has succeeded.
Then = Callable[[bpy.types.Scene], None] | None


@dataclass(eq=False)
class Followed:
    """What a worker has said so far about one request."""

    _: KW_ONLY
    progress: Progress | None = field(default_factory=lambda: Progress("Starting", 0.0))  # None once it has ended
    notices: list[str] = field(default_factory=list)
    error: str = ""
    stopping: bool = False

    @property
    def running(self) -> bool:
        return self.progress is not None

    def take(self, event: Event) -> None:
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
        raise NotImplementedError


@dataclass(eq=False)
class Task(Followed):
    step: Step
    worker: Worker
    request_id: int
    scene_uid: int  # a reference to the scene itself would not survive an undo
    conclude: Conclusion
    then: Then = None

    @property
    def scene(self) -> bpy.types.Scene | None:
        return next((scene for scene in bpy.data.scenes if scene.session_uid == self.scene_uid), None)

    def _finish(self, result: dict[str, Any]) -> None:
        if (scene := self.scene) is None:
            self.error = "The scene was deleted meanwhile. The files are in the output folder."
            return
        if self.stopping:
            self.notices.clear()  # the backend's advice on resuming is for the command line
        with self._changing_scene():
            self.notices.append(self.conclude(scene, result))
            if self.then and not self.stopping:
                self.then(scene)

    @contextmanager
    def _changing_scene(self) -> Iterator[None]:
        """One undo step, whose failure becomes the task's error."""
        try:
            yield
        except UserError as error:
            self.error = for_the_panel(error.message)
        except RuntimeError as error:  # bpy raises this for a file that it cannot load
            self.error = str(error)
        except Exception as error:  # it would end the timer, which may be following training too
            traceback.print_exc()
            self.error = f"The add-on failed with {type(error).__name__}: {error}. Blender's console has the details."
        bpy.ops.ed.undo_push(message=f"nerfsmith {self.step}")  # a timer's changes are in no undo step otherwise


def scratch_folder() -> Path:
    """Blender removes it on quitting."""
    return Path(mkdtemp(prefix="nerfsmith-", dir=bpy.app.tempdir))
