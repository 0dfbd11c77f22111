"""The GPU's rasteriser. Each stage is a pass over the whole image, and a step waits for the device only once."""

import quadrants as qd
import torch
from torch import Tensor

from ...runtime.kernels import Bytes, Floats, Floats2, Fours, Ints
from ...runtime.simd import LANES
from .gpu_binning import TILE_SIDE, TileLists
from .gpu_blending import TILE_PIXELS, blend_buckets_backward, blend_pixel, pixel_place
from .gpu_ray_order import blend_in_ray_order
from .photometric_loss import (
    SAMPLE_COLOUR,
    SAMPLE_COLUMNS,
    SAMPLE_ERROR,
    SAMPLE_USED,
    SAMPLED_LANE,
    WINDOW_PIXELS,
    LossConfig,
    composite_target,
    over_background,
    over_usual_background,
    pixel_gradient,
    ssim_gradient,
    window_terms,
)
from .rasteriser import Rasteriser, TileGrid, TrainingView
from .screen_space import peak_depth


class GpuRasteriser(Rasteriser):
    tile_side, is_gpu = TILE_SIDE, True

    def blend(self, grid: TileGrid, image: Tensor) -> None:
        _render_pixels(TileLists.of(self.splats, self.spans, grid), grid, image)

    def backward(self, view: TrainingView, shift: tuple[int, int], config: LossConfig) -> Tensor:
        grid, new_empty = self.project(view.camera, shift, view.hidden), self.splats.new_empty
        lists = TileLists.of(self.splats, self.spans, grid)
        canvas = new_empty(grid.across * grid.down * TILE_PIXELS, 4)
        grads = self.splat_grads.view(-1), self.has_grads
        if view.in_ray_order:
            blend_in_ray_order(lists, grid, False, canvas, *grads)
            samples = _apply_loss(grid, view, config, canvas)
            blend_in_ray_order(lists, grid, True, canvas, *grads)
        else:
            states = new_empty(len(lists.bucket_tiles) * TILE_PIXELS, 4)
            _blend_pixels(lists, grid, states, canvas)
            samples = _apply_loss(grid, view, config, canvas)
            blend_buckets_backward(lists, grid, states, canvas, *grads)
        return samples


@qd.kernel(fastcache=True)
def _render_pixels(lists: TileLists, grid: TileGrid, image: Floats) -> None:
    qd.loop_config(block_dim=256)
    for pixel in range(grid.across * grid.down * TILE_PIXELS):
        x, y, is_inside = pixel_place(grid, pixel)
        if is_inside:
            state, median = blend_pixel(lists, grid, pixel, None, False)
            depth = 0.0
            if median >= 0:
                depth = peak_depth(lists.splats, median * LANES, x + 0.5, y + 0.5)
            for k, channel in qd.static(enumerate((state[0], state[1], state[2], 1 - state[3], depth))):
                image[5 * (y * grid.width + x) + k] = channel


@qd.kernel(fastcache=True)
def _blend_pixels(lists: TileLists, grid: TileGrid, states: Fours, canvas: Fours) -> None:
    qd.loop_config(block_dim=256)
    for pixel in range(canvas.shape[0]):
        state, _median = blend_pixel(lists, grid, pixel, states, True)
        canvas[pixel] = state


def _apply_loss(grid: TileGrid, view: TrainingView, config: LossConfig, canvas: Tensor) -> Tensor:
    """Replace the pixels' states by their gradients, and return the samples."""
    ssim = canvas.new_empty(len(canvas) // WINDOW_PIXELS, 9)  # each channel's result of `ssim_gradient`
    samples = canvas.new_empty(len(view.pixels), SAMPLE_COLUMNS)
    _loss_gradients(grid, view.pixels.view(-1), view.unmasked.view(torch.uint8), config, canvas, ssim, samples)
    return samples


@qd.func
def _training_pixel(grid: TileGrid, pixels: Ints, unmasked: Bytes, pixel: int) -> tuple:
    """Return a pixel's RGBA, 1.0 if it counts, and the index of its block in the view, or -1 outside the view."""
    x, y, is_inside = pixel_place(grid, pixel)
    left, top = x & ~3, y & ~3
    block, word, used = -1, 0, 0.0
    if 0 <= left < grid.width and 0 <= top < grid.height:
        block = (y >> 2) * ((grid.width + 3) >> 2) + (x >> 2)
        word, used = pixels[block * LANES + pixel % LANES], qd.select(is_inside and unmasked[block] != 0, 1.0, 0.0)
    return qd.Vector([(word >> 8 * k & 255) * (1 / 255) for k in qd.static(range(4))]), used, block


@qd.kernel(fastcache=True)
def _loss_gradients(
    grid: TileGrid, pixels: Ints, unmasked: Bytes, config: LossConfig, canvas: Fours, ssim: Floats2, samples: Floats2
) -> None:
    """A pixel that does not count takes its render as its target."""
    qd.loop_config(block_dim=32)
    for window in range(ssim.shape[0]):
        sums = [[0.0 for _term in qd.static(range(4))] for _k in qd.static(range(3))]
        for pixel in range(window * WINDOW_PIXELS, (window + 1) * WINDOW_PIXELS):
            rgba, used, _block = _training_pixel(grid, pixels, unmasked, pixel)
            target, background = composite_target(rgba, config)
            state = canvas[pixel]
            for k in qd.static(range(3)):
                rendered, _by_colour, _by_transmittance = over_background(state[k], state[3], background[k], config)
                wanted = rendered + used * (target[k] - rendered)
                terms = window_terms(rendered, wanted)
                for term in qd.static(range(4)):
                    sums[k][term] = sums[k][term] + terms[term]
        for k in qd.static(range(3)):
            ssim[window, 3 * k], ssim[window, 3 * k + 1], ssim[window, 3 * k + 2] = ssim_gradient(sums[k])

    qd.loop_config(block_dim=256)
    for pixel in range(canvas.shape[0]):
        rgba, used, block = _training_pixel(grid, pixels, unmasked, pixel)
        target, background = composite_target(rgba, config)
        state, grads, error = canvas[pixel], qd.Vector.zero(qd.f32, 4), 0.0
        for k in qd.static(range(3)):
            rendered, by_colour, by_transmittance = over_background(state[k], state[3], background[k], config)
            target[k] = rendered + used * (target[k] - rendered)
            of_window = [ssim[pixel // WINDOW_PIXELS, 3 * k + n] for n in qd.static(range(3))]
            grad = used * pixel_gradient(rendered, target[k], of_window, config)
            grads[k], grads[3] = (
                grad * by_colour,
                grads[3] + grad * (by_colour * state[k] + by_transmittance * state[3]),
            )
            error = error + (rendered - target[k]) ** 2 / 3
        canvas[pixel] = grads
        if block >= 0 and pixel % LANES == SAMPLED_LANE:
            shown = over_usual_background(target, rgba[3], background, config)
            for k in qd.static(range(3)):
                samples[block, SAMPLE_COLOUR + k] = shown[k]
            samples[block, SAMPLE_ERROR], samples[block, SAMPLE_USED] = error, used
