"""The Python API, which has a function for each command.

Each function shows its progress on stderr unless `quiet` is set, and raises UserError for a problem that the user can
fix. Each imports its job only when it is called, so that torch loads only if needed. That keeps `--help` and
`capture` quick.
"""

from ..runtime.environment import prepare_environment

prepare_environment()
