"""Process-wide switches that torch and Quadrants read once, as they load."""

import os


def prepare_environment() -> None:
    # torch's idle threads would otherwise spin on the cores that the kernels need.
    os.environ.setdefault("OMP_WAIT_POLICY", "PASSIVE")
    # Huge pages for large tensors: the grid is read at random, so it lives or dies by the TLB.
    os.environ.setdefault("THP_MEM_ALLOC_ENABLE", "1")
    os.environ.setdefault("ENABLE_QUADRANTS_HEADER_PRINT", "False")
