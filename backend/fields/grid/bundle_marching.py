"""Rendering on a CPU by packet tracing: a bundle of 256 rays, in 16 SIMD packets, advances one sample at a time.

Along a single ray, each read and branch depends on the one before, and the branches are unpredictable. Different rays
are independent. So each stage of `march` is here a short loop without branches, over a compacted list of the rays that
need that stage. The lists are built in loops of their own, because a store to an address that is not yet known stalls
all later loads. `ray_packets.py` has the stages that run on SIMD vectors.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import quadrants as qd
import torch
from torch import Tensor

from ...core.contraction import MAX_SEGMENTS
from ...core.rays import FAR, NEAR, RAY_WIDTH, Rays, RenderOutput
from ...runtime.kernels import Floats, Fours, Ints, Static, vectors
from ...runtime.simd import LANES, IVec8s, Vec8s, Vec16s, lane_sum
from .bitsets import BLOCK_SIZE
from .colour_mlp import encode_viewdir, shade_ray
from .marching import MarchConfig, safe_inverse, start_segment
from .occupancy import MAX_SKIP_DISTANCE, KernelOccupancy, corner_vertices, is_occupied, trilinear_weights
from .ray_packets import (
    ALIVE,
    BLOCK,
    LOCAL,
    NEXT_NEAR,
    NUM_COLUMNS,
    NUM_SEGMENT_COLUMNS,
    PACKETS,
    SKIP_DISTANCE,
    TRANSMITTANCE,
    UVW,
    VALUE,
    WEIGHTED_DEPTH,
    advance_rays,
    composite_samples,
    locate_samples,
)
from .simd import gather_corners, interpolate_features, with_spare_lane
from .voxel_grid import VoxelGrid

BUNDLE = PACKETS * LANES
# A task is a run of consecutive bundles. Tasks differ in cost, so there are many, and threads take them in turn.
TASKS_PER_THREAD = 32


@dataclass(frozen=True)
class Scratch:
    """Working memory for the current bundle of each task. A member is a ray's position in its bundle, from 0 to 255.

    Apart from `state`, each array has BUNDLE entries for each task. The functions below take `first`, the index of
    their task's first entry, and the end of each list that they read.
    """

    state: Floats  # [tasks, NUM_COLUMNS, BUNDLE], flattened: see `ray_packets.py`
    state_vectors: Vec16s  # the same memory, a packet at a time
    composites: Vec16s  # by member
    occupied: Ints  # by member: whether the ray's next sample is in an occupied voxel
    alive_packets: Ints  # a list of the packets that have a ray which has not ended
    nearby_packets: Ints  # a list of those with a ray in an occupied block, each given by its first member
    sampled_rays: Ints  # a list of the rays whose next sample is in an occupied voxel
    vertices: IVec8s  # for each entry of `sampled_rays`
    corner_weights: Vec8s  # likewise
    weighted_entries: Ints  # a list of the entries of `sampled_rays` whose samples have any weight


def render_in_bundles(grid: VoxelGrid, mlp: Tensor, rays: Rays, config: MarchConfig) -> RenderOutput:
    rgba, depths = rays.packed.new_empty(len(rays), 4), rays.packed.new_empty(len(rays))
    if len(rays):
        size = min(TASKS_PER_THREAD * torch.get_num_threads(), -(-len(rays) // BUNDLE)) * BUNDLE
        floats, ints = depths.new_empty, functools.partial(depths.new_empty, dtype=torch.int32)
        state = depths.new_zeros(size * NUM_COLUMNS)
        scratch = Scratch(
            state=state,
            state_vectors=state.view(-1, LANES),
            composites=floats(size, LANES),
            occupied=ints(size),
            alive_packets=ints(size),
            nearby_packets=ints(size),
            sampled_rays=ints(size),
            vertices=ints(size, 8),
            corner_weights=floats(size, 8),
            weighted_entries=ints(size),
        )
        tables, width = (grid.occupancy.for_kernels, grid.log_density, grid.features, mlp), mlp.shape[1]
        _rendering_kernel(width)(width, *tables, config, rays.packed.flatten(), scratch, rgba, depths)
    return RenderOutput(rgba[:, :3], rgba[:, 3], depths)


@qd.func
def _start_next_segment(
    occupancy: KernelOccupancy, config: MarchConfig, rays: Floats, ray: int, state: Floats, at: int
) -> None:
    """Write a ray's next segment into its state, unless the ray has ended."""
    near = state[at + NEXT_NEAR * BUNDLE]
    if near < rays[RAY_WIDTH * ray + FAR] and state[at + TRANSMITTANCE * BUNDLE] >= config.min_transmittance:
        ox, oy, oz, dx, dy, dz, steps, a, b, c, d, next_near = start_segment(
            occupancy, rays, ray, near, 0.5, config.step_size
        )
        inverse_x, inverse_y, inverse_z = safe_inverse(dx), safe_inverse(dy), safe_inverse(dz)
        segment = qd.Vector([ox, oy, oz, dx, dy, dz, inverse_x, inverse_y, inverse_z, 0.0, steps, a, b, c, d])
        for column in qd.static(range(NUM_SEGMENT_COLUMNS)):
            state[at + column * BUNDLE] = segment[column]
        state[at + NEXT_NEAR * BUNDLE] = next_near


@qd.func
def _voxel_of(occupancy: KernelOccupancy, state: Floats, at: int) -> tuple:
    """Return the block and local index of a ray's next sample. No input, not even NaN, leads out of bounds."""
    block = qd.min(qd.u32(int(state[at + BLOCK * BUNDLE])), qd.u32(occupancy.skip_distance.shape[0] - 1))
    return int(block), int(state[at + LOCAL * BUNDLE]) & (BLOCK_SIZE - 1)


@qd.func
def _list_sampled_rays(occupancy: KernelOccupancy, scratch: Scratch, first: int, alive_end: int) -> int:
    """Look up each ray's skip distance, and list the rays that are in an occupied voxel. Returns that list's end."""
    nearby_end, sampled_end, base = first, first, first * NUM_COLUMNS
    for entry in range(first, alive_end):
        start, nearest = scratch.alive_packets[entry] * LANES, MAX_SKIP_DISTANCE
        for offset in qd.static(range(LANES)):
            skip = int(occupancy.skip_distance[_voxel_of(occupancy, scratch.state, base + start + offset)[0]])
            scratch.state[base + SKIP_DISTANCE * BUNDLE + start + offset], nearest = float(skip), qd.min(nearest, skip)
        # Each list is built without a branch: the entry is always written, and kept only if the end moves past it.
        scratch.nearby_packets[nearby_end] = start
        nearby_end += int(nearest == 0)
    for entry in range(first, nearby_end):
        for member in range(scratch.nearby_packets[entry], scratch.nearby_packets[entry] + LANES):
            block, local = _voxel_of(occupancy, scratch.state, base + member)
            scratch.occupied[first + member] = is_occupied(occupancy, block, local)
    for entry in range(first, nearby_end):
        for member in range(scratch.nearby_packets[entry], scratch.nearby_packets[entry] + LANES):
            scratch.sampled_rays[sampled_end] = member
            sampled_end += scratch.occupied[first + member] & int(scratch.state[base + ALIVE * BUNDLE + member])
    return sampled_end


@qd.func
def _interpolate_densities(
    occupancy: KernelOccupancy, log_density: Floats, scratch: Scratch, first: int, sampled_end: int
) -> None:
    for entry in range(first, sampled_end):
        at = first * NUM_COLUMNS + scratch.sampled_rays[entry]
        block, local = _voxel_of(occupancy, scratch.state, at)
        u, v = scratch.state[at + UVW * BUNDLE], scratch.state[at + (UVW + 1) * BUNDLE]
        weights = trilinear_weights(u, v, scratch.state[at + (UVW + 2) * BUNDLE])
        scratch.vertices[entry], scratch.corner_weights[entry] = corner_vertices(occupancy, block, local), weights
    for entry in range(first, sampled_end):
        weighted_corners = scratch.corner_weights[entry] * gather_corners(log_density, scratch.vertices[entry])
        scratch.state[first * NUM_COLUMNS + VALUE * BUNDLE + scratch.sampled_rays[entry]] = lane_sum(weighted_corners)


@qd.func
def _composite_features(features: Vec16s, scratch: Scratch, first: int, sampled_end: int) -> None:
    weighted_end, weights = first, first * NUM_COLUMNS + VALUE * BUNDLE
    for entry in range(first, sampled_end):
        scratch.weighted_entries[weighted_end] = entry
        weighted_end += int(scratch.state[weights + scratch.sampled_rays[entry]] > 0)
    for number in range(first, weighted_end):
        entry = scratch.weighted_entries[number]
        member = scratch.sampled_rays[entry]
        feature = interpolate_features(features, scratch.vertices[entry], scratch.corner_weights[entry])
        scratch.composites[first + member] = (
            scratch.composites[first + member] + scratch.state[weights + member] * feature
        )


@qd.func
def _march_bundle(
    occupancy: KernelOccupancy, log_density: Floats, features: Vec16s, config: MarchConfig, scratch: Scratch, task: int
) -> None:
    """March every ray of the task's bundle to the end of its current segment."""
    first, base = task * BUNDLE, task * PACKETS * NUM_COLUMNS
    for packet in range(PACKETS):
        scratch.alive_packets[first + packet] = packet
    alive_end = first + PACKETS
    while alive_end > first:
        previous_end, alive_end = alive_end, first
        for entry in range(first, previous_end):
            packet = scratch.alive_packets[entry]
            scratch.alive_packets[alive_end] = packet
            alive_end += locate_samples(occupancy, scratch.state_vectors, base + packet)
        sampled_end = _list_sampled_rays(occupancy, scratch, first, alive_end)
        _interpolate_densities(occupancy, log_density, scratch, first, sampled_end)
        for entry in range(first, alive_end):
            composite_samples(occupancy, config, scratch.state_vectors, base + scratch.alive_packets[entry])
            advance_rays(occupancy, scratch.state_vectors, base + scratch.alive_packets[entry])
        _composite_features(features, scratch, first, sampled_end)


@functools.cache
def _rendering_kernel(mlp_width: int) -> Callable[..., None]:
    HiddenVectors: Any = vectors(mlp_width)

    @qd.kernel(fastcache=True)
    def render_bundles(
        width: Static,  # unused, but without it the kernel cache would not tell MLPs of different widths apart
        occupancy: KernelOccupancy,
        log_density: Floats,
        features: Vec16s,
        mlp: HiddenVectors,
        config: MarchConfig,
        rays: Floats,
        scratch: Scratch,
        rgba: Fours,
        depths: Floats,
    ) -> None:
        qd.loop_config(block_dim=1)
        for task in range(scratch.occupied.shape[0] // BUNDLE):
            first, base = task * BUNDLE, task * BUNDLE * NUM_COLUMNS
            bundles_per_task = (depths.shape[0] - 1) // scratch.occupied.shape[0] + 1
            num_bundles = (depths.shape[0] - 1) // BUNDLE + 1
            for bundle in range(task * bundles_per_task, qd.min((task + 1) * bundles_per_task, num_bundles)):
                count = qd.min(BUNDLE, depths.shape[0] - bundle * BUNDLE)
                for member in range(count):
                    scratch.composites[first + member] = qd.Vector.zero(qd.f32, LANES)
                    scratch.state[base + TRANSMITTANCE * BUNDLE + member] = 1.0
                    scratch.state[base + WEIGHTED_DEPTH * BUNDLE + member] = 0.0
                    scratch.state[base + NEXT_NEAR * BUNDLE + member] = rays[
                        RAY_WIDTH * (bundle * BUNDLE + member) + NEAR
                    ]
                for _segment in range(qd.select(occupancy.contracted, MAX_SEGMENTS, 1)):
                    for member in range(count):
                        _start_next_segment(
                            occupancy, config, rays, bundle * BUNDLE + member, scratch.state, base + member
                        )
                    _march_bundle(occupancy, log_density, features, config, scratch, task)
                for member in range(count):
                    ray, opacity = bundle * BUNDLE + member, 1 - scratch.state[base + TRANSMITTANCE * BUNDLE + member]
                    depths[ray] = scratch.state[base + WEIGHTED_DEPTH * BUNDLE + member] / qd.max(opacity, 1e-10)
                    rgba[ray] = qd.Vector.zero(qd.f32, 4)
                    if opacity > 0:
                        composite = with_spare_lane(scratch.composites[first + member], opacity)
                        colour, _hidden_1, _hidden_2 = shade_ray(mlp, composite, encode_viewdir(rays, ray))
                        rgba[ray] = (colour + qd.Vector.unit(4, 3, qd.f32)) * opacity

    return render_bundles
