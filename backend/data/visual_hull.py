"""The visual hull (shape from silhouette), by a vote among the views.

A voxel is carved away if more than a tenth of the views that have it in frame see only background there. So no single
bad matte or wrong pose can cut into the subject, and neither can a part of it that has the key colour. That hull is
loose, which slows training. So a stricter vote follows, without the views that dissented far more often than the rest.

Space that few cameras see is never carved, and would fill with fog. It is dropped if the same pixels can be explained
by voxels that many more cameras agree on. It is kept otherwise, as for the rest of a subject when most views are
close-ups.
"""

import math
from dataclasses import replace

import numpy as np
import quadrants as qd
import torch
from torch import Tensor

from ...datasets.camera_layout import without_strays
from ...datasets.cameras import Array, focus_point, similarity_from
from ..core.projection import FOCAL, ORTHOGRAPHIC, SIZE, project
from ..core.voxel_mask import VoxelMask, mean_side
from ..runtime.kernels import Bytes, Bytes3, Floats, Floats2, Ints, Ints2, Ints3
from .training_images import FIRST_TILE, TILE, TILE_COLUMNS, TILE_ROWS, TrainingImages

# The number of voxels along the box's mean side, while searching for the box and for the final hull.
SEARCH_RESOLUTION, HULL_RESOLUTION = 32, 80
MAX_ROUNDS = 8
MAX_DISSENT = 0.1  # as a fraction of the views that have a voxel in frame
STRICT_DISSENT = 0.03  # as a fraction of all the views
SAMPLED_VOXELS = 20_000
OUTLIER_RATIO = 4  # a view that dissents this many times as often as the upper quartile has no say in the stricter vote
# A voxel that under half of the cameras have in frame must be in the silhouettes of this many views, and of this
# fraction of them. It must also be among the best supported voxels along the rays of a third of those views.
MIN_SUPPORT, MIN_SUPPORT_FRACTION = 4, 0.04
MAX_RAYS_TESTED = 24


def carve_hull(images: TrainingImages, search_cube: tuple[Array, float] | None = None) -> VoxelMask | None:
    """Carve the hull, in the coordinates of the images' cameras. Returns None if it is empty.

    `search_cube` is a centre and half a side. By default it reaches from the cameras' focus to the farthest camera. The
    hull's bounding box is carved again with smaller voxels until it stops shrinking much.
    """
    cameras = without_strays(images.cameras)
    focus = focus_point(cameras)
    centre, radius = search_cube or (focus, max(float(np.linalg.norm(camera.position - focus)) for camera in cameras))
    # Kernels work in single precision, so they get coordinates in which the search cube is the cube ±1.
    to_cube = similarity_from(1 / radius, -centre / radius)
    in_cube = replace(images, cameras=[camera.transformed(to_cube) for camera in images.cameras])
    summed_areas = torch.cat([tiles.cumsum(0).cumsum(1).int().flatten() for tiles in images.by_view(images.foreground)])
    low, high = np.full(3, -1.0), np.full(3, 1.0)
    for resolution, converged_ratio in ((SEARCH_RESOLUTION, 0.5), (HULL_RESOLUTION, 0.25)):
        for _ in range(MAX_ROUNDS):
            if (hull := _carve_box(in_cube, summed_areas, low, high, resolution, MAX_DISSENT)) is None:
                return None
            size_ratio = np.prod(hull.high - hull.low) / np.prod(high - low)
            low, high = hull.low, hull.high
            if size_ratio > converged_ratio:
                break
    assert hull is not None
    if images.has_alpha:
        trusted = replace(in_cube, left_out=images.left_out | _often_outvoted(in_cube, summed_areas, hull))
        hull = _carve_box(trusted, summed_areas, low, high, HULL_RESOLUTION, STRICT_DISSENT) or hull
    return hull.transformed(np.linalg.inv(to_cube))


def _view_tables(images: TrainingImages) -> tuple[Tensor, Tensor, Tensor]:
    """Return the first three arguments of each kernel here: `cameras`, `layout` and `unmasked`."""
    return images.camera_table, images.tile_layout, images.unmasked.view(torch.uint8)


def _often_outvoted(images: TrainingImages, summed_areas: Tensor, hull: VoxelMask) -> Tensor:
    """Flag the views that would carve far more of the hull than the others would."""
    cameras, voxels = images.camera_table, hull.occupied.nonzero()
    centres = (voxels[:: 1 + len(voxels) // SAMPLED_VOXELS] + 0.5) * hull.voxel_size + cameras.new_tensor(hull.low)
    dissents = summed_areas.new_zeros(len(cameras))
    _count_dissents(*_view_tables(images), summed_areas, centres.contiguous(), hull.voxel_size, dissents)
    return dissents > OUTLIER_RATIO * dissents[~images.left_out].float().quantile(0.75)


def _carve_box(
    images: TrainingImages, summed_areas: Tensor, low: Array, high: Array, resolution: int, max_dissent: float
) -> VoxelMask | None:
    voxel_size, cameras = mean_side(low, high) / resolution, images.camera_table
    view_count = summed_areas.new_empty(np.ceil((high - low) / voxel_size - 1e-6).astype(int).tolist())
    support, num_views = torch.empty_like(view_count), len(cameras) - int(images.left_out.sum())
    views = _view_tables(images)
    box = images.left_out.view(torch.uint8), cameras.new_tensor(low), voxel_size
    _count_views(*views, summed_areas, *box, math.ceil(max_dissent * num_views), view_count, support)
    occupied = 2 * view_count >= num_views
    if images.has_alpha:  # without silhouettes, nothing would bound the space that few cameras see
        candidates = ~occupied & (support >= max(MIN_SUPPORT, int(MIN_SUPPORT_FRACTION * num_views)))
        needed = candidates.clone()
        _find_best_supported(*views, images.pixels, *box, support, needed.view(torch.uint8))
        if needed.any():  # a margin of one voxel covers what the probes missed
            occupied |= candidates & torch.nn.functional.max_pool3d(needed[None].float(), 3, 1, 1)[0].bool()
    return VoxelMask(occupied, low, voxel_size).cropped() if occupied.any() else None


@qd.func
def _tile_at(layout: Ints2, view: int, row: int, column: int) -> int:
    """Return the index of the view's tile that is nearest to a row and column of tiles."""
    rows, columns = layout[view, TILE_ROWS], layout[view, TILE_COLUMNS]
    return layout[view, FIRST_TILE] + qd.math.clamp(row, 0, rows - 1) * columns + qd.math.clamp(column, 0, columns - 1)


@qd.func
def _summed_area(layout: Ints2, summed_areas: Ints, view: int, row: int, column: int) -> int:
    """Count the foreground tiles up to and including a row and column. Either may be -1."""
    return summed_areas[_tile_at(layout, view, row, column)] * int(row >= 0 and column >= 0)


@qd.func
def _look_at_voxel(
    cameras: Floats2,
    layout: Ints2,
    unmasked: Bytes,
    summed_areas: Ints,
    view: int,
    x: float,
    y: float,
    z: float,
    voxel_size: float,
) -> tuple:
    """Return whether a view has any of a voxel in frame, all of it in frame, and any foreground over it."""
    u, v, depth, scale, valid = project(cameras, view, x, y, z)
    # This is the radius in pixels of the sphere around the voxel, as 0.87 is half the diagonal of a unit cube.
    radius = 0.87 * voxel_size * scale * qd.max(cameras[view, FOCAL], cameras[view, FOCAL + 1])
    width, height = cameras[view, SIZE], cameras[view, SIZE + 1]
    in_frame, wholly_in_frame, has_foreground = 0, 0, 0
    is_in_view = depth > voxel_size and valid and -radius < u < width + radius and -radius < v < height + radius
    # A view says nothing of what its mask or its frame hides.
    if is_in_view and unmasked[_tile_at(layout, view, int(v) // TILE, int(u) // TILE)]:
        in_frame, wholly_in_frame = 1, int(radius <= u < width - radius and radius <= v < height - radius)
        left, top = int(qd.max(u - radius, 0.0) / TILE) - 1, int(qd.max(v - radius, 0.0) / TILE) - 1
        right, bottom = int(qd.min(u + radius, width) / TILE), int(qd.min(v + radius, height) / TILE)
        count = _summed_area(layout, summed_areas, view, bottom, right) + _summed_area(
            layout, summed_areas, view, top, left
        )
        count -= _summed_area(layout, summed_areas, view, top, right) + _summed_area(
            layout, summed_areas, view, bottom, left
        )
        has_foreground = int(count > 0)
    return in_frame, wholly_in_frame, has_foreground


@qd.kernel(fastcache=True)
def _count_views(
    cameras: Floats2,
    layout: Ints2,
    unmasked: Bytes,
    summed_areas: Ints,
    left_out: Bytes,
    low: Floats,
    voxel_size: float,
    max_dissenting_views: int,
    view_count: Ints3,
    support: Ints3,
) -> None:
    """Count the views that have each voxel in frame, and in their silhouette. Both are 0 for a voxel that is carved.

    A view dissents if the whole voxel is in its frame, and it sees only background there.
    """
    qd.loop_config(block_dim=256)
    for i, j, k in view_count:
        x, y, z = low[0] + (i + 0.5) * voxel_size, low[1] + (j + 0.5) * voxel_size, low[2] + (k + 0.5) * voxel_size
        count, supporting, dissenting = 0, 0, 0
        for view in range(cameras.shape[0]):
            if not left_out[view]:
                in_frame, wholly, has_foreground = _look_at_voxel(
                    cameras, layout, unmasked, summed_areas, view, x, y, z, voxel_size
                )
                count, supporting = count + in_frame, supporting + has_foreground
                dissenting += wholly * (1 - has_foreground)
                if dissenting > max_dissenting_views:
                    break
        is_kept = int(dissenting <= qd.min(max_dissenting_views, int(MAX_DISSENT * count)))
        view_count[i, j, k], support[i, j, k] = count * is_kept, supporting * is_kept


@qd.kernel(fastcache=True)
def _count_dissents(
    cameras: Floats2,
    layout: Ints2,
    unmasked: Bytes,
    summed_areas: Ints,
    centres: Floats2,
    voxel_size: float,
    dissents: Ints,
) -> None:
    """Count the voxels that each view would carve away, of those with these centres."""
    qd.loop_config(block_dim=256)
    for view, voxel in qd.ndrange(cameras.shape[0], centres.shape[0]):
        x, y, z = centres[voxel, 0], centres[voxel, 1], centres[voxel, 2]
        _in_frame, wholly, has_foreground = _look_at_voxel(
            cameras, layout, unmasked, summed_areas, view, x, y, z, voxel_size
        )
        if wholly and not has_foreground:
            qd.atomic_add(dissents[view], 1)


@qd.func
def _is_outweighed_along(
    support: Ints3, own: int, x: float, y: float, z: float, dx: float, dy: float, dz: float
) -> int:
    """Whether the line through a point, in voxels, meets a voxel with over twice the support `own`."""
    found, unit = 0, qd.rsqrt(dx * dx + dy * dy + dz * dz)
    for sign in qd.static((-1.0, 1.0)):
        a, b, c = x, y, z
        while not found and 0 <= a < support.shape[0] and 0 <= b < support.shape[1] and 0 <= c < support.shape[2]:
            found = int(support[int(a), int(b), int(c)] > 2 * own)
            a, b, c = a + sign * unit * dx, b + sign * unit * dy, c + sign * unit * dz
    return found


@qd.func
def _is_on_opaque_pixel(
    cameras: Floats2, layout: Ints2, unmasked: Bytes, pixels: Ints2, view: int, x: float, y: float, z: float
) -> int:
    u, v, depth, _scale, valid = project(cameras, view, x, y, z)
    is_opaque = 0
    if depth > 0 and valid and 0 <= u < cameras[view, SIZE] and 0 <= v < cameras[view, SIZE + 1]:
        tile = _tile_at(layout, view, int(v) // TILE, int(u) // TILE)
        is_opaque = pixels[tile, int(v) % TILE * TILE + int(u) % TILE] >> 31 & int(unmasked[tile])  # alpha's top bit
    return is_opaque


@qd.kernel(fastcache=True)
def _find_best_supported(
    cameras: Floats2,
    layout: Ints2,
    unmasked: Bytes,
    pixels: Ints2,
    left_out: Bytes,
    low: Floats,
    voxel_size: float,
    support: Ints3,
    candidates: Bytes3,
) -> None:
    """Keep only the `candidates` that some opaque pixels need, as their rays meet nothing with far more support.

    This reads pixels and not tiles, since a ray through the edge of a foreground tile may miss the subject.
    """
    qd.loop_config(block_dim=64)
    for i, j, k in support:
        if candidates[i, j, k]:
            tested, needed = 0, 0
            for view in range(cameras.shape[0]):
                for probe in range(27 * (1 - int(left_out[view]))):  # 3×3×3 points in the voxel
                    a, b, c = i + (probe % 3 + 0.5) / 3, j + (probe // 3 % 3 + 0.5) / 3, k + (probe // 9 + 0.5) / 3
                    x, y, z = low[0] + a * voxel_size, low[1] + b * voxel_size, low[2] + c * voxel_size
                    if _is_on_opaque_pixel(cameras, layout, unmasked, pixels, view, x, y, z):
                        dx, dy, dz = x - cameras[view, 3], y - cameras[view, 7], z - cameras[view, 11]
                        if cameras[view, ORTHOGRAPHIC] > 0:
                            dx, dy, dz = cameras[view, 2], cameras[view, 6], cameras[view, 10]
                        tested += 1
                        needed += 1 - _is_outweighed_along(support, support[i, j, k], a, b, c, dx, dy, dz)
                        break
                if tested >= MAX_RAYS_TESTED:
                    break
            candidates[i, j, k] = qd.u8(needed >= MIN_SUPPORT and 3 * needed >= tested)
