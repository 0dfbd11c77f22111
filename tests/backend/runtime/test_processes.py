"""Finding, starting and ending other programs."""

import subprocess
import sys
from pathlib import Path

import pytest

from nerfsmith.backend.runtime import nvidia, processes
from nerfsmith.backend.runtime.processes import process_tree, run_with_timeout, stderr_tail


def create_program(path):
    path.parent.mkdir(parents=True)
    path.touch(0o755)
    return path


def test_leaving_a_process_tree_ends_the_grandchild_too():
    child = "print('up', flush=True); import time; time.sleep(60); print('survived')"
    parent = f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}])"
    with process_tree([sys.executable, "-c", parent], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline().strip() == b"up"
        pipe, process.stdout = process.stdout, None
    with pipe:
        assert pipe.read() == b""  # the pipe closes only when both processes have exited


def test_only_the_caller_of_take_stdin_can_read_it():
    code = (
        "from nerfsmith.backend.runtime.processes import *; own = take_stdin(); print([sys.stdin.read(), own.read()])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], input="hi", text=True).strip() == "['', b'hi']"


def test_a_missing_or_hanging_program_is_reported_as_a_failure(tmp_path):
    assert "Cannot start" in stderr_tail(run_with_timeout([tmp_path / "missing"], 60))
    assert "no answer" in stderr_tail(run_with_timeout([sys.executable, "-c", "import time; time.sleep(600)"], 0.1))


def test_the_newest_installed_blender_is_found_off_the_path(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", "")
    monkeypatch.setenv("PROGRAMFILES", str(tmp_path))
    found = [create_program(tmp_path / f"Blender Foundation/Blender {v}/blender.exe") for v in ("9.5", "9.10", "3.6")]
    assert Path(processes.find_installed_blender()) == found[1]


def test_blender_may_be_named_by_its_folder(tmp_path):
    program = create_program(tmp_path / "Blender 4.5" / "blender.exe")
    assert (
        Path(processes.resolve_blender_path(program.parent)) == Path(processes.resolve_blender_path(program)) == program
    )
    assert processes.resolve_blender_path(tmp_path) is None


@pytest.mark.skipif(sys.platform == "win32", reason="on Windows a program needs a suffix")
def test_blender_may_be_named_by_its_app(tmp_path):
    program = create_program(tmp_path / "Blender.app/Contents/MacOS/Blender")
    assert processes.resolve_blender_path(tmp_path / "Blender.app") == str(program)


@pytest.mark.parametrize(
    ("answer", "card"),
    [
        ("GTX 1080, 6.1, 560.94\nRTX A, B, 8.6, 560.94\n", nvidia.GpuInfo("RTX A, B", 8.6, "560.94")),
        ('Field "compute_cap" is not a valid field to query.\n', None),
        ("", None),
    ],
)
def test_the_drivers_answer_gives_the_newest_card(monkeypatch, answer, card):
    monkeypatch.setattr(nvidia, "run_with_timeout", lambda command, _: subprocess.CompletedProcess(command, 0, answer))
    assert nvidia.newest_gpu() == card
