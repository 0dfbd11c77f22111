"""Process-wide set-up: environment variables, the garbage collector, and this process's rank under torchrun."""

import atexit
import gc
import io
import os
import sys

from .streams import TolerantStream

TORCHRUN_VARIABLE = "TORCHELASTIC_RUN_ID"  # torchrun sets this in every process that it starts


def prepare_environment() -> None:
    """Set the environment variables that torch and Quadrants read on import. Call this before importing either."""
    # torch's idle threads would otherwise spin on the cores that the kernels need.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Use huge pages for large tensors. The grid is read in random order, so TLB misses limit its speed.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    os.environ.setdefault("ENABLE_QUADRANTS_HEADER_PRINT", "False")
    if sys.platform != "win32":  # importing Quadrants aborts the process without this, which a service may lack
        os.environ.setdefault("HOME", os.path.expanduser("~"))  # noqa: PTH111


def rank_and_world_size() -> tuple[int, int]:
    """Return this process's rank and the number of processes, which are 0 and 1 outside torchrun."""
    # RANK and WORLD_SIZE are trusted only under torchrun, because cluster schedulers set them for other reasons too.
    return (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])) if TORCHRUN_VARIABLE in os.environ else (0, 1)


def prepare_cli_process() -> None:
    """Tune the interpreter for the command line. The API does not do this, because it runs in the user's process."""
    # Importing torch and exiting Python trigger full garbage collections, which cost most of a second and free nothing.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # on Windows a pipe has a code page, which lacks most characters
    # If a standard stream is closed, the next file to be opened takes its descriptor, and libraries print into it.
    while (descriptor := os.open(os.devnull, os.O_RDWR)) <= 2:
        os.set_inheritable(descriptor, True)
    os.close(descriptor)
    sys.stderr = TolerantStream(sys.stderr)
