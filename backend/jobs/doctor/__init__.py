"""The `doctor` job: check that this machine can train, render and capture.

Only `trial.py` imports torch. It runs in a process of its own, so that a broken torch can be reported.
"""
