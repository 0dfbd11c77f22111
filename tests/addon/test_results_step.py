"""The Results step in real bpy: views, geometry and the Show mode.

In the scene, the dataset's balls are scaled by 2 and moved by 10 along x.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from nerfsmith.backend.io.images import read_rgba

POSE = np.array([[1.0, 0, 0, 0], [0, 0, -1, -4], [0, 1, 0, 0], [0, 0, 0, 1]])  # the scene's camera, in the dataset


@pytest.fixture(scope="module")
def seen(in_blender, balls_run, tmp_path_factory):
    return in_blender("results.py", "results_step", shutil.copytree(balls_run, tmp_path_factory.mktemp("a") / "run"))


def assert_shows_the_balls(pixels, balls, min_iou):
    ours, (truth, _) = np.array(pixels), balls.trace(POSE, 48, 48)
    covered, solid = ours[..., 3] > 0.5, truth[..., 3] > 0.5
    assert (covered & solid).sum() / (covered | solid).sum() > min_iou
    assert np.abs(ours - truth)[covered & solid, :3].mean() < 0.06


@pytest.mark.parametrize("kind", ["mesh", "volume", "points"])
def test_geometry_renders_in_cycles_at_the_place_size_and_colour_of_its_source(seen, balls, kind):
    assert_shows_the_balls(seen["geometry"][kind], balls, 0.85)


def test_a_scene_cameras_view_comes_back_at_that_camera(seen, balls):
    assert_shows_the_balls(seen["views"]["camera"], balls, 0.9)
    assert np.array(seen["views"]["pose"])[:3, 2:] == pytest.approx(np.array([[0, 10], [-1, -8], [0, 0]]), abs=1e-5)


def test_a_view_shows_only_what_is_inside_the_fields_crop(seen):
    whole, cropped = (np.array(pixels)[..., 3] for pixels in (seen["views"]["camera"], seen["cropped"]))
    assert whole[:24].any() and not cropped[:24].any()
    assert cropped[24:] == pytest.approx(whole[24:], abs=0.02)


def test_an_image_plane_fills_the_view_that_it_was_rendered_for(seen, balls):
    assert_shows_the_balls(seen["views"]["plane"], balls, 0.9)


def test_test_views_can_show_the_truth(seen, balls_dataset):
    assert "PSNR" in seen["views"]["compared"]
    assert np.array(seen["views"]["truth"]) == pytest.approx(read_rgba(balls_dataset / "test/r_1.png") / 255, abs=1e-4)


def test_an_animation_comes_back_as_a_sequence_on_the_same_frames(seen):
    animation = seen["animation"]
    projections = np.array(animation["projections"])
    assert projections[:, 0] == pytest.approx(projections[:, 1], abs=1e-4)
    assert np.ptp(projections[:, 0, 0]) > 0.1
    assert animation["played"] == ["SEQUENCE", 5, 3, -1]  # Blender counts a sequence's files from 1
    assert animation["frame_after"] == 6
    assert animation["notice"].endswith("video.mp4")


def test_adding_again_leaves_no_extra_data_blocks(seen):
    assert seen["blocks_again"] == seen["blocks"]


def test_the_show_mode_shows_the_source_the_result_or_both_apart(seen):
    assert seen["show_modes"] == {
        "result": [False, True, 0],
        "source": [True, False, 0],
        "side_by_side": [True, True, 2.3],
        "both": [True, True, 0],
        "hidden_by_the_user": True,
    }


def test_the_show_mode_takes_the_captures_subject_for_the_source(seen):
    assert seen["surroundings"] == [[False, True, 2.3], [True, False, 115]]


def test_results_of_a_tilted_dataset_keep_their_coordinates_under_an_upright_parent(seen):
    assert seen["tilted"]["own"] == np.eye(4).tolist()
    assert np.array(seen["tilted"]["world"]) @ [0, 1, 0, 0] == pytest.approx([0, 0, 1, 0], abs=1e-6)
    assert seen["tilted"]["empties_left"] == []


def test_the_standard_view_transform_is_one_click(seen):
    assert (seen["standard"], seen["offered_again"]) == ("Standard", False)


def test_a_result_replaces_only_those_of_its_own_subject(seen):
    first, both, again = seen["subjects"]["results"]
    kinds = ("field", "mesh", "volume", "points", "view 0000")
    assert set(first) == {f"NeRF fast {kind}" for kind in kinds}
    assert set(both) == set(again) == set(first) | {f"NeRF fast 2 {kind}" for kind in kinds}
    assert first.items() <= both.items()
    assert {name for name in again if again[name] != both[name]} == set(first)


def test_captures_of_the_same_objects_are_one_subject(seen):
    assert seen["subjects"]["captures"] == ["nerf", "nerf 2", "nerf"]


def test_cycles_renders_the_source_or_the_results_as_the_viewport_shows_them(seen):
    source, results, both = [True, False], [False, True], [True, True]
    assert seen["visibility"] == {
        "made": source,  # Cycles cannot render the field
        "mesh shown": results,
        "for a capture": both,
        "after a capture": results,
        "mesh disabled": source,
        "overridden": True,
        "source": source,
        "result": results,
        "both": both,
        "hidden by the user": both,
    }


def test_a_saved_file_does_not_hold_the_users_name(seen):
    assert seen["shared"]["leaks"] == []


def test_saving_in_place_or_elsewhere_keeps_every_path(seen):
    shared = seen["shared"]
    assert len(shared["before"]) == 5
    assert shared["before"] == shared["after"] == shared["saved as.blend"]


def test_a_copied_project_uses_its_own_files_and_the_same_outside_dataset(seen):
    shared, home = seen["shared"], Path(seen["shared"]["home"])
    original = str(home / "work" / "project")
    assert shared["copy/scene.blend"] == [path.replace(original, str(home / "copy")) for path in shared["before"]]
    assert Path(shared["alone/scene.blend"][0]) == home / "alone" / "run"  # and so it cannot train the original's
    assert Path(shared["appended"]) == home / "copy" / "run"


def test_each_file_that_was_never_saved_has_its_own_output_folder(seen):
    first, same_file, second = seen["shared"]["unsaved"]
    assert first == same_file != second


def test_a_lost_frame_is_requested_again_and_then_reported(seen):
    first, second = seen["lost_frames"]
    assert first is None and "gone.npy is missing" in second


def test_cameras_are_turned_by_the_runs_own_up_when_no_field_is_placed(in_blender, balls_dataset, balls_run, tmp_path):
    run = shutil.copytree(balls_run, tmp_path / "run")
    config = json.loads((run / "config.json").read_text())
    config["scene"]["up"], config["dataset"] = [0, -1, 0], str(balls_dataset)
    (run / "config.json").write_text(json.dumps(config))
    seen = in_blender("results.py", "turned_run", run, balls_dataset)
    assert seen == {
        "view": [0, -1, 0],
        "auto": pytest.approx([0, -1, 0], abs=1e-6),
        "+x": pytest.approx([1, 0, 0], abs=1e-6),
    }


def test_stopping_keeps_trainings_notices_and_marks_its_warnings(in_blender):
    notices, warnings = in_blender("results.py", "stopped_training")
    assert notices == ["Leaving out r_4.png.", "Not right. Give a larger Length.", "Done."]
    assert warnings == notices[1:2]
