"""The up direction is found however the cameras were held or flown."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

import nerfsmith
from nerfsmith.backend.render.camera_paths import orbit_cameras
from nerfsmith.datasets.cameras import Camera, look_at
from nerfsmith.datasets.orientation import estimate_up

COUNT = 48
RANDOM = np.random.default_rng(0).uniform(-1, 1, (4, COUNT))
WORLD = Rotation.from_euler("xyz", [115, 20, 45], degrees=True).as_matrix()  # this turns the true up away from any axis
TRUE_UP = WORLD[:, 2]


def in_world(poses, rolls):
    """Roll each pose anticlockwise by its angle in degrees, as the photographer sees it, and move it into WORLD."""
    poses = np.array(poses)
    angles = np.broadcast_to(rolls, len(poses))[:, None]
    poses[:, :3, :3] = poses[:, :3, :3] @ Rotation.from_euler("z", angles, degrees=True).as_matrix()
    poses[:, :3] = WORLD @ poses[:, :3]
    return poses


def walk_around(heights, target=(0, 0, 0), arc=360):
    angles = np.radians(np.linspace(-arc / 2, arc / 2, COUNT, endpoint=False))
    eyes = np.column_stack([3 * np.cos(angles), 3 * np.sin(angles), np.resize(heights, COUNT)])
    return [look_at(eye, np.array(target, float)) for eye in eyes]


def degrees_from_true_up(up):
    assert np.linalg.norm(up) == pytest.approx(1)
    return np.degrees(np.arccos(np.clip(up @ TRUE_UP, -1, 1)))


def estimate(poses):
    return estimate_up([Camera.from_angle(pose, 16, 12, 0.7) for pose in poses])


def write_photos(folder, poses, orientations):
    """Write photos that are stored in landscape, as a phone stores them, with these EXIF orientations."""
    frames, noise = [], np.random.default_rng(0).integers(256, size=(12, 16, 3), dtype=np.uint8)
    for number, (pose, orientation) in enumerate(zip(poses, np.resize(orientations, COUNT).tolist(), strict=True)):
        exif = Image.Exif()
        exif[ExifTags.Base.Orientation] = orientation
        Image.fromarray(noise).save(folder / f"{number:02}.jpg", exif=exif)
        frames.append({"file_path": f"{number:02}.jpg", "transform_matrix": pose.tolist()})
    (folder / "transforms.json").write_text(json.dumps({"camera_angle_x": 0.7, "w": 16, "h": 12, "frames": frames}))
    return folder


@pytest.mark.parametrize(
    ("rolls", "tolerance"),
    [
        pytest.param(0, 0.5, id="landscape"),
        pytest.param(5 * RANDOM[0], 2, id="landscape by hand"),
        pytest.param(-90 + 5 * RANDOM[0], 2, id="portrait"),
        pytest.param(np.resize([0, 90, 0, -90, -90], COUNT) + 5 * RANDOM[0], 2, id="mixed"),
        pytest.param(np.where(np.arange(COUNT) < 6, 40, 0), 1, id="a few askew"),
        pytest.param(180 * RANDOM[0], 5, id="random roll"),
    ],
)
def test_up_is_found_from_a_walk_around_a_subject(rolls, tolerance):
    assert degrees_from_true_up(estimate(in_world(walk_around([0.5, 1.5, 2.5]), rolls))) < tolerance


@pytest.mark.parametrize("headings", [[0, 180], [0, 90, 180, 270], 180 * RANDOM[0]], ids=["rows", "grid", "any"])
def test_up_is_found_from_a_drone_that_looks_straight_down(headings):
    poses = np.tile(np.eye(4), (COUNT, 1, 1))
    poses[:, :3, :3] = Rotation.from_euler("xy", 2 * RANDOM[2:].T, degrees=True).as_matrix()
    poses[:, :3, 3] = [(x, y, 10) for x in range(6) for y in range(8)]
    assert degrees_from_true_up(estimate(in_world(poses, np.resize(headings, COUNT)))) < 2


@pytest.mark.parametrize("rolls", [[0], [0, 0, -90], [0, 0, 90, 0, -90]])
def test_level_cameras_that_face_one_way_are_not_taken_for_a_drone(rolls):
    assert degrees_from_true_up(estimate(in_world(walk_around([0.0], arc=10), np.resize(rolls, COUNT)))) < 2


def test_an_estimate_that_is_nearly_an_axis_becomes_that_axis():
    poses = in_world(walk_around([1.0]), 3 * RANDOM[0])
    poses[:, :3] = [[1, 0, 0], [0, 0, -1], [0, 1, 0]] @ WORLD.T @ poses[:, :3]
    assert estimate(poses).tolist() == [0, -1, 0]


@pytest.mark.parametrize(
    ("rolls", "orientations"), [([-90], [6]), ([90], [8]), ([180], [3]), ([0, -90, 90, 180], [1, 6, 8, 3])]
)
def test_exif_tells_up_where_the_poses_alone_cannot(tmp_path, rolls, orientations):
    """Level cameras that all face one way look the same in landscape and in portrait."""
    write_photos(tmp_path, in_world(walk_around([0.0], arc=10), np.resize(rolls, COUNT)), orientations)
    assert degrees_from_true_up(np.array(nerfsmith.inspect(tmp_path, quiet=True)["up"])) < 1


@pytest.mark.parametrize(
    ("heights", "subject_height"),
    [([1.2, 1.6], 0.3), ([3.2, 3.4], 0.0), ([0.2, 0.4], 3.0)],
    ids=["from the side", "from above", "from below"],
)
def test_the_orbit_of_portrait_photos_is_upright_and_above_the_ground(tmp_path, heights, subject_height):
    write_photos(tmp_path, in_world(walk_around(heights, (0, 0, subject_height)), -90), [6])
    up = tuple(nerfsmith.inspect(tmp_path, quiet=True)["up"])
    for camera in orbit_cameras(replace(nerfsmith.load_dataset(tmp_path), up=up), 12):
        assert heights[0] - 0.05 < camera.position @ TRUE_UP < heights[1] + 0.05
        right, top, _ = TRUE_UP @ camera.camera_to_world[:3, :3]
        assert abs(right) < 0.02 and top > 0.5
        assert (camera.width, camera.height) == (12, 16)
        assert camera.sees(subject_height * TRUE_UP[None]).all()
