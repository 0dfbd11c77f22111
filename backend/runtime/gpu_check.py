"""Running the trial, a short training that tests the kernels on a device, and caching that a GPU has passed it.

The trial itself is in `jobs/doctor/trial.py`.
"""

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

from .cache_dir import cache_dir
from .nvidia import newest_gpu
from .processes import run_with_timeout, stderr_tail

TRIAL_MODULE = "nerfsmith.backend.jobs.doctor.trial"
TRIAL_TIMEOUT_SECONDS = 600
PACKAGES = ("nerfsmith", "torch", "quadrants")  # a new version of any of these makes a GPU repeat the trial


@dataclass(frozen=True)
class TrialResult:
    """The result of a trial. The device has passed if `fault` and `absent` are both empty."""

    hardware: str = ""  # the device's description
    fault: str = ""  # what went wrong, if the device exists and failed
    absent: str = ""  # why there is no such device, if there is none


def run_trial(arch: Literal["cpu", "cuda"]) -> TrialResult:
    """Run the trial in a subprocess, because a bad driver may crash the process that uses it."""
    process = run_with_timeout([sys.executable, "-P", "-m", TRIAL_MODULE, arch], TRIAL_TIMEOUT_SECONDS)
    if process.returncode:
        outcome = TrialResult(arch.upper(), fault=stderr_tail(process))
    else:
        outcome = TrialResult(**json.loads(process.stdout.splitlines()[-1]))
    if arch == "cuda" and not outcome.absent:
        _cache_gpu_result(passed=not outcome.fault)
    return outcome


@cache
def gpu_fault() -> str:
    """Return the reason why the GPU must not be used, or an empty string if it may be.

    A GPU that has passed the trial repeats it only after a change of card, driver or package version.
    """
    return "" if _gpu_passed_file().exists() else run_trial("cuda").fault


def _cache_gpu_result(passed: bool) -> None:
    marker = _gpu_passed_file()
    with suppress(OSError):  # if the cache cannot be written, the only cost is that the trial is repeated
        if passed:
            marker.touch()
        else:
            marker.unlink()


def _gpu_passed_file() -> Path:
    """Return the path of an empty file whose existence means that this GPU and software have passed the trial."""
    conditions = repr([newest_gpu(), os.getenv("CUDA_VISIBLE_DEVICES"), *map(version, PACKAGES)])
    return cache_dir("passed-trials") / hashlib.sha256(conditions.encode()).hexdigest()[:16]
