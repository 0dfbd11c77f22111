import numpy as np
import torch

from nerfsmith.backend.core.scene_space import SceneSpace
from nerfsmith.backend.data.pixel_samplers import UniformSampler
from nerfsmith.backend.data.training_images import TrainingImages
from nerfsmith.datasets.cameras import Camera


def drawn(hardware, count, step, one_image):
    """Each pixel's colour is its view, row and column."""
    pixels = torch.cat([torch.cartesian_prod(*map(torch.arange, (3, 8, 12))), torch.full((288, 1), 255)], 1)
    pixels = pixels.byte().view(3, 8, 12, 4).to(hardware.device)
    views = TrainingImages([Camera.from_angle(np.eye(4), 12, 8, 1.0)] * 3, pixels, pixels[:, ::4, ::4, 3] > 0, False)
    batch = UniformSampler(views, SceneSpace(), one_image, crop_steps=5).draw(
        count, step, torch.Generator(hardware.device)
    )
    return {tuple(place) for place in (batch.targets[:, :3] * 255).round().int().tolist()}


def test_rays_are_distinct_pixels_of_one_images_middle_then_all_of_it_or_of_all_images(hardware):
    cropped = drawn(hardware, 24, 4, one_image=True)
    assert {place[1:] for place in cropped} == {(row, column) for row in range(2, 6) for column in range(3, 9)}
    whole = drawn(hardware, 96, 5, one_image=True)
    assert len(whole) == 96 and len({view for view, _, _ in whole}) == 1
    assert len(drawn(hardware, 288, 0, one_image=False)) == 288
