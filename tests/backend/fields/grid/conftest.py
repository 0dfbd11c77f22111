"""A random grid, with the engine of the device under test and the torch engine in float64 on the CPU beside it."""

import itertools

import numpy as np
import pytest
import torch

from nerfsmith.backend.config.grid import GridConfig
from nerfsmith.backend.core.rays import Rays
from nerfsmith.backend.core.voxel_mask import VoxelMask
from nerfsmith.backend.fields.grid.colour_mlp import restore_mlp
from nerfsmith.backend.fields.grid.cpu_engine import CpuEngine
from nerfsmith.backend.fields.grid.gpu_engine import GpuEngine
from nerfsmith.backend.fields.grid.marching import MarchConfig
from nerfsmith.backend.fields.grid.occupancy import OccupancyGrid
from nerfsmith.backend.fields.grid.simd import NUM_FEATURES
from nerfsmith.backend.fields.grid.torch_engine import TorchEngine
from nerfsmith.backend.fields.grid.voxel_grid import VoxelGrid

CORNERS = torch.tensor(list(itertools.product((0, 1), repeat=3)))


class Scene:
    """Random values on two speckled clumps with empty blocks between them, and rays from inside and outside.

    The values are also kept as dense arrays, which share none of the sparse grid's indexing.
    """

    SHAPE = (21, 14, 18)
    MARCH = MarchConfig(step_size=0.7, min_weight=0.0, min_transmittance=0.0)

    def __init__(self, hardware, contracted=False):
        torch.manual_seed(0)
        self.hardware, self.device, self.contracted = hardware, hardware.device, contracted
        self.low, self.voxel_size = np.array([-1.0, -0.7, -0.9]) * (1 + contracted), 0.1 * (1 + contracted)
        self.occupied = torch.rand(self.SHAPE) < 0.7
        self.occupied[6:16] = False
        self.occupied[:, 9:, :9] = False
        vertices = [size + 1 for size in self.SHAPE]
        self.log_density, self.features = torch.randn(vertices) + 0.5, torch.randn(*vertices, NUM_FEATURES)
        self.grid = self._sparse_grid(self.device, torch.float32)
        self.layers = torch.nn.ModuleList(torch.nn.Linear(*sizes) for sizes in ((32, 64), (64, 64), (64, 3)))
        self.mlp = restore_mlp(self.layers.state_dict(prefix="layers."), self.device)
        self.engine = GpuEngine(self.mlp, GridConfig(), False) if hardware.is_gpu else CpuEngine(self.mlp, GridConfig())
        self.reference_grid = self._sparse_grid("cpu", torch.float64)
        self.reference = TorchEngine(self.mlp.cpu().double(), GridConfig())
        origins = torch.randn(200, 3)
        self.rays = Rays.between(origins, torch.randn(200, 3) * 0.5 - origins, 0.0, 9.0)
        self.rays.packed[:20, 6:8] = torch.tensor([0.8, 1.3])
        self.rays.packed[20:26, :8] = torch.tensor([-0.73, -0.31, 0.22, 0, 0, 0, 0, 9])
        self.rays.packed[20:26, 3:6] = torch.cat([torch.eye(3), -torch.eye(3)])

    def _sparse_grid(self, device, dtype):
        mask = VoxelMask(self.occupied.to(device), self.low, self.voxel_size)
        empty = VoxelGrid.empty(OccupancyGrid.from_mask(mask, self.contracted))
        grid = VoxelGrid(empty.occupancy, *(table.to(dtype) for table in list(vars(empty).values())[1:]))
        self.vertices = grid.occupancy.active_vertices().cpu()
        positions = grid.occupancy.vertex_positions(self.vertices.to(device)).cpu()
        self.ijk = ((positions - torch.tensor(self.low)) / self.voxel_size).round().long().unbind(1)
        grid.log_density[self.vertices] = self.log_density[self.ijk].to(device, dtype)
        grid.features[self.vertices, :-1] = self.features[self.ijk].to(device, dtype)
        return grid

    def dense_corners(self, points):
        """Return indices into the dense arrays, trilinear weights, and whether each point's voxel is occupied."""
        position = (points - torch.tensor(self.low)) / self.voxel_size
        voxel = position.floor().long()
        inside = ((voxel >= 0) & (voxel < torch.tensor(self.SHAPE))).all(-1)
        voxel = voxel * inside[..., None]
        within = (position - voxel)[..., None, :].clamp(0, 1)
        weights = torch.where(CORNERS > 0, within, 1 - within).prod(-1)
        return (voxel[..., None, :] + CORNERS).unbind(-1), weights, inside & self.occupied[voxel.unbind(-1)]

    @staticmethod
    def assert_close(actual, expected, tolerance=3e-4):
        torch.testing.assert_close(actual.cpu().double(), expected.cpu().double(), rtol=tolerance, atol=tolerance)


@pytest.fixture
def scene(hardware):
    return Scene(hardware)


@pytest.fixture(params=[False, True], ids=["bounded", "contracted"])
def any_scene(hardware, request):
    return Scene(hardware, request.param)
