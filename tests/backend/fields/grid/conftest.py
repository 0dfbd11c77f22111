"""A random grid with a dense twin in plain float64 torch, which runs on the CPU whatever the kernels run on."""

import itertools

import numpy as np
import pytest
import torch

from nerfsmith.backend.core.rays import Rays
from nerfsmith.backend.data.visual_hull import VoxelMask
from nerfsmith.backend.fields.grid.colour_mlp import restore_shader
from nerfsmith.backend.fields.grid.cpu_engine import RayByRay
from nerfsmith.backend.fields.grid.gpu_engine import BatchByBatch
from nerfsmith.backend.fields.grid.marching import MAX_THICKNESS, Stride
from nerfsmith.backend.fields.grid.occupancy import Layout
from nerfsmith.backend.fields.grid.simd import WIDTH
from nerfsmith.backend.fields.grid.voxel_grid import Volume

CORNERS = torch.tensor(list(itertools.product((0, 1), repeat=3)))


class Grid:
    """Random tables on two speckled clumps with empty blocks between them, and rays from inside and outside."""

    CELLS, LOW, CELL = (21, 14, 18), np.array([-1.0, -0.7, -0.9]), 0.1
    STRIDE = Stride(step=0.7, min_weight=0.0, min_transmittance=0.0)

    def __init__(self, hardware):
        torch.manual_seed(0)
        self.hardware, self.device = hardware, hardware.device
        self.occupied = torch.rand(self.CELLS) < 0.7
        self.occupied[6:16] = False
        self.occupied[:, 9:, :9] = False
        vertices = [size + 1 for size in self.CELLS]
        self.log_density, self.features = torch.randn(vertices) + 0.5, torch.randn(*vertices, WIDTH - 1)
        self.volume = Volume.empty(Layout.of(VoxelMask(self.occupied.to(self.device), self.LOW, self.CELL)))
        self.rows = self.volume.layout.used_rows()
        places = (self.volume.layout.positions(self.rows).cpu() - torch.tensor(self.LOW)) / self.CELL
        self.at = places.round().long().unbind(1)
        self.volume.log_density[self.rows] = self.log_density[self.at].to(self.device)
        self.volume.features[self.rows, :-1] = self.features[self.at].to(self.device)
        self.layers = torch.nn.ModuleDict(
            {"layers": torch.nn.ModuleList(torch.nn.Linear(*sizes) for sizes in ((32, 64), (64, 64), (64, 3)))}
        )
        self.shader = restore_shader(self.layers.state_dict(), self.device)
        self.engine = BatchByBatch(self.shader, mixed=False) if hardware.is_gpu else RayByRay(self.shader)
        origins = torch.randn(200, 3)
        self.rays = Rays.between(origins, torch.randn(200, 3) * 0.5 - origins, 0.0, 9.0)
        self.rays.packed[:20, 6:8] = torch.tensor([0.8, 1.3])
        self.rays.packed[20:26, :8] = torch.tensor([-0.73, -0.31, 0.22, 0, 0, 0, 0, 9])
        self.rays.packed[20:26, 3:6] = torch.cat([torch.eye(3), -torch.eye(3)])

    def corners_at(self, points):
        position = (points - torch.tensor(self.LOW)) / self.CELL
        cell = position.floor().long()
        inside = ((cell >= 0) & (cell < torch.tensor(self.CELLS))).all(-1)
        cell = cell * inside[..., None]
        within = (position - cell)[..., None, :].clamp(0, 1)
        shares = torch.where(CORNERS > 0, within, 1 - within).prod(-1)
        return (cell[..., None, :] + CORNERS).unbind(-1), shares, inside & self.occupied[cell.unbind(-1)]

    def twin(self, offsets, log_density, features):
        rays = Rays(self.rays.packed.double())
        directions = torch.where(rays.directions == 0, 1e-12, rays.directions)
        sides = self.LOW, self.LOW + self.CELL * (np.array(self.CELLS) // 4 * 4 + 3)
        entry = torch.minimum(*((torch.tensor(side) - rays.origins) / directions for side in sides)).amax(1, True)
        step = self.STRIDE.step * self.CELL
        path = (torch.arange(80) + offsets[:, None]) * step
        t = entry.maximum(rays.near) + path / directions.norm(dim=1, keepdim=True)
        corners, shares, occupied = self.corners_at(rays.at(t))
        here, blend = (shares * log_density[corners]).sum(-1), (shares[..., None] * features[corners]).sum(-2)
        assert here.exp().max() * step < MAX_THICKNESS
        alpha = 1 - torch.exp(-here.exp() * step * (occupied & (t < rays.far)))
        weights = alpha * torch.cat([torch.ones_like(alpha[:, :1]), 1 - alpha[:, :-1]], 1).cumprod(1)
        opacity, composite = weights.sum(1, True), (weights[..., None] * blend).sum(1)
        hidden = torch.cat([composite, opacity, harmonics(*rays.views.unbind(1))], 1)
        kinked = torch.zeros(len(hidden), dtype=torch.bool)  # rounding decides on which side of a ReLU these fall
        for number, layer in enumerate(self.layers.double()["layers"]):
            kinked |= (hidden.abs() < 1e-4).any(1) & (number > 0)
            hidden = layer(hidden.relu() if number else hidden)
        held = weights.detach()[..., None] * shares
        return {
            "colour": (composite[:, :3] + hidden).sigmoid() * opacity,
            "opacity": opacity[:, 0],
            "depth": (weights * t).sum(1) / opacity[:, 0].clamp_min(1e-10),
            "weights": weights,
            "t": t,
            "kinked": kinked,
            "nearest": tuple(axis.gather(-1, shares.argmax(-1, True))[..., 0] for axis in corners),
            "spread": (weights[:, :, None] * weights[:, None] * (path[:, :, None] - path[:, None]).abs()).sum(),
            "density_roughness": (held * (log_density[corners] - here[..., None]) ** 2).sum(),
            "feature_roughness": (held[..., None] * (features[corners] - blend[..., None, :]) ** 2).sum(),
        }

    @staticmethod
    def assert_close(actual, expected, tolerance=3e-4):
        torch.testing.assert_close(actual.cpu().double(), expected.cpu().double(), rtol=tolerance, atol=tolerance)


def harmonics(x, y, z):
    second = 2 * x * y, 2 * y * z, 2 * z * x, x * x - y * y, 1.5 * z * z - 0.5
    third = x**3 - 3 * x * y * y, 3 * x * x * y - y**3, 5.2 * x * y * z, 2.6 * z * (x * x - y * y)
    polar = 0.72 * x * (5 * z * z - 1), 0.72 * y * (5 * z * z - 1), 2.5 * z**3 - 1.5 * z
    return torch.stack([torch.ones_like(x), x, y, z, *second, *third, *polar], 1)


@pytest.fixture
def grid(hardware):
    return Grid(hardware)
