import json
import os
import subprocess
import sys

import pytest

from nerfsmith.backend.cli import commands


def nerfsmith(*arguments, python=(), env=None):
    command = [sys.executable, *python, "-m", "nerfsmith", *arguments]
    return subprocess.run(command, capture_output=True, text=True, env=env)


def test_help_lists_the_commands_without_loading_torch():
    result = nerfsmith("--help", python=["-X", "importtime"])
    assert all(name in result.stdout for name in ("demo", "capture", "train", "render", "eval", "export", "serve"))
    assert "tyro" in result.stderr and " torch\n" not in result.stderr


def test_eval_prints_one_json_object_and_nothing_else(balls_run):
    scores = json.loads(nerfsmith("eval", balls_run, "--split", "val", "--json").stdout)
    assert scores["psnr"] > 30 and 0.9 < scores["ssim"] < 1
    described = [scores[key] for key in ("views", "preset", "split", "size", "background")]
    assert described == [2, "fast", "val", [48, 48], "white"]


@pytest.mark.skipif(sys.platform == "win32", reason="Quadrants' cache has a fixed place there")
def test_a_command_leaves_its_kernels_compiled_for_the_next(balls_run, tmp_path):
    env = os.environ | {"XDG_CACHE_HOME": str(tmp_path / "cache"), "HOME": str(tmp_path)}
    assert nerfsmith("render", balls_run, "--out", tmp_path / "out", "--orbit", "1", env=env).returncode == 0
    assert len(list(tmp_path.rglob("kernel_compilation_manager/*"))) > 3


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["train", "nowhere"], "nowhere is not a folder"),
        (["train", "nowhere", "--seconds", "5", "--steps", "5"], "only one"),
        (["train", "nowhere", "--downscale", "0"], "above zero"),
        (["render", "nowhere"], "--orbit"),
        (["export", "nowhere"], ".ply"),
    ],
)
def test_a_mistake_exits_2_with_its_cause_and_writes_nothing(tmp_path, arguments, cause):
    result = nerfsmith(*arguments, "--out", tmp_path / "out")
    assert result.returncode == 2
    assert cause in result.stderr and "Traceback" not in result.stderr
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("up", ["-y", "-0.1,0,1"])
@pytest.mark.parametrize("command", ["train", "suite", "ablate", "inspect"])
def test_up_may_begin_with_a_minus_sign(command, up, monkeypatch):
    def stop(*arguments, **options):
        raise SystemExit(options["up"])

    monkeypatch.setattr(f"nerfsmith.backend.api.{'datasets' if command == 'inspect' else 'training'}.{command}", stop)
    monkeypatch.setattr(commands, "prepare_cli_process", lambda: None)
    last = ["--json"] if command == "inspect" else ["--out", "run"]
    monkeypatch.setattr(sys, "argv", ["nerfsmith", command, "photos", "--up", up, *last])
    with pytest.raises(SystemExit) as ended:
        commands.run_command_line(as_module=True)
    assert ended.value.code == up


def test_export_spells_the_viewer_as_for(monkeypatch):
    def stop(run, out, settings, overwrite):
        raise SystemExit((settings.viewer, settings.splats, settings.max_splats))

    monkeypatch.setattr("nerfsmith.backend.api.results.export", stop)
    monkeypatch.setattr(commands, "prepare_cli_process", lambda: None)
    arguments = ["export", "run", "--out", "a.ply", "--splats", "--for", "blender", "--max-splats", "500"]
    monkeypatch.setattr(sys, "argv", ["nerfsmith", *arguments])
    with pytest.raises(SystemExit) as ended:
        commands.run_command_line(as_module=True)
    assert ended.value.code == ("blender", True, 500)


INTERRUPTED_IMPORT = """
import runpy, signal, sys
sys.addaudithook(lambda event, args: event == "import" and args[0] == "tyro" and signal.raise_signal(signal.SIGINT))
signal.signal(signal.SIGINT, signal.default_int_handler)
runpy.run_module("nerfsmith", run_name="__main__")
"""


def test_ctrl_c_while_the_program_loads_ends_it_quietly():
    result = subprocess.run([sys.executable, "-c", INTERRUPTED_IMPORT], capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (130, "")
