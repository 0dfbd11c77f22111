"""Helpers that stand in for the user, and for Blender's timers, which never fire in the bpy module."""

import time

import bpy

EXTENSION = "bl_ext.user_default.nerfsmith"


def install(archive):
    bpy.ops.extensions.package_install_files(filepath=archive, repo="user_default", enable_on_install=True)
    return EXTENSION


def run_timers(timers, until):
    deadline = time.monotonic() + 400
    while not until():
        assert time.monotonic() < deadline
        time.sleep(0.01)
        for timer in timers:
            timer()


def refusal(operator):
    """Call an operator, and return its error message if it refuses to run."""
    try:
        operator()
    except RuntimeError as error:
        return str(error)
