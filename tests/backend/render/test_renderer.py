"""Normals that are estimated from a frame's depth."""

from types import SimpleNamespace

import numpy as np
import pytest

from nerfsmith.backend.protocol.frame import Frame
from nerfsmith.backend.render import renderer
from nerfsmith.backend.runtime.devices import select_hardware
from nerfsmith.datasets.cameras import Camera, look_at, similarity_from


@pytest.fixture
def normals_of_balls(balls):
    """A function that estimates the balls' normals from their true depth, with the whole scene moved by `offset`."""
    pose = look_at(np.array([1.0, -3.5, 1.0]), np.zeros(3))
    rgba, depth = balls.trace(pose, 64, 61)
    camera, frame = Camera.from_angle(pose, 64, 61, balls.ANGLE), Frame(rgba, depth.astype(np.float32))
    truth = (pose[:3, 3] + depth[..., None] * balls.directions(pose, 64, 61) - balls.CENTRES[0]) / balls.RADII[0]
    on_ball = np.isclose(np.linalg.norm(truth, axis=2), 1)

    def normals(offset=0.0):
        estimator = renderer.Renderer(SimpleNamespace(hardware=select_hardware("cpu")))
        found = estimator.normals(camera.transformed(similarity_from(1, np.full(3, offset))), frame)
        assert on_ball.sum() > 500 and np.median((found * truth).sum(2)[on_ball]) > 0.999
        return found

    return normals


def test_normals_are_the_same_at_map_coordinates(normals_of_balls):
    np.testing.assert_allclose(normals_of_balls(1e7), normals_of_balls(), atol=1e-4)


def test_normals_are_estimated_a_band_at_a_time_with_no_seams(normals_of_balls, monkeypatch):
    whole, heights, estimate = normals_of_balls(), [], renderer._normals_from_points
    monkeypatch.setattr(renderer, "NORMAL_BAND_PIXELS", 64 * 10)
    monkeypatch.setattr(renderer, "_normals_from_points", lambda *a: heights.append(len(a[0])) or estimate(*a))
    np.testing.assert_allclose(normals_of_balls(), whole, atol=1e-4)
    assert max(heights) == 16
