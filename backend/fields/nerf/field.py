"""The field of the `paper` and `nerf` presets: NeRF's coarse and fine MLPs.

`paper` samples the whole of each ray. `nerf` first trains a voxel grid, and uses its density as a proposal grid: the
MLPs are then sampled only where that grid has something visible. A run that stops before the MLPs begin shows the grid.
"""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import torch
from pydantic import TypeAdapter
from torch import Tensor

from ...config.grid import GridConfig
from ...core.optimisers import NetworkOptimiser
from ...core.rays import Rays, RenderOutput
from ...core.scene_space import SceneSpace
from ...core.state import State, prefixed, section
from ...data.pixel_samplers import Batch, ErrorSampler, PixelSampler, UniformSampler
from ...data.training_images import TrainingImages
from ...runtime.devices import Hardware
from ..grid.compression import decode_grid, encode_grid
from ..grid.field import GridField
from ..grid.voxel_grid import VoxelGrid
from ..memory_plan import MemoryPlan
from ..ray_field import RayField
from .intervals import RayIntervals
from .model import CoarseAndFine
from .recipes import Recipe

MIN_CHUNK_RAYS = 8  # `reduce_memory` goes no lower
MARCHING_CHUNK = 1 << 15  # rays
# The MLPs take at most this many samples at a time. A CPU is quickest when a layer's activations stay in its cache.
GPU_CHUNK_SAMPLES, CPU_CHUNK_SAMPLES, SKIPPING_CHUNK_SAMPLES = 1 << 19, 1 << 13, 1 << 15


class NerfField(RayField):
    def __init__(
        self, space: SceneSpace, hardware: Hardware, model: CoarseAndFine, proposal: GridField | VoxelGrid | None
    ) -> None:
        """The proposal grid is a whole `GridField` while it trains. Afterwards only its density is kept."""
        super().__init__(space, hardware)
        self.model, self.recipe, self.proposal = model, model.recipe, proposal
        matrices = [matrix for network in model.networks for matrix in network.hidden_matrices() if self.recipe.muon]
        self.optimiser = NetworkOptimiser(
            model, self.recipe.beta2, self.recipe.epsilon, matrices, model.mixed_precision
        )
        self.distributed_step: Callable[..., Tensor] | None = None  # `parallel.py` sets this to replace `_local_step`
        on_cpu = SKIPPING_CHUNK_SAMPLES if model.skips_samples else CPU_CHUNK_SAMPLES
        self.chunk_samples = MemoryPlan.for_hardware(hardware).chunk_samples(
            GPU_CHUNK_SAMPLES if hardware.is_gpu else on_cpu, self.recipe, model.mixed_precision
        )

    @classmethod
    def restore(
        cls, state: State, space: SceneSpace, grid_config: GridConfig, hardware: Hardware, mixed_precision: bool
    ) -> Self:
        recipe = TypeAdapter(Recipe).validate_json(state["recipe"].numpy().tobytes())
        model = CoarseAndFine(recipe, mixed_precision, torch.Generator(hardware.device))
        model.load_state_dict(section("model", state))
        proposal: GridField | VoxelGrid | None = None
        if in_training := section("proposal_field", state):
            proposal = GridField.restore(in_training, space, grid_config, hardware, mixed_precision)
        elif recipe.has_proposal_grid:
            proposal = decode_grid(section("proposal_grid", state), contracted=False, device=hardware.device)
        field = cls(space, hardware, model, proposal)
        if optimiser := section("optimiser", state):
            field.optimiser.load(optimiser)
        return field

    def model_state(self, resumable: bool) -> State:
        state = prefixed("model", self.model.state_dict())
        recipe_json = TypeAdapter(Recipe).dump_json(self.recipe)
        state["recipe"] = torch.tensor(list(recipe_json), dtype=torch.uint8, device="cpu")
        if isinstance(self.proposal, GridField):
            state |= prefixed("proposal_field", self.proposal.model_state(resumable))
        elif grid := self._proposal_grid():
            state |= prefixed("proposal_grid", encode_grid(grid, with_features=False))
        return state | (prefixed("optimiser", self.optimiser.state()) if resumable else {})

    @torch.no_grad()
    def render_rays(self, rays: Rays) -> RenderOutput:
        if isinstance(self.proposal, GridField):  # the MLPs have not begun, so the grid is all there is to show
            return self.proposal.render_rays(rays)
        out = rays.packed.new_zeros(len(rays), 5)
        for start in range(0, len(rays), MARCHING_CHUNK):
            chunk = rays[start : start + MARCHING_CHUNK]
            intervals = self._intervals(chunk, chunk.packed.new_full((len(chunk),), 0.5))
            hits = intervals.counts[:, 0].nonzero()[:, 0]
            for part in hits.split(self._chunk_rays()) if len(hits) else ():
                fine = self.model(chunk[part], intervals[part])[-1]
                out[start + part] = torch.column_stack([fine.colour, fine.opacity, (fine.weights * fine.t).sum(1)])
        opacity = out[:, 3] if self.recipe.white_background else torch.ones_like(out[:, 3])
        return RenderOutput(out[:, :3], opacity, out[:, 4] / out[:, 3].clamp_min(1e-10))

    @torch.no_grad()
    def density(self, points: Tensor) -> Tensor:
        """The density is zero where the proposal grid is empty, since the MLPs were never trained there."""
        if isinstance(self.proposal, GridField):
            return self.proposal.density(points)
        grid, density = self._proposal_grid(), points.new_zeros(len(points))
        trained = grid.density(points) > 1 if grid else torch.ones_like(density, dtype=torch.bool)
        for part in trained.nonzero()[:, 0].split(self.chunk_samples):
            density[part] = self.model.density(points[part])
        return density

    def create_sampler(self, images: TrainingImages, state: State) -> PixelSampler:
        if self.recipe.rays_from == "error":
            return ErrorSampler(images, self.space, coherent=False, state=state)
        return UniformSampler(images, self.space, self.recipe.rays_from == "one-image", self.recipe.crop_steps)

    def stage(self, progress: float) -> str:
        return "Finding the surface" if self._proposal_in_training(progress) else "Training"

    def batch_size(self, progress: float) -> int:
        proposal = self._proposal_in_training(progress)
        return proposal.batch_size(progress / self.recipe.proposal_fraction) if proposal else self.recipe.rays

    def fit_batch(self, batch: Batch, progress: float, generator: torch.Generator) -> Tensor:
        if proposal := self._proposal_in_training(progress):
            return proposal.fit_batch(batch, progress / self.recipe.proposal_fraction, generator)
        if isinstance(self.proposal, GridField):  # its training has just ended, so its features can be freed
            self.proposal = replace(self.proposal.grid, features=self.proposal.grid.features[:1].clone())
        count, recipe = len(batch), self.recipe
        intervals = self._intervals(batch.rays, torch.rand(count, device=self.hardware.device, generator=generator))
        # The background and the alpha weight are filled in on the device. A copy from the host would wait for it.
        constants = [channel * recipe.white_background for channel in batch.background]
        constants.append(recipe.alpha_weight * batch.has_alpha)
        per_ray_constants = torch.stack([torch.full_like(batch.importance_weights, each) for each in constants], 1)
        return (self.distributed_step or self._local_step)(
            recipe.lr_at(progress),
            *(batch.rays.packed, intervals.starts, intervals.lengths, intervals.counts),
            *self.model.random_inputs(count, generator),
            *(batch.targets, per_ray_constants, batch.importance_weights[:, None] / count),
        )

    def backward(self, *inputs: Tensor) -> tuple[Tensor]:
        """Accumulate the loss's gradients, and return each ray's error.

        The inputs are those that `fit_batch` lists. Each has a row for each ray, so that they can be cut into chunks,
        shared among processes and replayed in a CUDA graph.
        """
        errors = []
        for packed, starts, lengths, counts, uniform, noise, targets, constants, ray_weights in zip(
            *(tensor.split(self._chunk_rays()) for tensor in inputs), strict=True
        ):
            losses, background, alpha_weight = torch.zeros_like(ray_weights[:, 0]), constants[:, :3], constants[:, 3]
            for result in self.model(Rays(packed), RayIntervals(starts, lengths, counts), uniform, noise):
                colour = result.colour + (1 - result.opacity[:, None]) * background
                error = (colour - targets[:, :3]).square().mean(1)  # equation 6 of the paper
                alpha_error = (result.opacity - targets[:, 3]).square() * (targets[:, 3] >= 0)
                losses = losses + error + alpha_weight / 3 * alpha_error
            losses.backward(ray_weights[:, 0])
            errors.append(error.detach())  # this is the fine network's
        return (torch.cat(errors),)

    def reduce_memory(self) -> str | None:
        if isinstance(self.proposal, GridField):
            return self.proposal.reduce_memory()
        if self._chunk_rays() < 2 * MIN_CHUNK_RAYS:
            return None
        self.chunk_samples //= 2
        self.optimiser.graph_runner.reset()
        return f"The networks now take {self._chunk_rays()} rays at a time. The result is the same."

    def keep_within(self, plan: MemoryPlan) -> None:
        self.chunk_samples = plan.chunk_samples(self.chunk_samples, self.recipe, self.model.mixed_precision)
        if isinstance(self.proposal, GridField):
            self.proposal.keep_within(plan)

    def is_finite(self) -> bool:
        sums = [parameter.sum() for parameter in self.model.parameters()]
        return bool(torch.stack(sums).isfinite().all()) and (self.proposal is None or self.proposal.is_finite())

    def checkpoint_bytes(self) -> int:
        grid = self._proposal_grid()
        return 20_000_000 + (grid.occupancy.num_vertices * 20 if grid else 0)

    def _proposal_in_training(self, progress: float) -> GridField | None:
        is_early = progress < self.recipe.proposal_fraction
        return self.proposal if isinstance(self.proposal, GridField) and is_early else None

    def _proposal_grid(self) -> VoxelGrid | None:
        return self.proposal.grid if isinstance(self.proposal, GridField) else self.proposal

    def _intervals(self, rays: Rays, jitter: Tensor) -> RayIntervals:
        grid = self._proposal_grid()
        return RayIntervals.from_proposal(rays, grid, jitter) if grid else RayIntervals.whole(rays)

    def _chunk_rays(self) -> int:
        return self.chunk_samples // self.recipe.samples

    def _local_step(self, lr: float, *inputs: Tensor) -> Tensor:
        return self.optimiser.step(self.backward, lr, *inputs)[0]
