"""Projecting Gaussians onto the screen, by EWA splatting, and finding their colours for a camera.

These kernel functions serve both kinds of device: a value is a vector of 16 Gaussians on a CPU, and a number on a GPU.
So they never branch on a Gaussian, and their flags are 0.0 or 1.0.
"""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
import quadrants as qd
import torch
from torch import Tensor

from ....datasets.cameras import OPENCV_TO_OPENGL, Array, Camera
from ....datasets.distortion import COEFFICIENTS
from ...core.projection import CENTRE, DISTORTION, FOCAL, ORTHOGRAPHIC, SIZE, camera_table, distort
from ...runtime.kernels import Floats, Floats2, Static
from ...runtime.simd import LANES, lane_sum, transpose
from .blending_space import log, to_linear
from .gaussians import MIN_ALPHA, PIXEL_VARIANCE, rotation_matrix
from .harmonics import DC, NUM_COEFFICIENTS, sh_basis
from .tables import COLOUR_COLUMNS, OPACITY, POSITION, ROTATION, SCALE, SHAPE_COLUMNS, cell, packets_type

# A splat camera is a camera table of one row, with these further columns. TO_CAMERA and TO_CROP are matrices [3, 4].
TO_CAMERA = DISTORTION + len(COEFFICIENTS)
TO_CROP = TO_CAMERA + 12
NEAR, FAR, TANGENT_RADIUS, LINEAR_LIGHT = range(TO_CROP + 12, TO_CROP + 16)
# Beyond this multiple of the image corners' distance from the axis, the projection is extended linearly. Its true
# Jacobian would stretch a Gaussian beside the camera right across the image.
TANGENT_MARGIN = 1.15
NEAR_PLANE = 0.05  # in the field's units. A Gaussian whose centre is nearer to a camera is not drawn

# A splat is a Gaussian on the screen, and has a row of 16 numbers. Its alpha at an offset (x, y) from its centre is
# MIN_ALPHA × exp(LEVEL - (WHITEN_XX × x + WHITEN_XY × y)² - (WHITEN_YY × y)²), as far as that exponent is positive.
# REACH is how far that goes along x, y, x + y and x - y. DEPTH_SLOPE is how the camera z at which a ray meets
# the Gaussian's peak changes with x and with y.
X, Y, WHITEN_XX, WHITEN_XY, WHITEN_YY, LEVEL, COLOUR, DEPTH, DEPTH_SLOPE, REACH = 0, 1, 2, 3, 4, 5, 6, 9, 10, 12
# The columns of a table of the tiles that each splat may touch. Each holds the first tile + SPAN_BASE × the number.
SPAN_X, SPAN_Y, SPAN_COLUMNS = range(3)
SPAN_BASE = 4096


def splat_camera(
    camera: Camera, near: float, far: float, crop: Array | None = None, linear_light: bool = False
) -> Tensor:
    """Return the table [1, columns] of a camera, on the host. `crop` maps the part to be shown onto the cube ±1.

    With `linear_light`, each splat's colour is converted from sRGB before it is blended.
    """
    corners = camera.normalised_coordinates(
        np.array([[0.0, 0], [1, 0], [0, 1], [1, 1]]) * [camera.width, camera.height]
    )
    radius = np.linalg.norm(corners, axis=1).max() * (1 if any(camera.distortion) else TANGENT_MARGIN)
    to_camera = np.linalg.inv(camera.camera_to_world @ OPENCV_TO_OPENGL)  # a viewport's camera may be sheared
    extra = [
        *to_camera[:3].flat,
        *(np.zeros((3, 4)) if crop is None else crop[:3]).flat,
        near,
        far,
        radius,
        linear_light,
    ]
    table = camera_table([camera], torch.device("cpu"))
    return torch.cat([table, table.new_tensor([extra])], 1)


@qd.func
def flag(excess: Static) -> Any:
    """Return 1.0 where `excess` is positive, and otherwise 0.0."""
    return qd.select(excess > 0, 1.0, 0.0)


@qd.func
def magnitude(value: Static) -> Any:
    return qd.max(value, 0.0 - value)


@qd.func
def any_set(flags: Static, is_gpu: Static) -> bool:
    is_set = False
    if qd.static(is_gpu):  # noqa: SIM108 (Quadrants would compile both sides of a conditional expression)
        is_set = flags > 0
    else:
        is_set = lane_sum(flags) > 0
    return is_set


@qd.func
def load_columns(table: Static, item: int, first: Static, count: Static, columns: Static, is_gpu: Static) -> Any:
    return [table[cell(item, first + n, columns, is_gpu)] for n in qd.static(range(count))]


@qd.func
def _transform(camera: Floats2, matrix: Static, point: Static) -> Any:
    return [
        camera[0, at] * point[0] + camera[0, at + 1] * point[1] + camera[0, at + 2] * point[2] + camera[0, at + 3]
        for at in qd.static(range(matrix, matrix + 12, 4))
    ]


@qd.func
def project_centre(camera: Floats2, position: Static) -> tuple:
    """Return a centre's pixel x and y, its camera z, and the factors of the projection's Jacobian there.

    From the camera's axes to pixels, that is zoom × lens × [[1, 0, -u], [0, 1, -v]]. `lens` is a matrix [2, 2].
    """
    local = _transform(camera, TO_CAMERA, position)
    perspective = 1 - camera[0, ORTHOGRAPHIC]
    zoom = 1 / (perspective * qd.max(local[2], camera[0, NEAR]) + (1 - perspective))
    true_u, true_v = local[0] * zoom, local[1] * zoom
    shrink = qd.min(camera[0, TANGENT_RADIUS] / qd.sqrt(true_u * true_u + true_v * true_v + 1e-20), 1.0)
    u, v = true_u * shrink, true_v * shrink
    bent_u, bent_v, xx, xy, yy = distort(camera, 0, u, v)
    focal_x, focal_y = camera[0, FOCAL], camera[0, FOCAL + 1]
    x = focal_x * (bent_u + xx * (true_u - u) + xy * (true_v - v)) + camera[0, CENTRE]
    y = focal_y * (bent_v + xy * (true_u - u) + yy * (true_v - v)) + camera[0, CENTRE + 1]
    lens = [focal_x * xx, focal_x * xy, focal_y * xy, focal_y * yy]
    return x, y, local[2], zoom, lens, u * perspective, v * perspective


@qd.func
def project_axes(camera: Floats2, rotation: Static, zoom: Static, lens: Static, u: Static, v: Static) -> tuple:
    """Return the screen's x and y, and the camera's z, of a unit step along each of a Gaussian's three own axes."""
    turn = [[1.0 * entry for entry in row] for row in rotation_matrix(*rotation)]
    local = [
        [camera[0, at] * turn[0][k] + camera[0, at + 1] * turn[1][k] + camera[0, at + 2] * turn[2][k] for k in range(3)]
        for at in qd.static(range(TO_CAMERA, TO_CAMERA + 12, 4))
    ]
    along_x, along_y, along_z = local
    right = [zoom * (along_x[k] - u * along_z[k]) for k in qd.static(range(3))]
    down = [zoom * (along_y[k] - v * along_z[k]) for k in qd.static(range(3))]
    axes_x = [lens[0] * right[k] + lens[1] * down[k] for k in qd.static(range(3))]
    axes_y = [lens[2] * right[k] + lens[3] * down[k] for k in qd.static(range(3))]
    return axes_x, axes_y, along_z


@qd.func
def screen_covariance(axes_x: Static, axes_y: Static, scales: Static) -> tuple:
    """Return the covariance's xx, xy and yy before the pixel filter, and its determinant before and after it."""
    a = [axes_x[k] * scales[k] for k in qd.static(range(3))]
    b = [axes_y[k] * scales[k] for k in qd.static(range(3))]
    xx, yy = a[0] * a[0] + a[1] * a[1] + a[2] * a[2], b[0] * b[0] + b[1] * b[1] + b[2] * b[2]
    # As a sum of squares, the determinant stays accurate for a disc that is seen edge on.
    minors = [a[k] * b[(k + 1) % 3] - b[k] * a[(k + 1) % 3] for k in qd.static(range(3))]
    determinant = minors[0] * minors[0] + minors[1] * minors[1] + minors[2] * minors[2] + 1e-20
    filtered = determinant + PIXEL_VARIANCE * (xx + yy + PIXEL_VARIANCE)
    return xx, a[0] * b[0] + a[1] * b[1] + a[2] * b[2], yy, determinant, filtered


@qd.func
def whitening(xy: Static, yy: Static, filtered_determinant: Static) -> tuple:
    """Return WHITEN_XX, WHITEN_XY and WHITEN_YY, which are the Cholesky factor of half the inverse covariance."""
    inverse_yy = 1 / (yy + PIXEL_VARIANCE)
    first = qd.sqrt(0.5 * (yy + PIXEL_VARIANCE) / filtered_determinant)
    return first, (0.0 - xy) * first * inverse_yy, qd.sqrt(0.5 * inverse_yy)


@qd.func
def _depth_slopes(
    axes_x: Static, axes_y: Static, axes_z: Static, scales: Static, xx: Static, xy: Static, yy: Static, filtered: Static
) -> Any:
    """Regress the camera z on the screen's x and y, over the Gaussian."""
    spread = [axes_z[k] * scales[k] * scales[k] for k in qd.static(range(3))]
    zx, zy = [axes[0] * spread[0] + axes[1] * spread[1] + axes[2] * spread[2] for axes in (axes_x, axes_y)]
    return [(zx * (yy + PIXEL_VARIANCE) - zy * xy) / filtered, (zy * (xx + PIXEL_VARIANCE) - zx * xy) / filtered]


@qd.func
def peak_depth(splats: Floats, at: int, x: Static, y: Static) -> Any:
    """Return the camera z at which the ray of a pixel meets the peak of the splat whose row begins `at`."""
    slope_x, slope_y = splats[at + DEPTH_SLOPE], splats[at + DEPTH_SLOPE + 1]
    return qd.max(splats[at + DEPTH] + slope_x * (x - splats[at + X]) + slope_y * (y - splats[at + Y]), NEAR_PLANE)


@qd.func
def view_basis(camera: Floats2, position: Static) -> Any:
    """Return the 15 harmonics of degrees 1 to 3 for the direction in which the camera sees a Gaussian."""
    orthographic = camera[0, ORTHOGRAPHIC]
    x, y, z = [
        (1 - orthographic) * (position[k] - camera[0, 4 * k + 3]) - orthographic * camera[0, 4 * k + 2]
        for k in qd.static(range(3))
    ]
    inverse_length = 1 / qd.sqrt(x * x + y * y + z * z + 1e-30)
    x, y, z = x * inverse_length, y * inverse_length, z * inverse_length
    basis = sh_basis(x, y, z)
    return basis  # noqa: RET504 (the assignment makes Quadrants evaluate each term once)


@qd.func
def _view_colour(camera: Floats2, position: Static, colours: Static, item: int, is_gpu: Static) -> Any:
    basis = view_basis(camera, position)
    rgb = [0.5 + DC * colours[cell(item, channel, COLOUR_COLUMNS, is_gpu)] for channel in qd.static(range(3))]
    for n in qd.static(range(NUM_COEFFICIENTS - 1)):
        for k in qd.static(range(3)):
            rgb[k] = rgb[k] + basis[n] * colours[cell(item, 3 + 3 * n + k, COLOUR_COLUMNS, is_gpu)]
    for k in qd.static(range(3)):
        rgb[k] = qd.max(rgb[k], 0.0)
        if camera[0, LINEAR_LIGHT] > 0:
            rgb[k] = to_linear(rgb[k])
    return rgb


@qd.func
def _span(centre: Static, reach: Static, size: float, shift: float, tile: float) -> tuple:
    """Return the first of the tiles whose pixels' centres lie within reach, along one axis, and their number."""
    first = qd.max(qd.floor(centre - reach + 0.5), 0.0)
    last = qd.min(qd.floor(centre + reach - 0.5), size - 1)
    first_tile = qd.floor((qd.min(first, size) + shift) / tile)
    return first_tile, (qd.floor((last + shift) / tile) - first_tile + 1) * flag(last - first + 0.5)


@functools.cache
def projection_kernel(on_gpu: bool) -> Callable[..., None]:
    Packets: Any = packets_type(on_gpu)

    @qd.kernel(fastcache=True)
    def project_gaussians(
        is_gpu: Static,
        shapes: Packets,
        colours: Packets,
        camera: Floats2,
        tile: float,  # the side of a tile, in pixels
        shift_x: float,  # the tiles begin this many pixels before the image
        shift_y: float,
        splats: Packets,  # [Gaussians, 16]. The row of one that touches no tile may be left as it was
        spans: Packets,
    ) -> None:
        qd.loop_config(block_dim=256)
        for item in range(qd.raw_div(shapes.shape[0], SHAPE_COLUMNS)):  # on Vulkan, // fails in a loop's bounds
            position = load_columns(shapes, item, POSITION, 3, SHAPE_COLUMNS, is_gpu)
            scales = load_columns(shapes, item, SCALE, 3, SHAPE_COLUMNS, is_gpu)
            rotation = load_columns(shapes, item, ROTATION, 4, SHAPE_COLUMNS, is_gpu)
            x, y, depth, zoom, lens, u, v = project_centre(camera, position)
            axes_x, axes_y, axes_z = project_axes(camera, rotation, zoom, lens, u, v)
            xx, xy, yy, determinant, filtered = screen_covariance(axes_x, axes_y, scales)
            opacity = shapes[cell(item, OPACITY, SHAPE_COLUMNS, is_gpu)] * qd.sqrt(determinant / filtered)
            level = log(qd.max(opacity * (1 / MIN_ALPHA), 1.0))
            variances = [xx, yy, xx + yy + 2 * xy + PIXEL_VARIANCE, xx + yy - 2 * xy + PIXEL_VARIANCE]
            reach = [qd.sqrt(2 * level * qd.max(variance + PIXEL_VARIANCE, 0.0)) for variance in variances]
            left, across = _span(x, reach[0], camera[0, SIZE], shift_x, tile)
            top, down = _span(y, reach[1], camera[0, SIZE + 1], shift_y, tile)
            in_cube = _transform(camera, TO_CROP, position)
            from_centre = qd.max(magnitude(in_cube[0]), magnitude(in_cube[1]), magnitude(in_cube[2]))
            margin = qd.min(depth - camera[0, NEAR], camera[0, FAR] - depth, 1 - from_centre, level, across, down)
            shown = flag(margin)
            spans[cell(item, SPAN_X, SPAN_COLUMNS, is_gpu)] = (left + SPAN_BASE * across) * shown
            spans[cell(item, SPAN_Y, SPAN_COLUMNS, is_gpu)] = (top + SPAN_BASE * down) * shown
            if any_set(shown, is_gpu):
                whiten_xx, whiten_xy, whiten_yy = whitening(xy, yy, filtered)
                red, green, blue = _view_colour(camera, position, colours, item, is_gpu)
                slopes = _depth_slopes(axes_x, axes_y, axes_z, scales, xx, xy, yy, filtered)
                row = [x, y, whiten_xx, whiten_xy, whiten_yy, level, red, green, blue, depth] + slopes + reach  # noqa: RUF005
                _store_rows(splats, item, row, is_gpu)

    return project_gaussians


@qd.func
def _store_rows(rows: Static, item: int, columns: Static, is_gpu: Static) -> None:
    if qd.static(is_gpu):
        for n in qd.static(range(LANES)):
            rows[LANES * item + n] = columns[n]
    else:
        by_gaussian = transpose(columns)
        for n in qd.static(range(LANES)):
            rows[LANES * item + n] = by_gaussian[n]
