"""The processes that share one job. Standard library only: `torchrun.py` has the team of more than one."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any, TypeVar

from ...datasets.errors import UserError
from .errors import system_error_context
from .events import Job, Result

Item = TypeVar("Item")


class ProcessGroupError(UserError):
    """The job cannot go on together, and the others know it or cannot be told."""


@dataclass(frozen=True)
class ProcessGroup:
    rank: int = 0
    size: int = 1

    @property
    def is_main(self) -> bool:
        return self.rank == 0

    def shard(self, items: Sequence[Item]) -> Sequence[Item]:
        return items[self.rank :: self.size]

    def gather(self, value: Any = None) -> list[Any]:
        """Wait for all, and return what each gave, as JSON holds it. Raises the error of any that has failed."""
        messages = self._exchange({"value": value})
        if errors := [message["error"] for message in messages if "error" in message]:
            raise ProcessGroupError(errors[0])
        return [message["value"] for message in messages]

    def gather_sharded(self, results: list[Item]) -> list[Item]:
        """The results of everyone's `shard`, in the order of the items."""
        shares = self.gather(results)
        rounds = range(max(map(len, shares)))
        return [share[number] for number in rounds for share in shares if number < len(share)]

    def run_together(self, request: object, job: Job[Result]) -> Job[Result]:
        """Everyone runs `job`. If it fails in one, it fails in all with the same message."""
        if len(set(self.gather(repr(request)))) > 1:
            raise ProcessGroupError(
                "The processes of this job were given different paths or options. Give them all the same."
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
        return [message]


SINGLE_PROCESS = ProcessGroup()
