"""Viewport frames of a field that is an exact unit ball."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch

from nerfsmith.backend.core.rays import RenderOutput
from nerfsmith.backend.core.scene_space import SceneSpace
from nerfsmith.backend.fields.ray_field import RayField
from nerfsmith.backend.protocol.frame import Frame
from nerfsmith.backend.protocol.requests import RenderViewport
from nerfsmith.backend.render.renderer import Renderer
from nerfsmith.backend.render.viewport import ViewportRenderer
from nerfsmith.backend.runtime.devices import select_hardware
from nerfsmith.backend.runtime.events import run_to_end
from nerfsmith.datasets.cameras import Camera, look_at, similarity_from
from nerfsmith.datasets.dataset import Dataset, View

SIZE, FOCAL = 64, 80.0
SPACE = SceneSpace(centre=(0.0, 0.0, 0.0), scale=1.0, low=(-1, -1, -1), high=(1, 1, 1))
RADIUS = 2.0  # the ball's radius in the scene, and so in the field's object coordinates


def ball_depth(origins, directions, radius):
    """Return the t at which each ray first meets a ball at the origin, or 0 if it misses."""
    a, b, c = (directions**2).sum(-1), (origins * directions).sum(-1), (origins**2).sum(-1) - radius**2
    discriminant = b * b - a * c
    return (-b - abs(discriminant) ** 0.5) / a * (discriminant > 0)


class Ball(RayField):
    create_sampler = batch_size = fit_batch = density = model_state = None

    def render_rays(self, rays):
        depth = ball_depth(rays.origins, rays.directions, 1)
        opacity = ((depth > rays.near[:, 0]) & (depth < rays.far[:, 0])).float()
        return RenderOutput(opacity[:, None] * torch.tensor([1.0, 0.2, 0]), opacity, depth * opacity)


def make_viewport(space=SPACE):
    poses = [look_at(np.array(place), np.zeros(3)) for place in ([4.0, 0, 0], [0, 4.0, 0], [-4.0, 0, 0])]
    views = [View(Camera.from_angle(pose, 8, 8, 0.7), Path()) for pose in poses]
    dataset = Dataset({"train": views}, similarity_from(RADIUS, np.array([10.0, 0, 0])))
    run = SimpleNamespace(config=SimpleNamespace(space=space), read_cameras=lambda: dataset)
    return ViewportRenderer(run, Renderer(Ball(space, select_hardware("cpu"))))


def render_frame(viewport, folder, camera_to_field, focal=FOCAL, **options):
    request = RenderViewport(
        Path(), folder / "f.npy", camera_to_field.tolist(), (SIZE, SIZE), (focal, focal, 30, 34), **options
    )
    return Frame.read_and_delete(run_to_end(viewport.render_request(request))["frame"])


def true_rays(camera_to_field, focal=FOCAL, orthographic=False):
    x, y = np.meshgrid((np.arange(SIZE) + 0.5 - 30) / focal, (34 - 0.5 - np.arange(SIZE)) / focal)
    across, ahead = np.stack([x, y], -1) @ camera_to_field[:3, :2].T, -camera_to_field[:3, 2]
    return camera_to_field[:3, 3] + orthographic * across, ahead + (not orthographic) * across


POSE = look_at(np.array([6.0, -5, 3]), np.zeros(3))


@pytest.mark.parametrize("orthographic", [False, True])
@pytest.mark.parametrize("stretch", [(1, 1, 1), (0.5, 1, 2), (-1, 1.5, 1)])
def test_depth_and_normals_are_true_however_the_field_is_stretched(tmp_path, stretch, orthographic):
    pose, focal = np.diag([*stretch, 1]) @ POSE, 8.0 if orthographic else FOCAL
    frame = render_frame(make_viewport(), tmp_path, pose, focal, orthographic=orthographic, normals=True)
    origins, directions = true_rays(pose, focal, orthographic)
    depth = ball_depth(origins, directions, RADIUS)
    assert 200 < np.count_nonzero(depth) < 0.8 * depth.size
    assert frame.depth == pytest.approx(depth, abs=2e-3)
    assert (frame.rgba[depth > 0] == [255, 51, 0, 255]).all()
    agreement = (frame.normals * (origins + depth[..., None] * directions) / RADIUS).sum(2)
    assert np.median(agreement[depth > 0]) > 0.995
    assert agreement[depth > 0].min() > 0.7
    assert not frame.normals[depth == 0].any()


def test_a_crop_keeps_what_is_inside_its_box(tmp_path):
    low, high = (0.5, -3, -0.4), (3, -0.2, 3)
    frame = render_frame(make_viewport(), tmp_path, POSE, crop=(low, high))
    origins, directions = true_rays(POSE)
    depth = ball_depth(origins, directions, RADIUS)
    points = origins + depth[..., None] * directions
    inside = (depth > 0) & ((points > low) & (points < high)).all(2)
    assert 100 < inside.sum() < 0.7 * np.count_nonzero(depth)
    assert ((frame.rgba[..., 3] > 0) == inside).all()


@pytest.mark.parametrize("distance", [3.0, 8.0, 40.0])
def test_a_field_with_a_fixed_near_and_far_shows_from_any_distance(tmp_path, distance):
    pose = look_at(np.array([0, -distance, 0]), np.zeros(3))
    frame = render_frame(make_viewport(replace(SPACE, near=2.0, far=6.0)), tmp_path, pose)
    assert frame.depth == pytest.approx(ball_depth(*true_rays(pose), RADIUS), abs=0.02)


def test_a_frame_shrinks_to_its_time_and_keeps_its_framing(tmp_path):
    viewport = make_viewport()
    whole = render_frame(viewport, tmp_path, POSE)
    viewport.rays_per_second = SIZE * SIZE
    small = render_frame(viewport, tmp_path, POSE, seconds=0.25)
    assert small.depth.shape == (SIZE / 2, SIZE / 2)
    assert 2 * (np.argwhere(small.depth).mean(0) + 0.5) == pytest.approx(
        np.argwhere(whole.depth).mean(0) + 0.5, abs=0.3
    )


def test_object_coordinates_are_centred_on_the_subject_in_scene_units():
    transform = make_viewport(replace(SPACE, centre=(0.0, 1.0, 0.0), scale=0.5, high=(1, 1, 3))).transform
    assert transform.to_scene == pytest.approx(similarity_from(1, np.array([10, 2, 4])))
    assert transform.half_size == pytest.approx([4, 4, 8])
