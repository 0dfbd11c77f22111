"""The verbs as Python functions. Each shows its progress on stderr unless `quiet`, and raises UserError.

torch loads only when a verb needs it, which keeps `--help` and `capture` quick.
"""
# ruff: noqa: F401  (the package's root exports these names)

from ...datasets.errors import UserError
from ..environment import prepare_environment
from ..method import Method
from .capturing import capture, demo
from .checking import doctor
from .datasets import convert, inspect
from .results import evaluate, export, render
from .training import ablate, import_run, train

prepare_environment()
