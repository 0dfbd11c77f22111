"""The part of a GPU's trial that tests the kernels of Gaussian splats."""

import torch
from torch.nn.functional import normalize

from ....datasets.cameras import Camera
from ...config.splats import SplatConfig
from ...core.scene_space import SceneSpace
from ...data.training_images import images_from_renders
from ...fields.splats.field import SplatField, create_rasteriser
from ...fields.splats.schedule import SplatSchedule
from ...fields.splats.seeding import SurfacePoints, seed_gaussians
from ...fields.splats.torch_rasteriser import rasterise
from ...io.images import Pixels
from ...runtime.devices import Hardware

SEEDS, STEPS = 300, 150
SEED_RADIUS, SEED_PIXEL_SIZE = 0.6, 0.08


def train_splats(cameras: list[Camera], images: list[Pixels], held_out: Camera, hardware: Hardware) -> list[Pixels]:
    """Train splats on a subject at the origin. Return a novel view by the kernels, and by plain torch on the CPU.

    They begin as a small grey sphere, so they must move, grow and take on colour.
    """
    device, config = hardware.device, SplatConfig()
    generator = torch.Generator(device).manual_seed(0)
    positions = SEED_RADIUS * normalize(torch.randn(4 * SEEDS, 3, device=device, generator=generator))
    points = SurfacePoints(
        positions, torch.full_like(positions, 0.5), torch.full_like(positions[:, 0], SEED_PIXEL_SIZE)
    )
    rasteriser = create_rasteriser(seed_gaussians(points, SEEDS, config, generator), hardware)
    field = SplatField(SceneSpace(), hardware, SplatSchedule(config, 2 * SEEDS, SEEDS, SEEDS), rasteriser=rasteriser)
    field.start_training(images_from_renders(cameras, images, device))
    for step in range(STEPS):
        field.train_step(step, step / STEPS, generator.manual_seed(step))
    renders = field.render(held_out), rasterise(field.tables.gaussians().to_host(), held_out)
    return [each.straight_rgba().cpu().numpy() for each in renders]
