"""From the splats' gradients on the screen to the Gaussians' own, and Adam's step on those that the view showed.

As in `screen_space.py`, a value is a vector of 16 Gaussians on a CPU, and a number on a GPU. Positions move in widths
of a pixel, and rotations about the Gaussian's own axes. Scales and opacities step in log and logit space, but are
stored as they are, so no kernel needs an exponential for them.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import quadrants as qd

from ...core.projection import FOCAL, ORTHOGRAPHIC
from ...runtime.kernels import Floats2, Ints, Static
from ...runtime.simd import LANES, transpose
from .blending_gradients import BY_COLOUR, BY_LEVEL, BY_U, BY_UU, BY_UV, BY_V, BY_VV, UNSIGNED, WEIGHT
from .blending_space import to_srgb
from .gaussians import MAX_OPACITY, PIXEL_VARIANCE
from .harmonics import DC, NUM_COEFFICIENTS
from .screen_space import (
    COLOUR,
    DEPTH,
    LINEAR_LIGHT,
    NEAR_PLANE,
    TO_CAMERA,
    any_set,
    flag,
    load_columns,
    project_axes,
    project_centre,
    screen_covariance,
    view_basis,
    whitening,
)
from .tables import (
    COLOUR_COLUMNS,
    GRAD_COLOUR,
    GRAD_OPACITY,
    GRAD_POSITION,
    GRAD_ROTATION,
    GRAD_SCALE,
    GRADIENT_SUM,
    MEAN,
    MEAN_WEIGHT,
    MOMENT_COLUMNS,
    NUM_GRADS,
    OPACITY,
    POSITION,
    PRODUCT,
    ROTATION,
    SCALE,
    SHAPE_COLUMNS,
    SQUARE,
    SQUARE_WEIGHT,
    VIEW_COUNT,
    WEIGHT_SUM,
    cell,
    packets_type,
)

MIN_WEIGHT = 0.01  # a view that gives a Gaussian less blending weight than this, in pixels, does not step it
MAX_SCALE = 1000.0  # in the field's units. A Gaussian of a plain sky would grow until its determinant overflowed
MAX_HARMONIC = 1.0  # SPZ files and Blender hold no larger coefficient


@dataclass(frozen=True)
class UpdateConfig:
    """The settings of one step, with the schedules applied. `config/splats.py` explains them."""

    position_lr: float
    near_camera_weight: float
    near_camera_range: float
    position_damping: float
    scale_lr: float
    rotation_lr: float
    opacity_lr: float
    colour_lr: float
    harmonics_lr: float
    opacity_decay: float
    beta1: float
    beta2: float
    epsilon: float
    min_scale: float
    max_elongation: float
    pixel_scale: float  # the size of a full-size image's pixel over that of this view's


@qd.func
def _load_rows(rows: Static, item: int, is_gpu: Static) -> Any:
    loaded = [rows[LANES * item + n] for n in qd.static(range(LANES))]
    if qd.static(not is_gpu):
        by_column = transpose(loaded)
        for n in qd.static(range(LANES)):
            loaded[n] = by_column[n]
    return loaded


@qd.func
def _shape_gradients(camera: Floats2, position: Static, scales: Static, rotation: Static, sums: Static) -> tuple:
    """Return the gradients of the position, the log scales and the turns, and the width of a pixel at the Gaussian."""
    _x, _y, _depth, zoom, lens, u, v = project_centre(camera, position)
    axes_x, axes_y, axes_z = project_axes(camera, rotation, zoom, lens, u, v)
    xx, xy, yy, determinant, filtered = screen_covariance(axes_x, axes_y, scales)
    p, q, r = whitening(xy, yy, filtered)
    grad_x, grad_y = 2 * p * sums[BY_U], 2 * (q * sums[BY_U] + r * sums[BY_V])

    # This is twice the gradient of the covariance. The terms in BY_LEVEL are for the opacity that the filter takes.
    bare, blurred = sums[BY_LEVEL] / determinant, sums[BY_LEVEL] / filtered
    mixed = q * sums[BY_UU] + r * sums[BY_UV]
    grad_xx = 4 * p * p * sums[BY_UU] + (bare - blurred) * yy - blurred * PIXEL_VARIANCE
    grad_xy = 4 * p * mixed - (bare - blurred) * xy
    grad_yy = 4 * (q * mixed + r * (q * sums[BY_UV] + r * sums[BY_VV])) + (bare - blurred) * xx
    grad_yy = grad_yy - blurred * PIXEL_VARIANCE
    by_x = [(grad_xx * axes_x[k] + grad_xy * axes_y[k]) * (scales[k] * scales[k]) for k in qd.static(range(3))]
    by_y = [(grad_xy * axes_x[k] + grad_yy * axes_y[k]) * (scales[k] * scales[k]) for k in qd.static(range(3))]
    by_scale = [by_x[k] * axes_x[k] + by_y[k] * axes_y[k] for k in qd.static(range(3))]
    by_turn = [
        by_x[j] * axes_x[k] + by_y[j] * axes_y[k] - by_x[k] * axes_x[j] - by_y[k] * axes_y[j]
        for j, k in qd.static(((1, 2), (2, 0), (0, 1)))
    ]

    # In perspective, the position also moves the Jacobian. The lens's second derivatives are left out.
    perspective = 1 - camera[0, ORTHOGRAPHIC]
    shear = perspective * zoom
    grad_x = grad_x - shear * (by_x[0] * axes_z[0] + by_x[1] * axes_z[1] + by_x[2] * axes_z[2])
    grad_y = grad_y - shear * (by_y[0] * axes_z[0] + by_y[1] * axes_z[1] + by_y[2] * axes_z[2])
    right, down = zoom * (lens[0] * grad_x + lens[2] * grad_y), zoom * (lens[1] * grad_x + lens[3] * grad_y)
    forward = 0.0 - right * u - down * v - shear * (by_scale[0] + by_scale[1] + by_scale[2])
    by_position = [
        camera[0, at] * right + camera[0, at + 4] * down + camera[0, at + 8] * forward
        for at in qd.static(range(TO_CAMERA, TO_CAMERA + 3))
    ]
    return by_position, by_scale, by_turn, 1 / (zoom * camera[0, FOCAL])


@qd.func
def _adam(moments: Static, item: int, grads: Static, active: Static, config: UpdateConfig, is_gpu: Static) -> tuple:
    """Return Adam's directions, and the colour's without momentum. They are zero where a Gaussian is not `active`."""
    rate_1, rate_2 = active * (1 - config.beta1), active * (1 - config.beta2)
    mean_weight = _average(moments, cell(item, MEAN_WEIGHT, MOMENT_COLUMNS, is_gpu), 1.0, rate_1)
    square_weight = _average(moments, cell(item, SQUARE_WEIGHT, MOMENT_COLUMNS, is_gpu), 1.0, rate_2)
    correction, unbias = active * qd.sqrt(square_weight), 1 / qd.max(mean_weight, 1e-6)
    means = [
        _average(moments, cell(item, MEAN + n, MOMENT_COLUMNS, is_gpu), grads[n], rate_1)
        for n in qd.static(range(NUM_GRADS))
    ]
    squares = [
        _average(moments, cell(item, SQUARE + n, MOMENT_COLUMNS, is_gpu), grads[n] * grads[n], rate_2)
        for n in qd.static(range(NUM_GRADS))
    ]
    gains = [correction / qd.sqrt(square + config.epsilon**2 * square_weight + 1e-30) for square in squares]
    products = [
        _average(
            moments, cell(item, PRODUCT + k, MOMENT_COLUMNS, is_gpu), grads[(k + 1) % 3] * grads[(k + 2) % 3], rate_2
        )
        for k in qd.static(range(3))
    ]
    whitened = _whiten(means, squares, products, config.epsilon**2 * square_weight + 1e-30, config.position_damping)
    directions = [each * (unbias * correction) for each in whitened] + [
        means[n] * unbias * gains[n] for n in qd.static(range(GRAD_SCALE, NUM_GRADS))
    ]
    return directions, [grads[n] * gains[n] for n in qd.static(range(GRAD_COLOUR, NUM_GRADS))]


@qd.func
def _whiten(mean: Static, squares: Static, products: Static, floor: Static, damping: float) -> Any:
    """Divide the position's mean gradient by its second moment's matrix, as Gauss-Newton would.

    A far Gaussian is seen from one side, and has little gradient along that line. This lets it move as freely in depth.
    """
    scale = 2 / (squares[0] + squares[1] + squares[2] + floor)
    xx, yy, zz = [squares[k] * scale + damping for k in qd.static(range(3))]
    yz, zx, xy = [products[k] * scale for k in qd.static(range(3))]
    cofactors = [
        [yy * zz - yz * yz, yz * zx - xy * zz, xy * yz - yy * zx],
        [yz * zx - xy * zz, xx * zz - zx * zx, zx * xy - xx * yz],
        [xy * yz - yy * zx, zx * xy - xx * yz, xx * yy - xy * xy],
    ]
    gain = (1 + damping) * qd.sqrt(scale) / (xx * cofactors[0][0] + xy * cofactors[0][1] + zx * cofactors[0][2])
    return [gain * (row[0] * mean[0] + row[1] * mean[1] + row[2] * mean[2]) for row in cofactors]


@qd.func
def _average(table: Static, index: int, value: Static, rate: Static) -> Any:
    average = table[index] + rate * (value - table[index])
    table[index] = average
    return average


@qd.func
def _exp(small: Static) -> Any:
    x = qd.min(qd.max(small, -1.0), 1.0)
    return 1 + x * (1 + x * (0.5 + x * (1 / 6)))


@qd.func
def _limit_scales(scales: Static, smallest: Static, max_elongation: float) -> Any:
    """Keep a Gaussian from becoming thinner than the views can show, or a needle. It may still become a disc."""
    a, b, c = [qd.min(qd.max(scale, smallest), MAX_SCALE) for scale in scales]
    middle = qd.max(qd.min(a, b), qd.min(qd.max(a, b), c))
    return [qd.min(scale, max_elongation * middle) for scale in (a, b, c)]


@qd.func
def _turned(rotation: Static, turn: Static) -> Any:
    """Multiply a quaternion by (1, turn / 2), and normalise it."""
    w, x, y, z = rotation
    i, j, k = [0.5 * angle for angle in turn]
    product = [
        w - x * i - y * j - z * k,
        x + w * i + y * k - z * j,
        y + w * j + z * i - x * k,
        z + w * k + x * j - y * i,
    ]
    inverse_length = 1 / qd.sqrt(product[0] ** 2 + product[1] ** 2 + product[2] ** 2 + product[3] ** 2)
    return [part * inverse_length for part in product]


@functools.cache
def update_kernel(on_gpu: bool) -> Callable[..., None]:
    Packets: Any = packets_type(on_gpu)

    @qd.kernel(fastcache=True)
    def step_gaussians(
        is_gpu: Static,
        shapes: Packets,
        colours: Packets,
        moments: Packets,
        splats: Packets,
        splat_grads: Packets,
        has_grads: Ints,
        camera: Floats2,
        config: UpdateConfig,
    ) -> None:
        qd.loop_config(block_dim=256)
        for item in range(qd.raw_div(shapes.shape[0], SHAPE_COLUMNS)):  # on Vulkan, // fails in a loop's bounds
            if has_grads[item >> 4 * is_gpu]:
                sums = _load_rows(splat_grads, item, is_gpu)
                for n in qd.static(range(LANES)):
                    splat_grads[LANES * item + n] = 0.0 * sums[0]
                active = flag(sums[WEIGHT] - MIN_WEIGHT)
                if any_set(active, is_gpu):
                    _step(shapes, colours, moments, splats, item, sums, active, camera, config, is_gpu)

    return step_gaussians


@qd.func
def _step(
    shapes: Static,
    colours: Static,
    moments: Static,
    splats: Static,
    item: int,
    sums: Static,
    active: Static,
    camera: Floats2,
    config: UpdateConfig,
    is_gpu: Static,
) -> None:
    position = load_columns(shapes, item, POSITION, 3, SHAPE_COLUMNS, is_gpu)
    scales = load_columns(shapes, item, SCALE, 3, SHAPE_COLUMNS, is_gpu)
    rotation = load_columns(shapes, item, ROTATION, 4, SHAPE_COLUMNS, is_gpu)
    opacity, pixel_size = load_columns(shapes, item, OPACITY, 2, SHAPE_COLUMNS, is_gpu)
    by_position, by_scale, by_turn, pixel_here = _shape_gradients(camera, position, scales, rotation, sums)
    splat = _load_rows(splats, item, is_gpu)
    # A colour that was clamped at zero may only rise.
    by_colour = [
        qd.min(sums[BY_COLOUR + k], flag(splat[COLOUR + k]) * qd.max(sums[BY_COLOUR + k], 0.0))
        for k in qd.static(range(3))
    ]
    if camera[0, LINEAR_LIGHT] > 0:
        for k in qd.static(range(3)):
            by_colour[k] = by_colour[k] / to_srgb(splat[COLOUR + k])[1]
    by_shape = [each * pixel_size for each in by_position] + by_scale + by_turn
    nearness = qd.max(1 - splat[DEPTH] / qd.max(config.near_camera_range, NEAR_PLANE), 0.0)
    by_level = sums[BY_LEVEL] + config.near_camera_weight * nearness * sums[WEIGHT]
    grads = by_shape + [by_level * (1 - opacity)] + by_colour  # noqa: RUF005
    steps, colour_steps = _adam(moments, item, grads, active, config, is_gpu)

    pixel_size = qd.min(pixel_size, pixel_here * config.pixel_scale + (1 - active) * pixel_size)
    stride = config.position_lr * pixel_size
    moved = [position[k] - stride * steps[GRAD_POSITION + k] for k in qd.static(range(3))]
    scaled = [scales[k] * _exp(0.0 - config.scale_lr * steps[GRAD_SCALE + k]) for k in qd.static(range(3))]
    turn = [-config.rotation_lr * steps[GRAD_ROTATION + k] for k in qd.static(range(3))]
    odds = opacity * _exp(0.0 - config.opacity_lr * steps[GRAD_OPACITY] - config.opacity_decay * active)
    new_opacity = qd.min(odds / (1 - opacity + odds), MAX_OPACITY)
    smallest = config.min_scale * pixel_size
    limited = _limit_scales(scaled, smallest, config.max_elongation)
    shape = moved + limited + _turned(rotation, turn) + [new_opacity, pixel_size]
    for column in qd.static(range(SHAPE_COLUMNS)):
        shapes[cell(item, column, SHAPE_COLUMNS, is_gpu)] = shape[column]

    for k in qd.static(range(3)):
        _add(colours, cell(item, k, COLOUR_COLUMNS, is_gpu), steps[GRAD_COLOUR + k] * (-config.colour_lr / DC))
    if config.harmonics_lr > 0:
        # The higher harmonics share their channel's second moment and have no momentum, so they need no memory.
        basis = view_basis(camera, position)
        rates = [config.harmonics_lr * step for step in colour_steps]
        for n in qd.static(range(NUM_COEFFICIENTS - 1)):
            for k in qd.static(range(3)):
                at = cell(item, 3 + 3 * n + k, COLOUR_COLUMNS, is_gpu)
                colours[at] = qd.min(qd.max(colours[at] - rates[k] * basis[n], -MAX_HARMONIC), MAX_HARMONIC)
    for column, amount in qd.static(((VIEW_COUNT, active), (WEIGHT_SUM, sums[WEIGHT]), (GRADIENT_SUM, sums[UNSIGNED]))):
        _add(moments, cell(item, column, MOMENT_COLUMNS, is_gpu), amount)


@qd.func
def _add(table: Static, index: int, amount: Static) -> None:
    table[index] = table[index] + amount  # += would be atomic in Quadrants 1.3
