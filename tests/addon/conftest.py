"""Fixtures that run bpy in child processes, because it holds one scene per process and can hang as it exits."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

SCRIPTS = Path(__file__).parent / "scripts"
RUNNER = """
import json, os, pathlib, runpy, sys, traceback
script, function, arguments, answer = sys.argv[1:]
sys.path.append(os.path.dirname(script))
try:
    result = runpy.run_path(script)[function](*json.loads(arguments))
    pathlib.Path(answer).write_text(json.dumps(result, default=str))
except BaseException:
    traceback.print_exc()
    os._exit(1)
os._exit(0)
"""


@pytest.fixture(scope="session")
def in_blender(bpy_python, tmp_path_factory):
    """Call a function of a file in scripts/ in real bpy, with a fresh user profile, and return its JSON result."""

    def call(script, function, *arguments):
        home = tmp_path_factory.mktemp("blender")
        answer = home / "answer.json"
        command = [bpy_python, "-P", "-c", RUNNER, SCRIPTS / script, function, json.dumps(arguments, default=str)]
        env = os.environ | {"BLENDER_USER_RESOURCES": str(home), "TMPDIR": str(home), "TEST_BACKEND": sys.prefix}
        ended = subprocess.run([*command, answer], env=env, cwd=home, stderr=subprocess.PIPE, text=True, timeout=600)
        if ended.returncode:
            pytest.fail(f"{function} ended with exit code {ended.returncode}:\n{ended.stderr}", pytrace=False)
        return json.loads(answer.read_text())

    return call


@pytest.fixture(scope="session")
def archive(in_blender, tmp_path_factory):
    """The extension's zip file, built from this tree."""
    return Path(in_blender("user.py", "build", SCRIPTS.parents[2], tmp_path_factory.mktemp("build")))
