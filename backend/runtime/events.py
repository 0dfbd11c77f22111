"""The events by which a job reports, and their encoding as JSON lines.

A job is any long task, written as a generator that yields events and returns its result. The terminal's progress bar,
the panel and the log all consume these events. Standard library only: the add-on imports this.
"""

import json
import time
from collections.abc import Callable, Generator
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar, get_args

from ...datasets.errors import Hint, Message


@dataclass(frozen=True)
class Notice:
    """Something that the user should know, such as which device was chosen."""

    text: str


@dataclass(frozen=True)
class Progress:
    """How far a job is through its current stage. Only training fills in the values from `step` onward."""

    stage: str  # a few words for the user: "Training", "Rendering"
    fraction: float  # of this stage, in [0, 1]
    seconds_left: float | None = None
    step: int | None = None
    psnr: float | None = None  # on recent training rays
    rays_per_second: float | None = None
    held_out_psnr: float | None = None  # the latest estimate, on views that training never sees


@dataclass(frozen=True)
class Preview:
    """A small render that the server sends during training. It also tells the add-on that the field can be viewed."""

    frame: str  # the path of a file that `Frame.write` wrote
    held_out: bool  # whether training never sees this view
    description: dict[str, Any]  # the same as the result of a DescribeField request


@dataclass(frozen=True)
class Finished:
    """The last event of a worker's request that succeeded. A job in the same process returns its result instead."""

    result: dict[str, Any] = field(default_factory=dict)
    stopped: bool = False  # whether the job was asked to end early, in which case its work so far is saved


@dataclass(frozen=True)
class Failed:
    """The last event of a worker's request that failed. A job in the same process raises an error instead."""

    message: str


Event = Notice | Progress | Preview | Finished | Failed
Result = TypeVar("Result")
Job = Generator[Notice | Progress, None, Result]

_EVENT_TYPES = {kind.__name__: kind for kind in get_args(Event)}
_TEXT_KEYS: dict[type, str] = {Notice: "text", Failed: "message"}  # the keys whose text may have hints


class ProgressCounter:
    """A counter that estimates the time left in a stage that has a known number of similar items."""

    def __init__(self, stage: str, total: int) -> None:
        self.stage, self.total, self.done, self.started = stage, total, 0, time.monotonic()

    def advance(self) -> Progress:
        self.done += 1
        seconds_each = (time.monotonic() - self.started) / self.done
        return Progress(self.stage, self.done / self.total, seconds_each * (self.total - self.done))


def run_to_end(job: Job[Result], on_event: Callable[[Notice | Progress], None] = lambda event: None) -> Result:
    """Run a job to its end and return its result, passing each event to `on_event`."""
    while True:
        try:
            event = next(job)
        except StopIteration as done:
            return done.value
        on_event(event)


def encode_event(request_id: int, event: Event) -> str:
    """Encode an event as one line of JSON. It holds the class's name, so renaming a class changes the protocol."""
    content = {"id": request_id, "event": type(event).__name__, **vars(event)}
    text = content.get(_TEXT_KEYS.get(type(event), ""))
    if isinstance(text, Message) and any(isinstance(hint, Hint) for hint in text.hints):
        hints = [asdict(hint) if isinstance(hint, Hint) else hint for hint in text.hints]
        content |= {"cause": text.cause, "hints": hints}  # these let the panel name its own controls in the hints
    return json.dumps(content, default=str) + "\n"


def decode_event(line: str | bytes) -> tuple[int, Event]:
    """Return the request id and the event of a line that `encode_event` wrote."""
    content = json.loads(line)
    request_id, kind = content.pop("id"), _EVENT_TYPES[content.pop("event")]
    if "hints" in content:
        hints = (Hint(**hint) if isinstance(hint, dict) else hint for hint in content.pop("hints"))
        content[_TEXT_KEYS[kind]] = Message(content.pop("cause"), *hints)
    return request_id, kind(**content)
