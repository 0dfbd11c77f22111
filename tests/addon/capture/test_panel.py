"""Capturing through the panel's buttons."""

from pathlib import Path

import numpy as np
import pytest

from nerfsmith.datasets.formats.nerf_synthetic import read_synthetic

COLOURS = {"painted": [255, 0, 0], "driven": [0, 255, 0], "keyed": [0, 0, 255], "cloth": [255, 255, 0]}


def test_a_capture_shows_the_scene_as_it_is_on_screen_and_changes_nothing(blender, read_views, tmp_path):
    dataset, centres, changed = blender.unsaved_work(str(tmp_path))
    assert centres["cloth"][2] < 3  # it fell from 6, as its cache on disk has it
    for camera, pixels in read_views(dataset):
        for name, colour in COLOURS.items():
            column, row = camera.project(np.array(centres[name])).astype(int)
            assert pixels[row, column].tolist() == [*colour, 255], name
    assert changed == []
    assert not list(Path(dataset).glob(".*"))


def test_later_clicks_edits_and_imports_change_no_image(blender, read_views, tmp_path):
    early, resumed, again = blender.stop_import_and_repeat(str(tmp_path))
    assert 0 < len(early) < 40
    assert all(Path(resumed, "train", name).stat().st_mtime_ns == stamp for name, stamp in early.items())
    assert read_synthetic(Path(resumed)).dataset_to_scene[:3, 3] == pytest.approx([0, 0, 0], abs=1e-6)
    for (_, first), (_, second) in zip(read_views(resumed), read_views(again), strict=True):
        assert first.any() and np.array_equal(first, second)


def test_qualities_set_the_numbers_and_the_viewport_shows_the_rig_that_is_captured(blender, read_views, tmp_path):
    levels, drawn, settings = blender.levels(str(tmp_path))
    assert levels == [
        ["draft", "60,2,4", "400x400"],
        ["standard", "100,8,24", "800x800"],
        ["custom", "100,8,24", "800x800"],
        ["paper", "100,100,200", "800x800"],
    ]
    blender.capture(tmp_path / "scene.blend", tmp_path / "out", **settings)
    captured = [camera.position for camera, _ in read_views(tmp_path / "out")]
    assert np.allclose([*drawn["train"], *drawn["test"]], captured, atol=1e-4)
