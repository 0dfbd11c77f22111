"""The Train panel's space, background and up, in real bpy and with the real backend."""

import sys
from pathlib import Path

import numpy as np
import pytest

from nerfsmith.backend.runs.run import Run

SAID = "The scene is taken to be "


@pytest.fixture(scope="module")
def seen(in_blender, archive, balls_dataset, tmp_path_factory):
    return in_blender("scene_panel.py", "observe", archive, sys.prefix, balls_dataset, tmp_path_factory.mktemp("out"))


def test_a_colour_and_a_direction_are_offered_only_when_they_are_chosen(seen):
    assert seen["offered"] == [
        ["space", "dataset_background", "up", "keep_bad_views"],
        ["space", "dataset_background", "key_colour", "up", "up_direction", "keep_bad_views"],
    ]


def test_the_panel_says_the_scene_that_its_settings_give(seen):
    assert SAID + "bounded, with a transparent background, and +z up." in seen["auto"]
    assert SAID + "unbounded, with its surroundings as the background, and -y up." in seen["axis"]
    for step in ("inspected", "trained"):
        assert SAID + "unbounded, with a flat #0033ff background, and 0.00,-0.60,0.80 up." in seen[step]


def test_the_run_is_trained_with_the_panels_settings(seen):
    config = Run.open(Path(seen["run"])).config
    assert (config.scene.space, config.settings.keep_bad_views) == ("unbounded", True)
    assert [*config.scene.key_colour, *config.scene.up] == pytest.approx([0, 0.2, 1, 0, -0.6, 0.8])


def test_a_scene_camera_sees_a_run_upright_even_if_its_field_is_not_in_the_scene(seen):
    assert np.array(seen["placement"])[:3, :3] @ [0, -0.6, 0.8] == pytest.approx([0, 0, 1])


def test_a_direction_of_zero_is_refused(seen):
    assert [("up is '0.0,0.0,0.0'" in text, "Traceback" in text) for text in seen["no direction"]] == [
        (True, False)
    ] * 2
