"""The verbs as Python functions. Each shows its progress on stderr unless `quiet`, and raises UserError.

torch loads only when a verb needs it, which keeps `--help` and `capture` quick.
"""

from ..runtime.environment import prepare_environment

prepare_environment()
