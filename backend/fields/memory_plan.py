"""The memory plan: how large the images, the grid, the Gaussians and the batches may be in the memory that is free.

The configs give each size's upper limit, and the plan only lowers it. Each figure here is in bytes, at the peak of a
run, and the tests hold it to the true sizes of the tensors.
"""

from dataclasses import dataclass, replace
from itertools import count
from typing import Self

from ...datasets.cameras import Camera
from ..config.grid import DeviceSizes
from ..runtime.devices import Hardware
from ..runtime.memory import GB
from .nerf.recipes import Recipe

USABLE_FRACTION = 0.9  # the allocator loses the rest in gaps between tensors
FIXED_BYTES = 0.15 * GB  # for weights, prefetched rays and the libraries' workspaces
MIN_BYTES = 0.1 * GB  # with less than this, sizes shrink no further, and training may run out of memory

# A pixel is one word, and its tile has two flags. A sampler of rays adds tables for each tile, and copies to sort them.
PIXEL_BYTES, SAMPLED_PIXEL_BYTES = 4.25, 9.5
# The images may take this fraction of the memory, or more if that still leaves a field of the largest size its room.
IMAGE_FRACTION = 0.5
LARGEST_FIELD_BYTES, LARGEST_CPU_FIELD_BYTES = 6.5 * GB, 3 * GB

# A vertex has 76 in the grid's tables. Refinement holds the coarser grid and both occupancy grids beside them, which
# is more than pruning or saving adds. Only a GPU has tables of gradients.
VERTEX_BYTES, GRADIENT_BYTES = 136, 68
# On a GPU, a ray has a row of the sample buffer, the colour MLP's inputs, and that MLP's activations and gradients.
SLOT_BYTES, RAY_BYTES, MLP_UNIT_BYTES = 160, 1024, 20
BATCH_FRACTION = 1 / 3  # of the field's memory, at most
SMALLEST_BATCH = 512
RENDERING_BYTES = 0.4 * GB  # previews and scores come between steps, so they share the batch's memory

# A Gaussian has 380 in its tables and 140 in the rasteriser, and densification holds two of each and its own working
# copies. In a step, the tiles' lists take the place of those.
GAUSSIAN_BYTES = 1300
VIEW_PIXEL_BYTES = 64  # a step's buffers, for each pixel of its view
SEED_BYTES = 1500  # most of this is for the points on the surfaces, from which the seeds are chosen
SEEDING_FRACTION = 0.5  # the field that has found the surfaces still holds the rest

NETWORKS_FRACTION = 0.7  # the rest is for the proposal grid and for rendering, as a CUDA graph keeps its own memory


@dataclass(frozen=True)
class MemoryPlan:
    free: float  # for the images and the field together
    is_gpu: bool
    pixels: int = 0  # of all the training images
    view_pixels: int = 0  # of the largest one

    @classmethod
    def for_hardware(cls, hardware: Hardware) -> Self:
        return cls(hardware.free_memory(), hardware.is_gpu)

    def with_images(self, cameras: list[Camera]) -> Self:
        """Return the plan for a field that shares the memory with these cameras' images."""
        sizes = [camera.width * camera.height for camera in cameras]
        return replace(self, pixels=sum(sizes), view_pixels=max(sizes))

    def image_downscale(self, pixels: float) -> int:
        """Return the least factor by which images of so many pixels in all must be reduced."""
        usable, field = self._room(0), LARGEST_FIELD_BYTES if self.is_gpu else LARGEST_CPU_FIELD_BYTES
        room = max(IMAGE_FRACTION * usable, usable - field)
        return next(factor for factor in count(1) if pixels / factor**2 * SAMPLED_PIXEL_BYTES <= room)

    def grid_sizes(self, limits: DeviceSizes, max_samples: int, present_vertices: int = 0) -> DeviceSizes:
        """Lower a grid's batch and its most vertices. A grid from a larger device may leave its batch less room."""
        room, rays = self._room(SAMPLED_PIXEL_BYTES), limits.max_batch_size
        per_vertex = VERTEX_BYTES + GRADIENT_BYTES * self.is_gpu
        per_ray = ray_bytes(max_samples, limits.mlp_width) * self.is_gpu
        while rays > SMALLEST_BATCH and rays * per_ray > BATCH_FRACTION * room:
            rays //= 2
        vertices = (room - max(rays * per_ray, min(RENDERING_BYTES, BATCH_FRACTION * room))) // per_vertex
        # A grid that is refined no further needs only three quarters of the memory.
        while self.is_gpu and rays > SMALLEST_BATCH and rays * per_ray > room - 0.75 * present_vertices * per_vertex:
            rays //= 2
        return limits.at_most(rays, int(vertices))

    def max_gaussians(self, limit: int) -> int:
        room = max(self._room(PIXEL_BYTES) - self.view_pixels * VIEW_PIXEL_BYTES, MIN_BYTES)
        return min(int(room // GAUSSIAN_BYTES), limit)

    def max_seeds(self) -> int:
        return int(SEEDING_FRACTION * self._room(SAMPLED_PIXEL_BYTES) // SEED_BYTES)

    def chunk_samples(self, limit: int, recipe: Recipe, mixed_precision: bool) -> int:
        """Return how many samples NeRF's MLPs take at a time. Gradients add up over chunks, so the batch is kept."""
        room = NETWORKS_FRACTION * self._room(SAMPLED_PIXEL_BYTES if recipe.rays_from == "error" else PIXEL_BYTES)
        return min(max(int(room // sample_bytes(recipe, mixed_precision)), recipe.samples), limit)

    def _room(self, pixel_bytes: float) -> float:
        """Return the memory that the images leave."""
        return max(USABLE_FRACTION * self.free - FIXED_BYTES - self.pixels * pixel_bytes, MIN_BYTES)


def ray_bytes(max_samples: int, mlp_width: int) -> int:
    """Return the memory of a GPU's step of the grid, for each ray."""
    return SLOT_BYTES * max_samples + RAY_BYTES + MLP_UNIT_BYTES * mlp_width


def sample_bytes(recipe: Recipe, mixed_precision: bool) -> float:
    """Return the memory of a step of NeRF's MLPs, for each of the recipe's `samples` on a ray."""
    # The backward pass keeps each layer's output, the skip connection's input, the view layer's and two encodings. It
    # also has three layers' gradients at a time, but for only one network.
    kept = (recipe.layers + 1.5) * recipe.width + 2 * (6 * recipe.position_octaves + 8)
    evaluations = 1 + bool(recipe.fine_samples) * recipe.coarse_samples / recipe.samples
    return (2 if mixed_precision else 4) * (kept * evaluations + 3 * recipe.width) + 512 * evaluations
