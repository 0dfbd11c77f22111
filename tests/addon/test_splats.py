"""Splats in real bpy: Add Splats, with a stand-in for the backend, and the method that trains them."""

import json
import sys
from pathlib import Path
from typing import get_args

import numpy as np
import pytest

from nerfsmith.backend.config.train import Preset
from nerfsmith.backend.io.images import read_rgba
from nerfsmith.backend.runs.run import FIELD, Run
from nerfsmith.datasets.cameras import look_at

# The file is upright, so the scene's +y is its +z. Its origin is at OFFSET.
UPRIGHT = [[1, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]]
OFFSET = [0.5, 0.25, -0.5]
RESULT = {"preset": "fast", "splats": 2, "upright": UPRIGHT, "offset": OFFSET}
POSE = [[1, 0, 0, 0.5], [0, 1, 0, 0.25], [0, 0, 1, 7.5], [0, 0, 0, 1]]  # looking down on OFFSET, from 8 above it
STAND_IN = f"""
import json, pathlib, shutil, sys
events = open(sys.argv[-1], "a", buffering=1)
for request in map(json.loads, sys.stdin):
    if request["request"] == "Export":
        out = pathlib.Path(request["arguments"]["out"])
        shutil.copy(out.with_name("splats.ply"), out)
        out.with_suffix(".json").write_text(json.dumps(request["arguments"]["settings"]))
    print(json.dumps({{"id": request["id"], "event": "Finished", "result": {RESULT}}}), file=events)
"""


def write_splats(path):
    """Write one splat whose colour depends on the direction, and one with arbitrary values that is out of sight."""
    names = [*"xyz", *(f"f_dc_{i}" for i in range(3)), *(f"f_rest_{i}" for i in range(45)), "opacity"]
    names += [*(f"scale_{i}" for i in range(3)), *(f"rot_{i}" for i in range(4))]
    table = np.zeros(2, [(name, "<f4") for name in names])
    values = {"x": 0.75, "y": -0.5, "f_dc_0": 0.3 / 0.28209, "f_rest_31": 0.3 / 0.48860, "opacity": np.log(0.8 / 0.2)}
    values |= {"scale_0": np.log(0.75), "scale_1": np.log(0.25), "scale_2": np.log(0.01)}
    values |= {"rot_0": 0.5**0.5, "rot_3": 0.5**0.5}  # a quarter turn, which lays the long axis along y
    for name, value in values.items():
        table[name][0] = value
    table[1] = (100, *np.linspace(-1, 0, 54), 0.1, 0.7, -0.5, 0.5)
    properties = "".join(f"property float {name}\n" for name in names)
    header = f"ply\nformat binary_little_endian 1.0\nelement vertex 2\n{properties}end_header\n"
    path.write_bytes(header.encode() + table.tobytes())


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    return tmp_path_factory.mktemp("run")


@pytest.fixture(scope="module")
def seen(in_blender, archive, run, tmp_path_factory):
    if sys.platform == "win32":
        pytest.skip("the stand-in is a script")
    program = tmp_path_factory.mktemp("environment") / "bin" / "nerfsmith"
    program.parent.mkdir()
    program.write_text(f"#!{sys.executable}{STAND_IN}")
    program.chmod(0o755)
    write_splats(run / "splats.ply")
    return in_blender("splats.py", "adding", archive, program.parents[1], run, POSE)


@pytest.fixture
def added(seen):
    if "refusal" in seen:
        pytest.skip("needs bpy 5.3")
    return seen


def test_an_older_blender_says_why_it_cannot_add_splats(seen):
    if "refusal" not in seen:
        pytest.skip("needs a bpy older than 5.3")
    assert "needs Blender 5.3" in seen["refusal"]
    assert seen["panel"] == [[], "Add Splats needs Blender 5.3 or later."]


def test_the_export_is_for_blender_and_has_the_panels_limits(added, run):
    first, second = (json.loads((run / f"splats-00{number}.json").read_text()) for number in (1, 2))
    names = "splats", "viewer", "max_splats", "seconds"
    assert [first[name] for name in names] == [True, "blender", None, None]
    assert [second[name] for name in names] == [True, "blender", 500, 7]
    assert added["notice"].startswith("Added NeRF fast Gaussians, with 2 splats.")


def test_the_attributes_are_those_of_blenders_own_importer(added):
    assert len(added["ours"]) == 19 and added["ours"].keys() == added["blenders"].keys()
    for name, values in added["blenders"].items():
        assert np.array(added["ours"][name]) == pytest.approx(np.array(values), abs=1e-6), name


def test_cycles_renders_them_in_place_of_the_source_with_no_add_on_and_no_files(added):
    pixels = np.array(added["pixels"])
    # A unit is 4 pixels, and Cycles' pixel filter adds a variance of 0.17.
    x, y = np.meshgrid(np.arange(32) + 0.5 - 19, np.arange(32) + 0.5 - 18)
    alpha = 0.8 * 3 / np.sqrt(1.17 * 9.17) * np.exp(-0.5 * (x**2 / 1.17 + y**2 / 9.17))
    assert np.abs(pixels[..., 3] - alpha).max() < 0.1
    colour = pixels[..., :3].sum((0, 1)) / pixels[..., 3].sum()
    assert 1.055 * colour ** (1 / 2.4) - 0.055 == pytest.approx([0.8, 0.5, 0.2], abs=0.015)
    assert not added["source_renders"]


def test_the_mode_and_the_selection_stay_as_they_were(added):
    assert (added["mode"], added["selected"]) == ("EDIT_MESH", ["Cube"])


def test_new_splats_replace_the_earlier_ones_in_one_undo_step(added):
    assert list(added["second"]) == list(added["first"]) == ["NeRF fast Gaussians"] and added["data_blocks"] == 1
    assert added["second"] != added["first"] == added["undone"]


def test_a_damaged_file_is_named_and_replaces_nothing(added):
    assert "splats-003.ply cannot be read" in added["error"]
    assert added["after_error"] == added["second"]


def test_every_method_says_what_it_suits_and_only_splats_has_a_cap(in_blender, archive):
    methods = in_blender("splats.py", "methods", archive)
    purposes = {"fast": "quick look", "splats": "best quality", "nerf": "research", "paper": "research"}
    assert methods.keys() == set(get_args(Preset))
    for preset, (controls, text, cap) in methods.items():
        assert purposes[preset] in text
        assert ("max_splats" in controls, cap) == ((True, 5000) if preset == "splats" else (False, None))


def test_a_run_of_splats_shows_in_the_viewport_and_in_f12(in_blender, archive, balls, balls_dataset, tmp_path):
    pose = look_at(np.array([1.0, -3.5, 1.6]), np.zeros(3))
    in_scene = np.column_stack([pose[:, :3], [*(2 * pose[:3, 3] + [10, 0, 0]), 1]])
    run, viewport = in_blender("splats.py", "training", archive, sys.prefix, balls_dataset, tmp_path, in_scene.tolist())
    opened, (truth, _) = Run.open(Path(run)), balls.trace(pose, 64, 48)
    assert (opened.config.settings.preset, opened.config.settings.max_splats) == ("splats", 2000)
    assert any(name.startswith("gaussians") for name in opened.read_state(FIELD))  # so the first grid has been replaced
    for rgba in (np.array(viewport) / 255, read_rgba(tmp_path / "f12.png") / 255):
        assert np.abs(rgba[..., 3] - truth[..., 3]).mean() < 0.03
        assert np.abs(rgba - truth)[truth[..., 3] > 0.5, :3].mean() < 0.06
