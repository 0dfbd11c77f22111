"""The built zip, installed into real bpy and driven through its operators."""

import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest

from nerfsmith.addon.setup.recipe import source_files
from nerfsmith.backend.runs.run import Run

CENTRE, HALF_SIDES = np.array([12.0, -7, 4]), np.array([3.0, 2, 1.5])
SPOT = CENTRE + np.array([1.5, -0.7, HALF_SIDES[2]])
STEPS = {"fast": 200, "nerf": 700}  # with fewer steps, a wall of the plain block may still be see-through
# The real backend, with narrower MLPs. At their full width, a processor without bfloat16 takes many minutes.
BACKEND = """
import dataclasses, sys
from nerfsmith.backend.cli import main
from nerfsmith.backend.runtime.environment import prepare_environment
prepare_environment()
from nerfsmith.backend.fields import presets
presets.PROPOSAL_CPU = dataclasses.replace(presets.PROPOSAL_CPU, width=64)
sys.exit(main())
"""


@pytest.fixture(scope="module")
def seen(in_blender, archive, tmp_path_factory):
    """What the script observed as it captured, trained on and imported a blue block with a red spot."""
    block = [value.tolist() for value in (CENTRE, HALF_SIDES, SPOT)]
    environment, project = tmp_path_factory.mktemp("environment"), tmp_path_factory.mktemp("project")
    program = environment / "bin" / "nerfsmith"
    program.parent.mkdir()
    program.write_text(f"#!{sys.executable}{BACKEND}")
    program.chmod(0o755)
    backend = sys.prefix if sys.platform == "win32" else environment  # Windows cannot start a script as a program
    return in_blender("user.py", "whole_loop", archive, backend, project, *block, STEPS)


def test_the_zip_holds_the_product_and_little_else(archive):
    names = zipfile.ZipFile(archive).namelist()
    assert {name.split("/")[0] for name in names if "/" in name} == {"addon", "backend", "datasets"}
    needed = {"blender_manifest.toml", "constraints.txt", *(path.as_posix() for path in source_files())}
    assert {name for name in names if not name.endswith("/")} == needed
    assert not [name for name in names if name.startswith(".") or "__pycache__" in name]


def test_with_no_backend_it_enables_under_any_name_captures_and_says_how_to_get_one(in_blender, archive):
    seen = in_blender("user.py", "without_backend", archive)
    assert Path(seen["dataset"], "train", "r_0.png").is_file()
    assert "Set Up Backend" in seen["advice"]
    assert not seen["left_behind"]


@pytest.mark.parametrize("preset", STEPS)
def test_results_have_a_collection_named_for_the_preset(seen, preset):
    names = ["field", "mesh", *(f"view {number:04}" for number in range(3))]
    assert seen[preset]["names"] == [f"NeRF {preset} {name}" for name in names]


@pytest.mark.parametrize("preset", STEPS)
def test_a_known_point_lands_on_its_pixel_in_each_novel_view(seen, preset):
    views = seen[preset]["views"]
    rendered, projected = (np.array([view[key] for view in views]) for key in ("rendered", "projected"))
    assert rendered.shape == (3, 2)
    assert rendered == pytest.approx(projected, abs=1)


@pytest.mark.parametrize("preset", STEPS)
def test_the_mesh_lies_on_the_source_object(seen, preset):
    vertices = np.array(seen[preset]["mesh"]["vertices"])
    diagonal = 2 * np.linalg.norm(HALF_SIDES)
    off_surface = np.abs((np.abs(vertices - CENTRE) - HALF_SIDES).max(1))
    assert np.quantile(off_surface, 0.9) < 0.04 * diagonal
    assert vertices.min(0) == pytest.approx(CENTRE - HALF_SIDES, abs=0.06 * diagonal)
    assert vertices.max(0) == pytest.approx(CENTRE + HALF_SIDES, abs=0.06 * diagonal)


@pytest.mark.parametrize("preset", STEPS)
def test_the_mesh_shows_the_sources_colours(seen, preset):
    mesh = seen[preset]["mesh"]
    colours, from_spot = np.array(mesh["colours"]), np.linalg.norm(mesh["vertices"] - SPOT, axis=1)
    assert mesh["colours_shown"]
    assert colours[from_spot < 0.6].mean(0).argmax() == 0
    assert np.median(colours[from_spot > 2], axis=0) == pytest.approx([0.02, 0.1, 0.8], abs=0.1)


def test_the_users_own_objects_and_settings_are_untouched(seen):
    assert seen["after"] == seen["before"]


def test_importing_again_replaces_the_earlier_results(seen):
    assert seen["blocks_again"] == seen["blocks"]


def test_a_button_that_cannot_run_says_why(seen):
    assert "Capture first" in seen["early"]
    assert "Another task is running" in seen["second_task"]


def test_stopped_training_is_saved_as_a_new_run(seen):
    assert seen["stopped_training"][-1].startswith("Stopped and saved run-003-fast")
    assert Path(seen["stopped_run"], "field.safetensors").is_file()


def test_a_stopped_capture_is_not_offered_for_training(seen):
    assert seen["stopped_capture"] == ["Stopped."]
    assert seen["kept_dataset"]


def test_the_backends_error_message_reaches_the_panel(seen):
    assert "has no transforms_train.json" in seen["error"]


def test_disabling_the_add_on_in_mid_training_saves_the_run_and_ends_the_backend(seen):
    run, step = seen["interrupted"]
    assert Run.open(Path(run)).read_position().step >= step
    assert seen["backend_exit"] == 0
