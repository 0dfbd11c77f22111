"""The group of processes that run one job together.

`ProcessGroup` itself is a group of one process, and needs only the standard library. `torchrun.py` subclasses it for
several processes.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from ...datasets.errors import UserError
from .errors import system_error_context
from .events import Job, Result

Item = TypeVar("Item")


class ProcessGroupError(UserError):
    """An error that ends the job in every process. The others already know of it, or cannot be reached."""


@dataclass(frozen=True)
class ProcessGroup:
    """One process's place in a group. `gather` is a collective: every process must call it at the same point."""

    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def shard(self, items: Sequence[Item]) -> Sequence[Item]:
        """Return the items that this process should handle."""
        return items[self.rank :: self.size]

    def gather(self, value: Any = None) -> list[Any]:
        """Wait for every process, and return their values in order of rank. With no value, this is a barrier.

        Values travel between processes as JSON. If any process has failed, its error is raised here.
        """
        messages = self._exchange({"value": value})
        if errors := [message["error"] for message in messages if "error" in message]:
            raise ProcessGroupError(errors[0])
        return [message["value"] for message in messages]

    def gather_sharded(self, results: list[Item]) -> list[Item]:
        """Gather each process's results for its `shard`, and return them all in the original order of the items."""
        shards = self.gather(results)
        positions = range(max(map(len, shards)))
        return [shard[position] for position in positions for shard in shards if position < len(shard)]

    def run_together(self, request: object, job: Job[Result]) -> Job[Result]:
        """Run `job` in every process, after checking that all were given the same `request`.

        If the job raises a UserError in one process, it fails in all of them with the same message.
        """
        if len(set(self.gather(repr(request)))) > 1:
            raise ProcessGroupError(
                "The processes of this job were given different paths or options.", "Give them all the same."
            )
        try:
            with system_error_context():
                result = yield from job
        except UserError as error:
            if not isinstance(error, ProcessGroupError):
                with suppress(ProcessGroupError):
                    self._exchange({"error": str(error)})
            raise
        self.gather()
        return result

    def _exchange(self, message: dict[str, Any]) -> list[dict[str, Any]]:
        """Send a message to every process, and return all their messages in order of rank (an all-gather)."""
        return [message]


SINGLE_PROCESS = ProcessGroup()
