import numpy as np
import torch

import nerfsmith
from nerfsmith.backend.core.contraction import CONTRACTED_EXTENT, contains_contracted, uncontract
from nerfsmith.backend.data.unbounded_init import initial_occupancy
from nerfsmith.datasets.cameras import Camera

from .capture_sets import look_at, write_split


def ring(angles, radius, height):
    return np.stack([radius * np.cos(angles), radius * np.sin(angles), np.full(len(angles), height)], 1)


def test_the_whole_ring_of_a_few_cameras_starts_clear():
    cameras = [
        Camera(look_at(position), 100, 100, 80, 80, 50, 50) for position in ring(np.arange(8) * np.pi / 4, 3, 0.5)
    ]
    mask = initial_occupancy(cameras, None, torch.device("cpu"))
    occupied = uncontract((mask.occupied.nonzero().numpy() + 0.5) * mask.voxel_size - CONTRACTED_EXTENT)
    path = ring(np.linspace(0, 2 * np.pi, 90), 3, 0.5)
    assert np.linalg.norm(occupied[:, None] - path, axis=2).min() > 0.7
    assert (np.abs(occupied).max(1) < 1).sum() * mask.voxel_size**3 > 7  # nearly all of the subject's cube is kept


def photograph_pillar(balls, pose, size=64):
    """A red pillar from z = -1.2 to 1.5, on a patterned floor under a dark sky. Also returns its mask."""
    rays, eye = balls.directions(pose, size, size), pose[:3, 3]
    a, b = np.square(rays[..., :2]).sum(2), rays[..., :2] @ eye[:2]
    reach = b * b - a * (eye[:2] @ eye[:2] - 0.25**2)
    height = eye[2] + rays[..., 2] * (-b - np.sqrt(reach.clip(0))) / a
    pillar = (reach > 0) & (height > -1.2) & (height < 1.5)
    floor = eye + rays * ((-1.2 - eye[2]) / np.minimum(rays[..., 2], -1e-6))[..., None]
    light = np.exp(-np.linalg.norm(floor, axis=2) / 6) * (
        0.7 + 0.15 * np.sin(3 * floor[..., 0]) * np.sin(3 * floor[..., 1])
    )
    colour = np.where(pillar[..., None], [0.8, 0.15, 0.1] + 0.1 * np.sin(5 * height)[..., None], 0.1 + light[..., None])
    return (255 * colour).astype(np.uint8), pillar


def test_a_ring_of_twelve_opaque_views_gives_one_whole_object(balls, tmp_path):
    angles = np.arange(12) * np.pi / 6
    for split, each in (("train", angles), ("test", angles[::4] + np.pi / 12)):
        poses = [look_at(position) for position in ring(each, 4.5, 0.8)]
        images, pillars = zip(*(photograph_pillar(balls, pose) for pose in poses), strict=True)
        write_split(tmp_path / "data", split, poses, images, balls.ANGLE)
    nerfsmith.train(tmp_path / "data", tmp_path / "run", steps=400, device="cpu", quiet=True)
    assert min(view["psnr"] for view in nerfsmith.evaluate(tmp_path / "run", quiet=True)["per_view"]) > 22
    run = nerfsmith.load_run(tmp_path / "run")
    for camera, pillar in zip(run.cameras["test"], pillars, strict=True):
        depth = run.render(camera).depth
        assert (np.abs(depth[pillar] - 4.3) < 0.7).mean() > 0.9  # its top too, which is outside the central cube


def test_a_point_is_found_in_the_voxel_that_it_is_contracted_into():
    occupied = torch.rand(16, 16, 16, generator=torch.Generator().manual_seed(0)) < 0.5
    voxels = np.indices(occupied.shape).reshape(3, -1).T
    centres = (voxels + 0.5) / 4 - CONTRACTED_EXTENT
    is_used = (np.abs(centres) > 1).sum(1) <= 1  # contraction fills only the inner cube and its six slabs
    found = contains_contracted(occupied, torch.from_numpy(uncontract(centres[is_used])))
    assert found.tolist() == occupied.flatten()[is_used].tolist()
