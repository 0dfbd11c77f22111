"""Measure the time and memory of whole commands, on Linux or macOS.

This module imports nothing heavy, because a child process's peak memory starts at its parent's.
"""

import os
import platform
import re
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from tempfile import TemporaryFile

from nerfsmith.backend.runtime.nvidia import newest_gpu
from nerfsmith.backend.runtime.processes import run_with_timeout

PYTHON = (sys.executable, "-P")
NERFSMITH = (*PYTHON, "-m", "nerfsmith")


@dataclass(frozen=True)
class Measurement:
    seconds: float
    cpu_seconds: float
    peak_bytes: int  # the peak resident memory of the largest process
    output: str


def measure(*command: object) -> Measurement:
    """Run a command, and measure it from its start to its exit. If it fails, the benchmark exits."""
    words = [str(word) for word in command]
    with TemporaryFile("w+") as output, TemporaryFile("w+") as errors:
        started = time.perf_counter()
        process = subprocess.Popen(words, stdin=subprocess.DEVNULL, stdout=output, stderr=errors)
        _, status, usage = os.wait4(process.pid, 0)
        seconds, process.returncode = time.perf_counter() - started, os.waitstatus_to_exitcode(status)
        output.seek(0)
        errors.seek(0)
        if process.returncode:
            sys.exit(f"{' '.join(words)} ended with exit code {process.returncode}:\n{errors.read()}")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        return Measurement(seconds, usage.ru_utime + usage.ru_stime, peak, output.read())


def describe_machine() -> str:
    if sys.platform == "darwin":
        processor, cores = run_with_timeout(["sysctl", "-n", "machdep.cpu.brand_string"], 10).stdout, os.cpu_count()
    else:
        match = re.search(r"model name\s*:(.*)", Path("/proc/cpuinfo").read_text())
        processor, cores = match[1] if match else platform.machine(), len(os.sched_getaffinity(0))
    memory, card = os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES"), newest_gpu()
    parts = [f"{cores} cores of {processor.strip()}", f"{memory / 2**30:.0f} GiB", card.name if card else "no GPU"]
    parts += [f"OMP_NUM_THREADS={threads}"] if (threads := os.getenv("OMP_NUM_THREADS")) else []
    parts += [platform.system(), f"Python {platform.python_version()}", f"torch {version('torch')}"]
    return ", ".join(parts)


def markdown_table(header: list[str], rows: list[list[str]]) -> str:
    return "\n".join(f"| {' | '.join(row)} |" for row in [header, ["---"] * len(header), *rows])
