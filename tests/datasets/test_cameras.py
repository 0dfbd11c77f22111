import numpy as np
import pytest

from nerfsmith.datasets.cameras import Camera, focus_point, look_at, similarity_from

POSE = look_at(np.array([0.0, -4.0, 0.0]), np.zeros(3))
POINTS = np.array([[0.3, 0.1, -0.2], [-0.5, 0.4, 0.6]])


def test_a_point_right_of_and_above_the_axis_lands_right_of_and_above_the_centre():
    camera = Camera(POSE, 200, 100, 400, 300, 90, 55)
    assert camera.project(np.array([1.0, 0.0, 0.5])) == pytest.approx([90 + 400 / 4, 55 - 300 / 8])


def test_downscaling_keeps_the_framing_when_the_size_does_not_divide():
    camera = Camera(POSE, 101, 67, 120, 120, 48, 35)
    small = camera.downscaled(4)
    assert (small.width, small.height) == (25, 17)
    assert small.project(POINTS) / [25, 17] == pytest.approx(camera.project(POINTS) / [101, 67])


@pytest.mark.parametrize("orthographic", [False, True])
def test_moving_the_world_and_the_camera_together_keeps_the_picture(orthographic):
    camera = Camera(POSE, 100, 100, 80, 80, 50, 50, orthographic=orthographic)
    move = similarity_from(7.0, np.array([1.0, 2.0, 3.0])) @ look_at(np.ones(3), np.zeros(3))
    moved = POINTS @ move[:3, :3].T + move[:3, 3]
    assert camera.transformed(move).project(moved) == pytest.approx(camera.project(POINTS))


def test_looking_straight_down_is_still_a_rotation():
    rotation = look_at(np.array([0.0, 0.0, 3.0]), np.zeros(3))[:3, :3]
    assert rotation.T @ rotation == pytest.approx(np.eye(3))
    assert np.linalg.det(rotation) == pytest.approx(1)


def test_the_focus_is_where_the_cameras_aim():
    target = np.array([12.0, 13.0, 5.0])
    cameras = [Camera.from_angle(look_at(target + 9 * offset, target), 8, 8, 1.0) for offset in POINTS]
    assert focus_point(cameras) == pytest.approx(target)


@pytest.mark.parametrize("options", [{}, {"orthographic": True}, {"distortion": (-0.2, 0.05, 0.01, -0.02)}])
def test_unproject_inverts_project(options):
    camera = Camera(POSE, 200, 100, 60, 50, 90, 55, **options)
    assert camera.unproject(camera.project(POINTS), POINTS[:, 1] + 4) == pytest.approx(POINTS, abs=1e-6)
    assert camera.sees(POINTS).all() and not camera.sees(POINTS - [0, 8, 0]).any()


@pytest.mark.parametrize(
    "distortion", [(0.1, 0.2, 0, 0), (0.9, -0.3, 0.01, 0), (-0.3, 0.1, 0, 0.01, 0.02, 0.1, 0, 0.01)]
)
def test_undistortion_converges_in_the_corners_of_a_wide_image(distortion):
    camera, corners = Camera(POSE, 100, 100, 50, 50, 50, 50, distortion), np.array([[0.0, 0], [100, 0], [100, 100]])
    assert camera.project(camera.unproject(corners, 1.0)) == pytest.approx(corners, abs=1e-6)
    assert not camera.distortion_folds_back()


def test_every_coefficient_has_its_place_in_opencvs_formula():
    camera = Camera(np.eye(4), 9, 9, 1, 1, 0, 0, (1, 2, 0, 0, 3, 4, 5, 6, 7))
    factor = (1 + 1 / 4 + 2 / 16 + 3 / 64 + 7 / 256) / (1 + 4 / 4 + 5 / 16 + 6 / 64)
    assert camera.project(np.array([0.5, 0, -1])) == pytest.approx([0.5 * factor, 0])


def test_a_pixel_beyond_the_fold_gets_the_ray_at_the_fold():
    camera = Camera(POSE, 100, 100, 50, 50, 50, 50, (0, 0, 0, 0, -1 / 7))  # r - r⁷/7 peaks at r = 1
    assert camera.distortion_folds_back()
    assert camera.normalised_coordinates(np.array([100.0, 50])) == pytest.approx([1, 0], abs=0.02)
