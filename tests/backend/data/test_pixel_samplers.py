import numpy as np
import pytest
import torch

from nerfsmith.backend.core.scene_space import Contraction, SceneSpace
from nerfsmith.backend.data.pixel_samplers import ErrorSampler, UniformSampler
from nerfsmith.backend.data.training_images import TrainingImages
from nerfsmith.datasets.cameras import Camera


@pytest.fixture
def images(hardware):
    """Each pixel's colour is its view, row and column."""
    pixels = torch.cat([torch.cartesian_prod(*map(torch.arange, (3, 8, 12))), torch.full((288, 1), 255)], 1)
    tiles = pixels.byte().view(torch.int32).view(3, 2, 4, 3, 4).transpose(2, 3).reshape(18, 16).to(hardware.device)
    cameras, everywhere = [Camera.from_angle(np.eye(4), 12, 8, 1.0)] * 3, tiles.new_ones(18, dtype=torch.bool)
    left_out = everywhere.new_zeros(3)
    return TrainingImages(cameras, ["a", "b", "c"], tiles, everywhere, everywhere, left_out, has_alpha=False)


def pixels_of(batch):
    pixels = (batch.targets[:, :3] * 255).round().int()
    assert torch.equal(batch.view_indices, pixels[:, 0])
    return {tuple(pixel) for pixel in pixels.tolist()}


def test_rays_are_distinct_pixels_of_one_images_middle_then_all_of_it_or_of_all_images(images):
    def drawn(count, step, one_image):
        sampler = UniformSampler(images, SceneSpace(), one_image, crop_steps=5)
        return pixels_of(sampler.draw(count, step, torch.Generator(images.pixels.device)))

    cropped = drawn(24, 4, one_image=True)
    assert {pixel[1:] for pixel in cropped} == {(row, column) for row in range(2, 6) for column in range(3, 9)}
    whole = drawn(96, 5, one_image=True)
    assert len(whole) == 96 and len({view for view, _, _ in whole}) == 1
    assert len(drawn(288, 0, one_image=False)) == 288


def test_pixels_with_a_high_error_are_drawn_more_often_and_the_weights_undo_that(images):
    sampler = ErrorSampler(images, SceneSpace(warp=Contraction()), coherent=False, state={})
    generator, size = torch.Generator(images.pixels.device), 1 << 17
    first = sampler.draw(size, 0, generator)
    assert len(pixels_of(first)) == 288
    sampler.record_errors((first.view_indices == 1).float())
    second = sampler.draw(size, 1, generator)
    in_hard_view, weights = (second.view_indices == 1).float(), second.inverse_sampling_prob
    # With errors of 0, 1 and 0, the probabilities go with the root of each error plus 5% of their mean.
    assert float(in_hard_view.mean()) == pytest.approx(61**0.5 / (61**0.5 + 2), abs=0.01)
    assert float(in_hard_view @ weights / weights.sum()) == pytest.approx(1 / 3, abs=0.01)
