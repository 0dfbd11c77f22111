"""The CPU's rasteriser. A thread takes a tile from sorting to its gradients, while all of it is in the cache."""

import functools
from typing import Any

import quadrants as qd
import torch
from torch import Tensor

from ...runtime.kernels import Bytes, Floats, Ints, Static, vectors
from ...runtime.simd import LANES, Vec16s, lane_sums, to_floats
from .cpu_blending import (
    BEHIND,
    BLOCKS,
    CANVAS_ROWS,
    CANVAS_SIZE,
    MEDIAN_DEPTH,
    RGB,
    RGB_GRAD,
    TILE_SIDE,
    TRANSMITTANCE,
    WORK,
    TileQueue,
    blend_tile,
    blend_tile_backward,
)
from .cpu_ray_order import reorder_tile
from .photometric_loss import (
    SAMPLE_COLOUR,
    SAMPLE_COLUMNS,
    SAMPLE_ERROR,
    SAMPLE_USED,
    SAMPLED_LANE,
    LossConfig,
    composite_target,
    over_background,
    over_usual_background,
    pixel_gradient,
    ssim_gradient,
    window_terms,
)
from .rasteriser import Rasteriser, TileGrid, TrainingView
from .screen_space import flag

Blocks: Any = vectors(LANES, qd.i32)


@functools.lru_cache(1)
def _ray_tape(threads: int) -> Tensor:
    return torch.empty(2 * threads * CANVAS_SIZE, LANES, device="cpu")


class CpuRasteriser(Rasteriser):
    tile_side, is_gpu = TILE_SIDE, False

    def blend(self, grid: TileGrid, image: Tensor) -> None:
        _render_tiles(TileQueue.of(self.splats, self.spans, grid), grid, image)

    def backward(self, view: TrainingView, shift: tuple[int, int], config: LossConfig) -> Tensor:
        grid = self.project(view.camera, shift, view.hidden)
        samples = self.splats.new_empty(len(view.pixels), SAMPLE_COLUMNS)
        ray_tape = _ray_tape(torch.get_num_threads()) if view.in_ray_order else self.splats
        _train_tiles(
            *(TileQueue.of(self.splats, self.spans, grid), grid, view.pixels, view.unmasked.view(torch.uint8), config),
            *(samples.view(-1), self.splat_grads, self.has_grads, ray_tape, view.in_ray_order),
        )
        return samples


@qd.func
def _corner(grid: TileGrid, tile: int) -> tuple:
    return tile % grid.across * TILE_SIDE - grid.shift_x, tile // grid.across * TILE_SIDE - grid.shift_y


@qd.kernel(fastcache=True)
def _render_tiles(queue: TileQueue, grid: TileGrid, image: Floats) -> None:
    qd.loop_config(block_dim=1)
    for thread in range(queue.threads):
        turn = qd.atomic_add(queue.next_tile[0], 1)
        while turn < queue.order.shape[0]:
            tile = queue.order[turn]
            left, top = _corner(grid, tile)
            blend_tile(queue, thread, tile, left, top, True)
            for block in range(BLOCKS):
                rows, x, y = thread * CANVAS_SIZE + block * CANVAS_ROWS, left + 4 * (block & 7), top + 4 * (block >> 3)
                opacity = 1 - queue.canvas[rows + TRANSMITTANCE]
                depth = queue.canvas[rows + MEDIAN_DEPTH]
                red, green, blue = [queue.canvas[rows + RGB + k] for k in qd.static(range(3))]
                for lane in qd.static(range(LANES)):
                    if x + lane % 4 < grid.width and y + lane // 4 < grid.height:
                        at = 5 * ((y + lane // 4) * grid.width + x + lane % 4)
                        for k, channel in qd.static(enumerate((red, green, blue, opacity, depth))):
                            image[at + k] = channel[lane]
            turn = qd.atomic_add(queue.next_tile[0], 1)


@qd.kernel(fastcache=True)
def _train_tiles(
    queue: TileQueue,
    grid: TileGrid,
    pixels: Blocks,
    unmasked: Bytes,
    config: LossConfig,
    samples: Floats,
    splat_grads: Vec16s,
    has_grads: Ints,
    ray_tape: Vec16s,
    in_ray_order: Static,
) -> None:
    qd.loop_config(block_dim=1)
    for thread in range(queue.threads):
        turn, base = qd.atomic_add(queue.next_tile[0], 1), thread * CANVAS_SIZE
        while turn < queue.order.shape[0]:
            tile = queue.order[turn]
            left, top = _corner(grid, tile)
            drawn = blend_tile(queue, thread, tile, left, top, False)
            if qd.static(in_ray_order):
                reorder_tile(queue, thread, tile, left, top, drawn, ray_tape, False)
            for window in range(BLOCKS // 4):
                block = (window >> 2 << 4) + 2 * (window & 3)
                _window_loss(queue.canvas, base, block, left, top, grid, pixels, unmasked, config, samples)
            if qd.static(in_ray_order):
                reorder_tile(queue, thread, tile, left, top, drawn, ray_tape, True)
            blend_tile_backward(queue, thread, tile, left, top, drawn, splat_grads, has_grads, ray_tape, in_ray_order)
            turn = qd.atomic_add(queue.next_tile[0], 1)


@qd.func
def _window_loss(
    canvas: Vec16s,
    base: int,
    first_block: int,
    left: int,
    top: int,
    grid: TileGrid,
    pixels: Blocks,
    unmasked: Bytes,
    config: LossConfig,
    samples: Floats,
) -> None:
    """Set RGB_GRAD and BEHIND in a window's four blocks. A pixel that does not count takes its render as its target."""
    sums = [qd.Vector.zero(qd.f32, LANES) for _ in qd.static(range(12))]
    for n in range(4):
        block = first_block + (n & 1) + 8 * (n >> 1)
        rows, x, y = base + block * CANVAS_ROWS, left + 4 * (block & 7), top + 4 * (block >> 3)
        is_inside = 0 <= x < grid.width and 0 <= y < grid.height
        index = qd.select(is_inside, (y >> 2) * ((grid.width + 3) >> 2) + (x >> 2), 0)
        words = pixels[index]
        channels = [words >> 8 * k & 255 for k in qd.static(range(4))]
        rgba = [to_floats(channel) * (1 / 255) for channel in channels]
        target, background = composite_target(rgba, config)
        columns_left = float(grid.width - x) - qd.Vector([lane % 4 + 0.5 for lane in qd.static(range(LANES))])
        rows_left = float(grid.height - y) - qd.Vector([lane // 4 + 0.5 for lane in qd.static(range(LANES))])
        used = flag(qd.min(columns_left, rows_left)) * float(is_inside and unmasked[index] != 0)
        error = 0.0
        for k in qd.static(range(3)):
            colour, transmittance = canvas[rows + RGB + k], canvas[rows + TRANSMITTANCE]
            rendered, by_colour, by_transmittance = over_background(colour, transmittance, background[k], config)
            target[k] = rendered + used * (target[k] - rendered)
            kept = base + WORK + 4 * (3 * n + k)
            canvas[kept], canvas[kept + 1], canvas[kept + 2] = rendered, target[k], used * by_colour
            canvas[kept + 3] = used * (by_colour * colour + by_transmittance * transmittance)
            terms = window_terms(rendered, target[k])
            for term in qd.static(range(4)):
                sums[4 * k + term] = sums[4 * k + term] + terms[term]
            error = error + (rendered[SAMPLED_LANE] - target[k][SAMPLED_LANE]) ** 2 / 3
        if is_inside:
            shown = over_usual_background(target, rgba[3], background, config)
            for k in qd.static(range(3)):
                samples[index * SAMPLE_COLUMNS + SAMPLE_COLOUR + k] = shown[k][SAMPLED_LANE]
            samples[index * SAMPLE_COLUMNS + SAMPLE_ERROR] = error
            samples[index * SAMPLE_COLUMNS + SAMPLE_USED] = used[SAMPLED_LANE]
    totals = lane_sums(sums)
    ssim = [ssim_gradient([totals[4 * k + term] for term in qd.static(range(4))]) for k in qd.static(range(3))]
    for n in range(4):
        rows = base + (first_block + (n & 1) + 8 * (n >> 1)) * CANVAS_ROWS
        behind = qd.Vector.zero(qd.f32, LANES)
        for k in qd.static(range(3)):
            kept = base + WORK + 4 * (3 * n + k)
            grad = pixel_gradient(canvas[kept], canvas[kept + 1], ssim[k], config)
            canvas[rows + RGB_GRAD + k], behind = grad * canvas[kept + 2], behind + grad * canvas[kept + 3]
        canvas[rows + BEHIND] = behind
