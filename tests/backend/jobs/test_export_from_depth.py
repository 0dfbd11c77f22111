"""Geometry from a field that has no density, tested on shapes that are ray-traced here."""

import io
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
import trimesh

from nerfsmith.backend.config.results import ExportSettings
from nerfsmith.backend.core.rays import RenderOutput
from nerfsmith.backend.core.scene_space import Contraction, Ndc, SceneSpace
from nerfsmith.backend.fields.base import Field
from nerfsmith.backend.jobs.export import extraction
from nerfsmith.backend.protocol.requests import Export
from nerfsmith.backend.runtime.devices import select_hardware
from nerfsmith.backend.runtime.events import run_to_end
from nerfsmith.datasets.cameras import Camera, look_at, similarity_from
from nerfsmith.datasets.dataset import Dataset, View
from nerfsmith.datasets.errors import UserError

TURN = tuple(map(tuple, trimesh.transformations.rotation_matrix(0.6, [0, 0, 1])[:3, :3]))
BOUNDED = SceneSpace((0.1, 0.0, 0.0), 2.0, TURN, low=(-2.4,) * 3, high=(2.4,) * 3)
UNBOUNDED = replace(BOUNDED, warp=Contraction())
RESOLUTION, VOXEL = 48, 0.05


class Ball:
    def __init__(self, centre, radius):
        self.centre, self.radius, self.area = np.array(centre), radius, 4 * np.pi * radius**2

    def distance(self, points):
        return np.linalg.norm(points - self.centre, axis=-1) - self.radius

    def trace(self, origins, directions):
        offsets = origins - self.centre
        a, b, c = (directions**2).sum(-1), (directions * offsets).sum(-1), (offsets**2).sum(-1) - self.radius**2
        return (-b - np.sqrt(b * b - a * c) * np.sign(c)) / a


class Block:
    def __init__(self, centre, half):
        self.centre, self.half, self.area = np.array(centre), np.array(half), 8 * np.dot(half, np.roll(half, 1))

    def distance(self, points):
        beyond = abs(points - self.centre) - self.half
        return np.linalg.norm(beyond.clip(0), axis=-1) + beyond.max(-1).clip(max=0)

    def trace(self, origins, directions):
        middle, reach = (self.centre - origins) / directions, abs(self.half / directions)
        enter, leave = (middle - reach).max(-1), (middle + reach).min(-1)
        return np.where(enter < leave, enter, np.nan)


SHAPES = [Ball((0.5, 0, 0.1), 0.45), Ball((-0.4, 0.5, 0.6), 0.25), Block((-0.55, -0.3, -0.3), (0.3, 0.4, 0.25))]


def colour_at(points):
    return 0.5 + 0.4 * np.sin(3 * points + [0, 2, 4])


def distance_to(shapes, points):
    return np.min([abs(shape.distance(points)) for shape in shapes], 0)


class TracedField(Field):
    """Each pixel averages two rays, so the depth on an edge lies between two surfaces, as that of Gaussians does."""

    start_training = train_step = state = drop_left_out_views = None

    def __init__(self, shapes=SHAPES, space=BOUNDED, hardware=None, spoil=lambda camera, depth: depth, opacity=1.0):
        super().__init__(space, hardware or select_hardware("cpu"))
        self.shapes, self.spoil, self.opacity = shapes, spoil, opacity

    def render(self, camera):
        pixels = np.dstack(np.meshgrid(np.arange(camera.width), np.arange(camera.height)))
        pixels = np.stack([pixels + 0.25, pixels + 0.75])
        origins = camera.unproject(pixels, 0.0)
        directions = camera.unproject(pixels, 1.0) - origins
        with np.errstate(all="ignore"):
            depths = np.array([shape.trace(origins, directions) for shape in self.shapes])
        depths = np.where(depths > 0, depths, np.inf).min(0)
        hits, depths = np.isfinite(depths), np.nan_to_num(depths, posinf=0)
        colour = (colour_at(origins + depths[..., None] * directions) * hits[..., None]).mean(0)
        depth = self.spoil(camera, depths.sum(0) / hits.sum(0).clip(1))
        images = colour * self.opacity, hits.mean(0) * self.opacity, depth
        return RenderOutput(*(torch.tensor(each, dtype=torch.float32, device=self.hardware.device) for each in images))


def cameras_at(heights, count=8):
    """Return cameras on a ring at each of `heights`, which look at the origin."""
    angles = np.arange(count * len(heights)) * 2.4
    positions = np.stack([3.5 * np.cos(angles), 3.5 * np.sin(angles), np.repeat(heights, count)], 1)
    return [Camera.from_angle(look_at(position, np.zeros(3)), 60, 50, 0.8) for position in positions]


ALL_ROUND, ABOVE = cameras_at([-3, 0.3, 3]), cameras_at([1.5, 3.5])


def exported(field, cameras=ALL_ROUND, name="mesh.ply", **settings):
    run = SimpleNamespace(
        read_cameras=lambda: Dataset({"train": [View(camera, None) for camera in cameras]}),
        config=SimpleNamespace(settings=SimpleNamespace(preset="splats", radius=None)),
    )
    request = Export(Path("run"), Path(name), ExportSettings(RESOLUTION, **settings))
    content, _ = run_to_end(extraction.extract_geometry(request, run, field))
    return trimesh.load(io.BytesIO(content), "ply", process=False) if name.endswith(".ply") else content


def assert_is_the_shapes(mesh, tolerance):
    errors = distance_to(SHAPES, mesh.vertices)
    assert errors.mean() < tolerance * VOXEL and errors.max() < 1.5 * VOXEL
    assert mesh.area == pytest.approx(sum(shape.area for shape in SHAPES), rel=0.15)
    assert mesh.is_watertight and mesh.body_count == len(SHAPES) and mesh.volume > 0
    assert abs(mesh.visual.vertex_colors[:, :3] / 255 - colour_at(mesh.vertices)).mean() < 0.02


def test_noisy_depth_and_a_few_wrong_views_still_give_the_shapes():
    random = np.random.default_rng(0)

    def spoil(camera, depth):
        errors = {tuple(ALL_ROUND[view].position): error for view, error in ((3, -0.5), (12, 0.5), (20, -0.12))}
        return depth + errors.get(tuple(camera.position), 0) + random.normal(0, VOXEL / 2, depth.shape)

    assert_is_the_shapes(exported(TracedField(spoil=spoil)), 0.3)


@pytest.mark.parametrize(
    "lens", [{"distortion": (-0.2, 0, 0.01, 0)}, {"orthographic": True, "focal_x": 20, "focal_y": 20}], ids=str
)
def test_any_lens_gives_the_shapes(lens):
    assert_is_the_shapes(exported(TracedField(), [replace(camera, **lens) for camera in ALL_ROUND]), 0.2)


def test_a_side_that_no_camera_sees_is_open_unless_the_mesh_is_closed():
    ball = [Ball((0, 0, 0), 0.8)]
    mesh, closed = (exported(TracedField(ball), cameras_at([3, 6]), closed=closed) for closed in (False, True))
    assert not mesh.is_watertight and np.quantile(distance_to(ball, mesh.vertices), 0.9) < VOXEL
    assert closed.is_watertight and closed.body_count == 1


def test_an_unbounded_scene_has_its_subject_and_ground_and_nothing_between_them_and_the_background():
    scene = [*SHAPES, Block((0, 0, -1.55), (30, 30, 1)), Ball((0, 0, 0), 12)]
    vertices = exported(TracedField(scene, UNBOUNDED), ABOVE).vertices
    assert abs(vertices).max() < 3 and np.median(distance_to(scene, vertices)) < VOXEL / 2
    assert distance_to(scene, vertices[vertices[:, 2] > -0.5]).max() < 2 * VOXEL
    assert all((abs(shape.distance(vertices)) < VOXEL).sum() > 100 for shape in scene[:-1])


def test_a_forward_facing_scene_has_no_curtain_between_its_layers():
    scene = [Ball((0.3, 0.1, -2), 0.4), Block((0, 0, -4), (9, 9, 1))]
    poses = (similarity_from(1, np.array([x, y, 0])) for x in (-0.3, 0.3) for y in (-0.3, 0.3))
    cameras = [Camera(pose, 40, 40, 40, 40, 20, 20) for pose in poses]
    vertices = exported(TracedField(scene, SceneSpace(warp=Ndc((2.0, 2.0)))), cameras).vertices
    assert np.quantile(distance_to(scene, vertices), 0.8) < 0.03
    assert (abs(scene[0].distance(vertices)) < 0.05).sum() > 100 and (abs(vertices[:, 2] + 3) < 0.05).sum() > 1000
    assert not ((vertices[:, 2] < -2.4) & (vertices[:, 2] > -2.9)).any()


def test_a_small_box_has_finer_detail_than_the_training_pixels_and_nothing_outside_it():
    box = (0.4, -0.1, 0.45, 0.6, 0.1, 0.65)
    mesh = exported(TracedField(), cameras_at([3]), box=box)
    np.testing.assert_allclose(mesh.bounds[:, :2], np.reshape(box, (2, 3))[:, :2], atol=0.01)
    assert np.median(distance_to(SHAPES, mesh.vertices)) < 0.002


@pytest.mark.parametrize("box", [(0.8, 0.8, 0.8, 1, 1, 1), (0, 0, 90, 1, 1, 91)], ids=["empty", "out of frame"])
def test_a_box_with_nothing_in_it_is_refused(box):
    with pytest.raises(UserError, match="nothing solid in that box"):
        exported(TracedField(), ABOVE, box=box)


def test_a_lower_threshold_keeps_what_is_faint():
    with pytest.raises(UserError, match="lower the threshold"):
        exported(TracedField(opacity=0.4), ABOVE)
    assert_is_the_shapes(exported(TracedField(opacity=0.4), threshold=0.5), 0.3)


def test_a_volume_is_opaque_at_the_surface_and_empty_outside_it(monkeypatch):
    monkeypatch.setattr(extraction, "encode_vdb", lambda *arguments: arguments)
    grids, index_to_scene = exported(TracedField(SHAPES[:1]), name="volume.vdb")
    voxels, density = grids["density"]
    distances = SHAPES[0].distance(trimesh.transform_points(voxels, index_to_scene))
    assert 0 < distances.max() < 1.3 * VOXEL
    assert density.sum() * VOXEL**3 / SHAPES[0].area > 3  # the mean optical depth through the shell


def test_exact_depth_gives_the_shapes_in_their_colours_on_each_device(hardware):
    assert_is_the_shapes(exported(TracedField(hardware=hardware)), 0.2)
