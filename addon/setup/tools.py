"""Running pip, venv and other programs as steps of a job. Closing the job kills the program."""

import os
import subprocess
import textwrap
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from ...backend.runtime.events import Job, Progress
from ...backend.runtime.processes import Command, process_tree
from ...datasets.errors import UserError

POLL_SECONDS = 0.2
# Each entry has patterns to look for in a tool's output, and the advice to give. The first match is used.
ADVICE = (
    (("No space left", "not enough space"), "The disk is full. Free some space and try again."),
    (("CERTIFICATE_VERIFY_FAILED",), "The server's certificate was refused. Behind a company proxy, set pip's `cert`."),
    (("Retrying (Retry", "timed out", "IncompleteRead"), "Check the internet connection and any proxy, and try again."),
    (("No matching dist", "ResolutionImpossible"), "A package is not on offer. Check pip's configuration, if any."),
    (("Access is denied", "Permission denied"), "Close other copies of Blender, and try again."),
)


class ToolError(UserError):
    """A failed tool. The message has the tool's own error on one line, and advice on the next."""

    def __init__(self, stage: str, output: str) -> None:
        lines = [line for line in output.splitlines() if line.strip()] or ["It gave no reason."]
        cause = next((line for line in lines if line.startswith("ERROR: ")), lines[-1])
        cause = textwrap.shorten(cause.removeprefix("ERROR: "), 240)  # pip may list every version that it knows
        matching = (advice for patterns, advice in ADVICE if any(pattern in output for pattern in patterns))
        super().__init__(f"{stage} failed: {cause}\n{next(matching, 'The log has more.')}")
        self.output = output


@dataclass(frozen=True)
class ProgressStage:
    """A named step that fills the task's progress bar from `start` to `end`."""

    name: str
    start: float
    end: float

    def at(self, fraction: float) -> Progress:
        return Progress(self.name, self.start + (self.end - self.start) * min(fraction, 1.0))


def run_tool(
    command: Command, scratch: Path, stage: ProgressStage, fraction: Callable[[], float] = lambda: 0.0
) -> Job[str]:
    """Run a command and return its output, which is also logged. The command's temp files go in `scratch`."""
    variables = os.environ | dict.fromkeys(("TMPDIR", "TEMP", "TMP"), str(scratch)) | {"PYTHONIOENCODING": "utf-8"}
    output = scratch / "output.txt"
    print("$", *command, flush=True)
    with output.open("wb") as file, process_tree(command, stdout=file, stderr=file, env=variables, cwd=scratch) as tool:
        while tool.returncode is None:
            yield stage.at(fraction())
            with suppress(subprocess.TimeoutExpired):
                tool.wait(POLL_SECONDS)
    text = output.read_text("utf-8", errors="replace")
    print(text, flush=True)
    if tool.returncode:
        raise ToolError(stage.name, text)
    return text
