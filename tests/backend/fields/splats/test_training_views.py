"""Whole training views, at full size and reduced."""

import numpy as np
import pytest
import torch

from nerfsmith.backend.core.projection import FOCAL, ORTHOGRAPHIC
from nerfsmith.backend.data.training_images import TrainingImages
from nerfsmith.backend.fields.splats.training_views import TrainingViews
from nerfsmith.datasets.cameras import Camera

SIZES = [(20, 12), (271, 262), (150, 131)]


def make_views(device, keyed=False):
    """Return views of noise, and each one's RGBA and its mask at every pixel."""
    random, images, masks, pixels, unmasked = np.random.default_rng(0), [], [], [], []
    for width, height in SIZES:
        rows, columns = -(-height // 4), -(-width // 4)
        image, mask = (
            random.integers(256, size=(4 * rows, 4 * columns, 4), dtype=np.uint8),
            random.random((rows, columns)) > 0.03,
        )
        image[:8, :8, 3] = 0
        pixels.append(image.view(np.int32).reshape(rows, 4, columns, 4).swapaxes(1, 2).reshape(-1, 16))
        unmasked.append(mask.ravel())
        images.append(image[:height, :width])
        masks.append(mask.repeat(4, 0).repeat(4, 1))
    pixels, unmasked = (torch.tensor(np.concatenate(each), device=device) for each in (pixels, unmasked))
    cameras = [Camera(np.eye(4), *size, 100.0, 120.0, 60.0, 48.0) for size in SIZES]
    left_out, key_colour = unmasked.new_zeros(len(SIZES)), (1.0, 1.0, 1.0) if keyed else None
    training = TrainingImages(cameras, ["a", "b", "c"], pixels, unmasked, unmasked, left_out, True, key_colour)
    return TrainingViews(training), images, masks


@pytest.mark.parametrize("keyed", [False, True])
@pytest.mark.parametrize(("index", "asked", "factor"), [(0, 4, 1), (1, 2, 2), (1, 4, 4), (2, 4, 2)])
def test_a_reduced_view_is_a_box_filter_of_the_image(hardware, keyed, index, asked, factor):
    views, images, masks = make_views(hardware.device, keyed)
    view, downscale = views.view(index, asked)
    width, height = (side // factor for side in SIZES[index])
    assert downscale == factor
    assert view.camera[0, FOCAL:ORTHOGRAPHIC].tolist() == [*(np.array([100, 120, 60, 48]) / factor), width, height]

    def boxes(image):
        return image[: height * factor, : width * factor].reshape(height, factor, width, factor, -1)

    rgba, rows, columns = boxes(images[index]).astype(float), -(-height // 4), -(-width // 4)
    weights = np.ones_like(rgba[..., 3:]) if keyed or factor == 1 else rgba[..., 3:]
    colours = (rgba[..., :3] * weights).sum((1, 3)) / weights.sum((1, 3)).clip(1)
    words = view.pixels.cpu().numpy().reshape(rows, columns, 4, 4).swapaxes(1, 2).copy()
    found = words.view(np.uint8).reshape(4 * rows, 4 * columns, 4)[:height, :width]
    np.testing.assert_allclose(found, np.dstack([colours, rgba[..., 3].mean((1, 3))]), atol=0.501, rtol=0)

    unmasked = np.pad(boxes(masks[index]).all((1, 3, 4)), ((0, -height % 4), (0, -width % 4)), "edge")
    assert np.array_equal(view.unmasked.cpu(), unmasked.reshape(rows, 4, columns, 4).all((1, 3)).ravel())


def test_each_epoch_takes_every_view_that_is_not_left_out():
    views = make_views("cpu")[0]
    epochs = [tuple(views.in_turn(3 * epoch + n) for n in range(3)) for epoch in range(8)]
    assert all(sorted(epoch) == [0, 1, 2] for epoch in epochs) and len(set(epochs)) > 1
    views.images.left_out[1] = True
    views.drop_left_out()
    assert sorted(views.in_turn(step) for step in range(4)) == [0, 0, 2, 2]
