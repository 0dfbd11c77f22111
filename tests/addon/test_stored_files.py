"""The .blend files and captures of earlier versions open with nothing lost."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import nerfsmith
from nerfsmith.addon.capture.record import Record
from nerfsmith.backend.io.images import read_rgba

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.mark.parametrize("version", ["version_1", "version_2"])
def test_a_stored_blend_keeps_its_settings_and_finds_its_files(in_blender, archive, tmp_path, version):
    project = shutil.copytree(FIXTURES / version, tmp_path / "moved")
    stored = json.loads((project / "project.json").read_text())
    seen = in_blender("user.py", "stored_project", archive, sys.prefix, project / "project.blend", stored)
    assert len(stored["scene"]["values"]) > 10 and seen["subject"] == "Cube"
    for part in stored:
        assert seen[part]["values"] == stored[part]["values"]
        for name, numbers in stored[part]["menus"].items():  # a file stores a choice by its number
            assert numbers.items() <= seen[part]["menus"][name].items()
    if "field" in stored:
        assert seen["paths"] == [str(project / "dataset"), str(project / "fast")]
        pixels = read_rgba(Path(seen["render"]))
        red, green, _, _ = pixels[pixels[..., 3] > 200].mean(0)
        assert red > 1.3 * green
        assert seen["fields"] == ["NeRF fast field"]  # adding the field again replaced it


def test_a_stored_capture_is_complete_and_maps_back_to_its_scene():
    folder = FIXTURES / "version_2" / "dataset"
    record, dataset = Record.read(folder), nerfsmith.load_dataset(folder)
    assert record.complete and all((folder / name).is_file() for name in record.files)
    assert {split: len(views) for split, views in dataset.splits.items()} == {"train": 30, "val": 1, "test": 2}
    on_cube = dataset.points.positions @ dataset.dataset_to_scene[:3, :3].T + dataset.dataset_to_scene[:3, 3]
    assert abs(on_cube - [3, 0, 1]).max(1) == pytest.approx(1, abs=0.01)
