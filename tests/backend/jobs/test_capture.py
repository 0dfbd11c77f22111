"""Capture's settings, and how it starts Blender. tests/addon checks what Blender renders."""

import sys
import venv
from importlib.machinery import ModuleSpec
from pathlib import Path

import pytest

from nerfsmith.backend.config.capture import CaptureSettings, QualityLevel, Shard
from nerfsmith.backend.jobs import capture
from nerfsmith.backend.protocol.worker import Worker
from nerfsmith.backend.runtime.events import Notice, encode_event
from nerfsmith.datasets.errors import UserError


def test_views_and_resolution_are_parsed():
    settings = CaptureSettings(views="8, 0,2", resolution="640x480")
    assert settings.counts == {"train": 8, "val": 0, "test": 2}
    assert (settings.size, CaptureSettings(resolution="64").size) == ((640, 480), (64, 64))


def test_held_out_views_may_have_samples_of_their_own():
    settings = CaptureSettings(samples=4, held_out_samples=64)
    assert [settings.samples_of(split) for split in settings.counts] == [4, 64, 64]
    assert CaptureSettings(samples=4).samples_of("test") == 4


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("views", "100"),
        ("views", "0,1,1"),
        ("views", "1,1,99999"),
        ("resolution", "big"),
        ("resolution", "800x0"),
        ("samples", 0),
        ("held_out_samples", 0),
        ("layout", "cube"),
        ("seed", -1),
        ("subject", "Cube"),
        ("quality", "best"),
        ("resolution", "16385"),
        ("elevation", (60, 10)),
        ("azimuth", float("nan")),
        ("passes", ("colour",)),
        ("formats", "colmap"),
        ("cameras", ("Camera",)),
        ("frame_step", 2),
    ],
)
def test_a_bad_setting_is_refused_by_name(name, value):
    with pytest.raises(UserError, match=f"^{name} is"):
        CaptureSettings(**{name: value})


def test_quality_supplies_the_defaults_for_views_resolution_and_samples():
    assert CaptureSettings().level == QualityLevel("100,100,200", "800", 32)
    assert CaptureSettings(quality="draft", samples=3).level == QualityLevel("60,2,4", "400", 3)
    assert CaptureSettings(layout="cameras").size is None


@pytest.mark.parametrize("text", ["3/2", "1/0", "0/0", "2", "-1/2", "a/b"])
def test_a_bad_shard_is_refused(text):
    with pytest.raises(UserError, match=r"^shard is"):
        Shard.parse(text)


def test_the_error_for_no_blender_says_how_to_get_one(monkeypatch):
    monkeypatch.setattr(capture, "bpy_python", lambda: None)
    monkeypatch.setattr(capture, "find_installed_blender", lambda: None)
    with pytest.raises(UserError, match=r"--blender PATH.*pip install bpy"):
        capture.blender_command(None)


def test_bpy_is_found_in_its_own_environment_and_its_stubs_are_not_taken_for_it(monkeypatch, tmp_path):
    monkeypatch.setattr(capture, "find_spec", lambda name: ModuleSpec(name, None))
    monkeypatch.setattr(sys, "prefix", str(tmp_path))
    venv.create(tmp_path / "blender")
    assert capture.bpy_python() is None
    (next(tmp_path.rglob("site-packages")) / "bpy").mkdir()
    assert Path(capture.blender_command(None)[0]).parents[1] == tmp_path / "blender"


def test_a_named_blender_must_be_a_program(tmp_path):
    with pytest.raises(UserError, match="is not a program"):
        capture.blender_command(tmp_path / "blender")


def test_a_named_blender_is_preferred_and_runs_no_scripts_of_the_file():
    command = capture.blender_command(Path(sys.executable))
    assert {"--background", "--disable-autoexec"} <= set(command)


def test_a_worker_that_dies_in_mid_line_is_reported_with_its_stderr(tmp_path):
    lines = encode_event(1, Notice("for another request")) + encode_event(2, Notice("whole")) + '{"id": 2, "ev'
    script = f"import sys, pathlib; pathlib.Path(sys.argv[-1]).write_text({lines!r}); sys.exit('out of memory')"
    job = Worker([sys.executable, "-c", script], tmp_path).follow(2)
    assert next(job) == Notice("whole")
    with pytest.raises(UserError, match=r"exit code 1\. It last said:\nout of memory"):
        next(job)
