"""The one event stream. Every long job is a generator of these; the bar, the panel and the log consume it.

Standard library only: the add-on imports this.
"""

import json
import time
from collections.abc import Callable, Generator
from dataclasses import asdict, dataclass, field
from typing import Any, TypeVar, get_args

from ...datasets.errors import Hint, Message


@dataclass(frozen=True)
class Notice:
    """Something that the user should know, such as the device that was taken."""

    text: str


@dataclass(frozen=True)
class Progress:
    stage: str  # a few words for the user: "Training", "Rendering"
    fraction: float  # of this stage, in [0, 1]
    seconds_left: float | None = None
    step: int | None = None
    psnr: float | None = None  # on recent training rays
    rays_per_second: float | None = None
    held_out_psnr: float | None = None  # the latest estimate, on views that training never sees


@dataclass(frozen=True)
class Preview:
    """From a server that trains: the field can be looked at, and this is how it looks now."""

    frame: str  # the path of a small raw frame
    held_out: bool  # whether training never sees this view
    description: dict[str, Any]  # as in the answer to an Outline request


@dataclass(frozen=True)
class Finished:
    """Ends a request to a worker. In one process, a job's generator returns its result instead."""

    result: dict[str, Any] = field(default_factory=dict)
    stopped: bool = False  # ended early on request, with its work so far saved


@dataclass(frozen=True)
class Failed:
    """Ends a request to a worker. In one process, a job's generator raises instead."""

    message: str


Event = Notice | Progress | Preview | Finished | Failed
Result = TypeVar("Result")
Job = Generator[Notice | Progress, None, Result]

_KINDS = {kind.__name__: kind for kind in get_args(Event)}
_TEXT_KEYS: dict[type, str] = {Notice: "text", Failed: "message"}


class ProgressCounter:
    """Progress through a known number of like items."""

    def __init__(self, stage: str, total: int) -> None:
        self.stage, self.total, self.done, self.started = stage, total, 0, time.monotonic()

    def advance(self) -> Progress:
        self.done += 1
        seconds_each = (time.monotonic() - self.started) / self.done
        return Progress(self.stage, self.done / self.total, seconds_each * (self.total - self.done))


def run_to_end(job: Job[Result], hear: Callable[[Notice | Progress], None] = lambda event: None) -> Result:
    """Run a job to its end."""
    while True:
        try:
            event = next(job)
        except StopIteration as done:
            return done.value
        hear(event)


def encode_event(request_id: int, event: Event) -> str:
    """One line of JSON. The class's name is the event's name on the wire."""
    content = {"id": request_id, "event": type(event).__name__, **vars(event)}
    text = content.get(_TEXT_KEYS.get(type(event), ""))
    if isinstance(text, Message) and any(isinstance(hint, Hint) for hint in text.hints):
        hints = [asdict(hint) if isinstance(hint, Hint) else hint for hint in text.hints]
        content |= {"cause": text.cause, "hints": hints}  # for a reader that spells settings its own way
    return json.dumps(content, default=str) + "\n"


def decode_event(line: str | bytes) -> tuple[int, Event]:
    content = json.loads(line)
    request_id, kind = content.pop("id"), _KINDS[content.pop("event")]
    if "hints" in content:
        hints = (Hint(**hint) if isinstance(hint, dict) else hint for hint in content.pop("hints"))
        content[_TEXT_KEYS[kind]] = Message(content.pop("cause"), *hints)
    return request_id, kind(**content)
