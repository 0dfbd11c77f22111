import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nerfsmith.datasets.framing import enclosing_sphere, fit_subject
from nerfsmith.datasets.rigs import build_rig, spiral_poses

COUNTS = {"train": 100, "val": 100, "test": 200}
LAYOUTS = ["hemisphere", "sphere"]


def positions(cameras):
    return np.array([camera.position for camera in cameras])


@pytest.mark.parametrize("layout", LAYOUTS)
def test_cameras_match_the_papers(layout):
    for camera in (camera for cameras in build_rig(layout, COUNTS, 800, 800, 0).values() for camera in cameras):
        assert camera.position == pytest.approx(-4.0311 * camera.forward, abs=1e-4)
        assert camera.focal_x == pytest.approx(1111.11, abs=0.01)
        assert camera.camera_to_world[2, 0] == pytest.approx(0) and camera.camera_to_world[2, 1] > 0


def test_the_spiral_passes_through_the_published_test_cameras():
    published = {0: [0.0, 2.7373, 2.9593], 24: [-2.9794, 0.1874, 2.7089], 96: [0.9942, 3.8722, 0.5172]}  # from lego
    poses = spiral_poses("hemisphere", 200)
    for number, position in published.items():
        assert poses[number][:3, 3] == pytest.approx(position, abs=1e-3)


@pytest.mark.parametrize(("layout", "fraction_below"), [("hemisphere", 0), ("sphere", 0.5)])
def test_every_split_covers_the_layout(layout, fraction_below):
    for cameras in build_rig(layout, COUNTS, 8, 8, 0).values():
        assert (positions(cameras)[:, 2] < 0).mean() == pytest.approx(fraction_below, abs=0.02)
        assert (positions(cameras)[:, :2] < 0).mean(0) == pytest.approx([0.5, 0.5], abs=0.05)


@pytest.mark.parametrize("spacing", ["even", "random"])
@pytest.mark.parametrize("band", [(-20, 35), (30, 30)])
def test_every_split_keeps_to_an_elevation_range_and_spans_it(spacing, band):
    for cameras in build_rig("sphere", COUNTS, 8, 8, 0, spacing, band).values():
        elevations = np.degrees([np.arcsin(-camera.forward[2]) for camera in cameras])
        assert band[0] - 1e-6 <= elevations.min() < band[0] + 4 and band[1] - 4 < elevations.max() <= band[1] + 1e-6


def test_even_spacing_leaves_smaller_gaps_than_random():
    def widest_gap(spacing):
        probes = positions(build_rig("sphere", COUNTS | {"train": 500}, 8, 8, 5)["train"])
        train = positions(build_rig("sphere", COUNTS, 8, 8, 0, spacing)["train"])
        return np.linalg.norm(probes[:, None] - train, axis=-1).min(1).max()

    assert widest_gap("even") < 0.8 * widest_gap("random")


@pytest.mark.parametrize("count", [1, 2, 7, 12, 100])
def test_a_forward_grid_stands_on_one_plane_and_turns_with_the_azimuth(count):
    cameras = build_rig("forward", COUNTS | {"train": count}, 8, 8, 0, azimuth=90)
    assert len(np.unique(positions(cameras["train"]), axis=0)) == count
    for split in cameras.values():
        assert positions(split)[:, 0] == pytest.approx(4.0311, abs=1e-4)
        assert min(-camera.forward[0] for camera in split) > 0.9


@pytest.mark.parametrize("spacing", ["even", "random"])
@pytest.mark.parametrize("layout", [*LAYOUTS, "spiral", "forward"])
def test_splits_share_no_pose(layout, spacing):
    train, val, test = map(positions, build_rig(layout, COUNTS, 8, 8, 0, spacing).values())
    for first, second in ((train, val), (train, test), (val, test)):
        assert np.linalg.norm(first[:, None] - second, axis=-1).min() > 1e-3


def test_a_splits_poses_depend_on_the_seed_and_not_on_other_splits():
    def training(seed, **counts):
        return positions(build_rig("sphere", COUNTS | counts, 8, 8, seed)["train"])

    assert np.array_equal(training(1), training(1, val=0, test=3))
    assert not np.allclose(training(1), training(2))


def test_the_enclosing_sphere_is_not_drawn_towards_a_dense_cluster():
    cluster = np.random.default_rng(0).normal([0.8, 0, 0], 0.02, (1000, 3))
    centre, radius = enclosing_sphere(np.vstack([cluster, [[-1, 0, 0], [1, 0, 0]]]))
    assert centre == pytest.approx([0, 0, 0], abs=0.02) and radius == pytest.approx(1, abs=0.01)


def test_the_enclosing_sphere_of_a_tetrahedron_is_exact():
    corners = np.array([[1.0, 1, 1], [1, -1, -1], [-1, 1, -1], [-1, -1, 1]])
    centre, radius = enclosing_sphere(np.vstack([corners / 2, corners]) + 7)
    assert centre == pytest.approx([7, 7, 7]) and radius == pytest.approx(3**0.5)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(st.integers(0, 1000), st.floats(-3, 3), st.sampled_from([(80, 80), (160, 90), (60, 100)]))
def test_any_subject_fills_the_image_unclipped(seed, log_size, size):
    random = np.random.default_rng(seed)
    points = (random.normal(size=(50, 3)) * random.uniform(0.01, 1, 3) + random.normal(0, 20, 3)) * 10**log_size
    to_scene = fit_subject(points, *size)
    pixels = np.array([c.transformed(to_scene).project(points) for c in build_rig("sphere", COUNTS, *size, 0)["train"]])
    assert (pixels > 0).all() and (pixels < size).all()
    assert np.linalg.norm(pixels - np.divide(size, 2), axis=-1).max() > 0.95 * min(size) / 2
    assert np.abs((points - to_scene[:3, 3]) / to_scene[0, 0]).max() < 1.5
