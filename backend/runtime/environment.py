"""Process-wide switches."""

import atexit
import gc
import io
import os
import sys

TORCHRUN_MARK = "TORCHELASTIC_RUN_ID"


def prepare_environment() -> None:
    """What torch and Quadrants read once, as they load."""
    # torch's idle threads would otherwise spin on the cores that the kernels need.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Huge pages for large tensors: the grid is read at random, so it lives or dies by the TLB.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    os.environ.setdefault("ENABLE_QUADRANTS_HEADER_PRINT", "False")


def place_in_torchrun() -> tuple[int, int]:
    """This process's rank, and how many there are. Cluster schedulers set RANK and WORLD_SIZE for other reasons too."""
    return (int(os.environ["RANK"]), int(os.environ["WORLD_SIZE"])) if TORCHRUN_MARK in os.environ else (0, 1)


def prepare_command() -> None:
    """What suits a process that is nerfsmith's alone, and would be rude in someone else's."""
    # Importing torch sets off full collections, and leaving Python more. They find nothing, in most of a second.
    gc.set_threshold(*gc.get_threshold()[:2], 1000)
    atexit.register(gc.freeze)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # on Windows a pipe has a code page, which lacks most characters
