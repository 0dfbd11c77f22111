"""The `demo` job, on a smaller dataset and with less training than it really uses."""

import pytest
from PIL import Image

import nerfsmith
from nerfsmith.backend.config.capture import CaptureSettings
from nerfsmith.backend.config.results import ExportSettings, RenderSettings
from nerfsmith.backend.config.train import TrainSettings
from nerfsmith.backend.jobs import demo
from nerfsmith.datasets.errors import UserError

needs_bpy = pytest.mark.usefixtures("bpy_python")


@needs_bpy
def test_a_small_demo_writes_and_lists_all_its_outputs(tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(demo, "CAPTURE", CaptureSettings(views="30,0,2", resolution="64", samples=8))
    monkeypatch.setattr(demo, "TRAINING", TrainSettings(steps=200))
    monkeypatch.setattr(demo, "ORBIT", RenderSettings(orbit=4, video=True))
    monkeypatch.setattr(demo, "MESH", ExportSettings(resolution=48))
    result = nerfsmith.demo(tmp_path)

    assert result["psnr"] > 22
    stderr = capsys.readouterr().err
    assert f"splats: PSNR {result['psnr']:.2f} dB on 2 held-out views" in stderr
    for name in ("sheet", "video", "blend", "mesh", "page"):
        assert result[name].stat().st_size > 0 and str(result[name]) in stderr
    assert result["page"].read_text("utf-8").startswith("<!doctype html>")
    assert Image.open(result["sheet"]).width == 2 * 64
    with pytest.raises(UserError, match="--overwrite"):
        nerfsmith.demo(tmp_path)


@needs_bpy
def test_a_folder_of_other_files_is_refused(tmp_path):
    (tmp_path / "demo.blend").write_text("mine")
    with pytest.raises(UserError, match="not a demo"):
        nerfsmith.demo(tmp_path, overwrite=True)
    assert (tmp_path / "demo.blend").read_text() == "mine"


def test_a_missing_blender_is_reported_before_anything_is_written(tmp_path):
    with pytest.raises(UserError, match="is not a program"):
        nerfsmith.demo(tmp_path / "out", blender=tmp_path / "blender")
    assert not (tmp_path / "out").exists()
