"""How a device did in the trial of the kernels, and the memory of the GPUs that passed."""

import hashlib
import json
import os
import sys
from contextlib import suppress
from dataclasses import dataclass
from functools import cache
from importlib.metadata import version
from pathlib import Path
from typing import Literal

from platformdirs import user_cache_path

from .nvidia import newest_card
from .processes import run_briefly, stderr_tail

TRIAL_MODULE = "nerfsmith.backend.jobs.doctor.trial"
PATIENCE_SECONDS = 600
PACKAGES = ("nerfsmith", "torch", "quadrants")


@dataclass(frozen=True)
class Outcome:
    hardware: str = ""
    fault: str = ""  # what went wrong on a device that is there
    absent: str = ""  # why there is no such device


def run_trial(arch: Literal["cpu", "cuda"]) -> Outcome:
    """In a process of its own, which a bad driver may crash."""
    ended = run_briefly([sys.executable, "-P", "-m", TRIAL_MODULE, arch], PATIENCE_SECONDS)
    if ended.returncode:
        outcome = Outcome(arch.upper(), fault=stderr_tail(ended))
    else:
        outcome = Outcome(**json.loads(ended.stdout.splitlines()[-1]))
    if arch == "cuda" and not outcome.absent:
        _remember(passed=not outcome.fault)
    return outcome


@cache
def gpu_fault() -> str:
    """Why the GPU must not be used, or nothing. One that has passed is tried again only after an upgrade."""
    return "" if _pass_mark().exists() else run_trial("cuda").fault


def _remember(passed: bool) -> None:
    mark = _pass_mark()
    with suppress(OSError):  # with no cache to write to, the trial is merely repeated
        if passed:
            mark.parent.mkdir(parents=True, exist_ok=True)
            mark.touch()
        else:
            mark.unlink()


def _pass_mark() -> Path:
    conditions = repr([newest_card(), os.getenv("CUDA_VISIBLE_DEVICES"), *map(version, PACKAGES)])
    name = f"gpu-passed-{hashlib.sha256(conditions.encode()).hexdigest()[:16]}"
    return user_cache_path("nerfsmith", appauthor=False) / name
