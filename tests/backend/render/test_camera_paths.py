"""Orbits, camera paths from files, and the upright orientation of results."""

import json
import math
from pathlib import Path

import numpy as np
import pytest
from scipy.spatial.transform import Rotation

from nerfsmith.backend.render.camera_paths import orbit_cameras, read_camera_path
from nerfsmith.datasets.cameras import Camera, look_at, similarity_from
from nerfsmith.datasets.dataset import Dataset, View
from nerfsmith.datasets.errors import UserError
from nerfsmith.datasets.orientation import upright_in_scene

TILT = np.eye(4)  # the datasets are rotated and shifted by this, so that their up is not z
TILT[:3, :3], TILT[:3, 3] = Rotation.from_euler("xyz", [70, 20, 45], degrees=True).as_matrix(), (5, -2, 1)
DEFAULT_CAMERA = Camera.from_angle(np.eye(4), 40, 30, 0.7)


def make_dataset(positions, targets, world=TILT, **options):
    poses = (world @ look_at(*pair) for pair in zip(*np.broadcast_arrays(positions, targets), strict=True))
    return Dataset({"train": [View(Camera.from_angle(pose, 40, 30, 0.7), Path()) for pose in poses]}, **options)


def ring(degrees, count=24):
    """Return positions around z at a distance of 3, whose elevations cycle through `degrees`."""
    around, up = np.linspace(0, 2 * math.pi, count, endpoint=False), np.radians(np.resize(degrees, count))
    return 3 * np.stack([np.cos(up) * np.cos(around), np.cos(up) * np.sin(around), np.sin(up)], 1)


def untilted_orbit(dataset, count=8):
    return [camera.transformed(np.linalg.inv(TILT)) for camera in orbit_cameras(dataset, count)]


@pytest.mark.parametrize(("trained", "expected"), [([10], 10), ([65], 65), ([5, 20, 40, 70], 30)])
def test_an_orbit_circles_the_datasets_own_up_at_an_elevation_that_was_trained(trained, expected):
    cameras = untilted_orbit(make_dataset(ring(trained), np.zeros(3)))
    for camera in cameras:
        assert math.degrees(math.asin(camera.position[2] / 3)) == pytest.approx(expected, abs=0.1)
        assert camera.project(np.zeros(3)) == pytest.approx([20, 15])
        assert camera.camera_to_world[2, 0] == pytest.approx(0, abs=1e-3)  # the camera has no roll
    assert np.mean([camera.position[:2] for camera in cameras], 0) == pytest.approx([0, 0], abs=1e-2)


def test_an_orbit_looks_outwards_if_the_training_cameras_did():
    for camera in untilted_orbit(make_dataset(ring([0]), 2 * ring([0]))):
        assert camera.forward == pytest.approx(camera.position / 3, abs=1e-3)


@pytest.mark.parametrize("parallel", [False, True])
def test_a_forward_facing_orbit_stays_among_the_cameras(parallel):
    positions = np.random.default_rng(0).uniform(-1, 1, (30, 3)) * [1, 0.1, 0.5]
    cameras = untilted_orbit(make_dataset(positions, positions * parallel + [0, 6, 0]), 40)
    visited = np.array([camera.position for camera in cameras])
    assert (np.abs(visited) < [1, 0.2, 0.5]).all()
    assert np.ptp(visited[:, 0]) > 0.8
    assert min(camera.forward[1] for camera in cameras) > 0.98


def test_results_are_turned_upright_unless_they_belong_on_a_captured_source():
    photos = make_dataset(ring([20]), np.zeros(3))
    assert (upright_in_scene(photos) @ TILT)[:3, 2] == pytest.approx([0, 0, 1], abs=1e-3)
    captured = make_dataset(ring([20]), np.zeros(3), dataset_to_scene=similarity_from(2, np.ones(3)))
    assert upright_in_scene(captured) == pytest.approx(np.eye(4))


def nerfstudio_path(folder, fov=90, **changes):
    pose = [1, 0, 0, 7, 0, 0, -1, 0, 0, 1, 0, 0, 0, 0, 0, 1]  # at x = 7, looking along y
    content = {"camera_type": "perspective", "render_width": 200, "render_height": 100, "seconds": 0.5}
    content["camera_path"] = [{"camera_to_world": pose, "fov": fov, "aspect": 9}] * 3
    (folder / "path.json").write_text(json.dumps(content | changes))
    return folder / "path.json"


def test_a_nerfstudio_path_has_rows_first_and_a_vertical_angle_in_degrees(tmp_path):
    path = read_camera_path(nerfstudio_path(tmp_path), DEFAULT_CAMERA)
    assert path.cameras[2].project(np.array([8.0, 2, 2])) == pytest.approx([125, 0])
    assert (path.fps, path.fov_warning) == (6, "")


def test_a_fov_that_looks_like_radians_gets_a_warning_with_its_value_in_degrees(tmp_path):
    vertical = math.degrees(2 * math.atan(50 / Camera.from_angle(np.eye(4), 200, 100, 0.69).focal_y))
    assert f"write {vertical:.2f}" in read_camera_path(nerfstudio_path(tmp_path, fov=0.69), DEFAULT_CAMERA).fov_warning


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"fov": 180}, "between 0 and 180"),
        ({"camera_type": "fisheye"}, "fisheye"),
        ({"camera_path": []}, "no frames"),
        ({"camera_path": [{"fov": 50}]}, "camera_to_world"),
        ({"camera_path": [{"fov": 50, "camera_to_world": [0] * 16}]}, "matrix"),
        ({"render_width": 0}, "positive"),
        ({"render_height": None}, "not usable"),
    ],
)
def test_a_broken_path_is_refused_with_its_cause(tmp_path, changes, cause):
    with pytest.raises(UserError, match=rf"path\.json.*{cause}"):
        read_camera_path(nerfstudio_path(tmp_path, **changes), DEFAULT_CAMERA)
