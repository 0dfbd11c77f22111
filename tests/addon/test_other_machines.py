"""Another working space, Metal, and installing from the repository index, in real bpy."""

from pathlib import Path

import numpy as np
import pytest

SRGB_IN_REC_2020 = [[0.6274, 0.0691, 0.0164], [0.3293, 0.9195, 0.0880], [0.0433, 0.0114, 0.8956]]
FAR_POINTS = [[4e6 + 0.001, 5e5, 6e6 + 0.123], [4e6 + 0.503, 5e5 + 0.007, 6e6 - 0.2]]


@pytest.fixture(scope="module")
def seen(in_blender, archive):
    return in_blender("other_machines.py", "observe", Path(__file__).parents[2], archive, SRGB_IN_REC_2020, FAR_POINTS)


def test_results_are_converted_to_the_working_space(seen):
    assert np.array(seen["red"]) == pytest.approx(np.array([SRGB_IN_REC_2020[0]] * 3), abs=1e-4)


def test_points_at_map_coordinates_keep_their_precision(seen):
    assert np.abs(np.array(seen["far"]) - FAR_POINTS).max() < 1e-6


def test_the_shader_writes_depth_except_where_metal_would_not_compile_it(seen):
    assert seen["depth"] == [False, True, True]


def test_blender_installs_the_add_on_from_the_repository_index(seen):
    assert "bl_ext.releases.nerfsmith" in seen["add-ons"]
