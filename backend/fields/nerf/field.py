"""The `paper` and `nerf` field."""

from collections.abc import Callable
from dataclasses import replace
from typing import Self

import torch
from pydantic import TypeAdapter
from torch import Tensor

from ...core.field import Batch, RenderOutput, State, prefixed, section
from ...core.optimisers import NetworkOptimiser
from ...core.rays import Rays
from ...runtime.devices import Hardware
from ..grid.compression import pack_volume, unpack_volume
from ..grid.field import GridField
from ..grid.voxel_grid import Volume
from .intervals import Spans
from .model import CoarseAndFine
from .recipes import Recipe

FEWEST_RAYS_AT_ONCE = 8


class NerfField:
    def __init__(self, model: CoarseAndFine, guide: GridField | Volume | None, hardware: Hardware) -> None:
        """The guide is a field while it is being trained. After that only its density is kept."""
        self.model, self.recipe, self.guide, self.hardware = model, model.recipe, guide, hardware
        matrices = [matrix for network in model.networks for matrix in network.hidden_matrices() if self.recipe.muon]
        self.optimiser = NetworkOptimiser(model, self.recipe.beta2, self.recipe.epsilon, matrices, model.mixed)
        self.shared_step: Callable[..., Tensor] | None = None  # takes the place of `_step_alone`
        # A CPU is quickest when a layer's activations stay in its cache.
        self.samples_at_once = 1 << 19 if hardware.arch == "cuda" else 1 << (15 if model.skips else 13)

    @classmethod
    def restore(cls, state: State, hardware: Hardware, mixed: bool) -> Self:
        recipe = TypeAdapter(Recipe).validate_json(state["recipe"].numpy().tobytes())
        model = CoarseAndFine(recipe, mixed, torch.Generator(hardware.device))
        model.load_state_dict(section("model", state))
        guide: GridField | Volume | None = None
        if in_training := section("guide_field", state):
            guide = GridField.restore(in_training, hardware, mixed)
        elif recipe.guided:
            guide = unpack_volume(section("guide", state), hardware.device)
        field = cls(model, guide, hardware)
        if optimiser := section("optimiser", state):
            field.optimiser.load(optimiser)
        return field

    def state(self, resumable: bool) -> State:
        state = prefixed("model", self.model.state_dict())
        state["recipe"] = torch.tensor(
            list(TypeAdapter(Recipe).dump_json(self.recipe)), dtype=torch.uint8, device="cpu"
        )
        if resumable and isinstance(self.guide, GridField):
            state |= prefixed("guide_field", self.guide.state(resumable))
        elif volume := self._guide_volume():
            state |= prefixed("guide", pack_volume(volume, with_features=False))
        return state | (prefixed("optimiser", self.optimiser.state()) if resumable else {})

    def is_finite(self) -> bool:
        sums = [parameter.sum() for parameter in self.model.parameters()]
        return bool(torch.stack(sums).isfinite().all()) and (self.guide is None or self.guide.is_finite())

    def reduce_memory(self) -> str | None:
        if isinstance(self.guide, GridField):
            return self.guide.reduce_memory()
        if self._rays_at_once() < 2 * FEWEST_RAYS_AT_ONCE:
            return None
        self.samples_at_once //= 2
        self.optimiser.graph_runner.forget()
        return f"The networks now take {self._rays_at_once()} rays at a time. The result is the same."

    def checkpoint_bytes(self) -> int:
        guide = self._guide_volume()
        return 20_000_000 + (guide.layout.rows * 20 if guide else 0)

    def saturation(self) -> float:
        return 0.0

    def stage(self, progress: float) -> str:
        return "Finding the surface" if self._unfinished_guide(progress) else "Training"

    def batch_size(self, progress: float) -> int:
        guide = self._unfinished_guide(progress)
        return guide.batch_size(progress / self.recipe.guide_share) if guide else self.recipe.rays

    def fit(self, batch: Batch, progress: float, generator: torch.Generator) -> Tensor:
        if guide := self._unfinished_guide(progress):
            return guide.fit(batch, progress / self.recipe.guide_share, generator)
        if isinstance(self.guide, GridField):
            self.guide = replace(self.guide.volume, features=self.guide.volume.features[:1].clone())
        count, device = len(batch.rays), self.hardware.device
        spans = self._spans(batch.rays, torch.rand(count, device=device, generator=generator))
        # Filled, not copied from the host, which would wait for the device.
        constants = [channel * self.recipe.white_background for channel in batch.background]
        constants.append(self.recipe.alpha_weight * batch.has_alpha)
        setting = torch.stack([torch.full_like(batch.importance, value) for value in constants], 1)
        inputs = batch.rays.packed, spans.starts, spans.lengths, spans.counts, *self.model.draws(count, generator)
        step = self.shared_step or self._step_alone
        return step(self.recipe.rate_at(progress), *inputs, batch.targets, setting, batch.importance[:, None] / count)

    def backward(self, *inputs: Tensor) -> tuple[Tensor]:
        """Add the loss's gradients, and return each ray's error. Every input has a row for each ray."""
        errors = []
        for packed, starts, lengths, counts, draws, noise, targets, setting, shares in zip(
            *(tensor.split(self._rays_at_once()) for tensor in inputs), strict=True
        ):
            losses, background, alpha_weight = torch.zeros_like(shares[:, 0]), setting[:, :3], setting[:, 3]
            for result in self.model(Rays(packed), Spans(starts, lengths, counts), draws, noise):
                colour = result.colour + (1 - result.opacity[:, None]) * background
                error = (colour - targets[:, :3]).square().mean(1)  # equation 6
                alpha_error = (result.opacity - targets[:, 3]).square() * (targets[:, 3] >= 0)
                losses = losses + error + alpha_weight / 3 * alpha_error
            losses.backward(shares[:, 0])
            errors.append(error.detach())  # the fine network's
        return (torch.cat(errors),)

    @torch.no_grad()
    def render(self, rays: Rays) -> RenderOutput:
        if isinstance(self.guide, GridField):  # a live preview, before the networks have begun
            return self.guide.render(rays)
        out = rays.packed.new_zeros(len(rays), 5)
        block = 1 << 15
        for start in range(0, len(rays), block):
            some = rays[start : start + block]
            spans = self._spans(some, some.packed.new_full((len(some),), 0.5))
            hits = spans.counts[:, 0].nonzero()[:, 0]
            for part in hits.split(self._rays_at_once()) if len(hits) else ():
                fine = self.model(some[part], spans[part])[-1]
                out[start + part] = torch.column_stack([fine.colour, fine.opacity, (fine.weights * fine.t).sum(1)])
        opacity = out[:, 3] if self.recipe.white_background else torch.ones_like(out[:, 3])
        return RenderOutput(out[:, :3], opacity, out[:, 4] / out[:, 3].clamp_min(1e-10))

    @torch.no_grad()
    def density(self, points: Tensor) -> Tensor:
        """Where the guide never let the networks look, they have learnt nothing, so the density there is zero."""
        guide, density = self._guide_volume(), points.new_zeros(len(points))
        trained = guide.density(points) > 1 if guide else torch.ones_like(density, dtype=torch.bool)
        for part in trained.nonzero()[:, 0].split(self.samples_at_once):
            density[part] = self.model.density(points[part])
        return density

    def _unfinished_guide(self, progress: float) -> GridField | None:
        return self.guide if isinstance(self.guide, GridField) and progress < self.recipe.guide_share else None

    def _guide_volume(self) -> Volume | None:
        return self.guide.volume if isinstance(self.guide, GridField) else self.guide

    def _spans(self, rays: Rays, offsets: Tensor) -> Spans:
        guide = self._guide_volume()
        return Spans.guided(rays, guide, offsets) if guide else Spans.whole(rays)

    def _rays_at_once(self) -> int:
        return self.samples_at_once // self.recipe.samples

    def _step_alone(self, rate: float, *inputs: Tensor) -> Tensor:
        return self.optimiser.step(self.backward, rate, *inputs)[0]
