"""Checking how well the field fits each training view, on a fixed sample of its pixels.

A view with a wrong pose or a bad matte fits far worse than the rest. It is found early and left out, before it spoils
the field. After training, the same sample shows whether the result can be right at all.
"""

from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor

from ...datasets.dataset import summarise_names
from ...datasets.errors import Hint, Message
from ..core.metrics import psnr_from_mse
from ..core.state import State
from ..data.training_images import TrainingImages
from ..fields.base import Field
from ..runtime.events import Job, Notice

CHECKS_AT = 0.02, 0.045, 0.1, 0.2, 0.4  # in progress. The first two fall within the training of a proposal grid
MAX_PIXELS_PER_VIEW, MIN_PIXELS_PER_VIEW, MAX_PIXELS, MIN_PIXELS = 512, 32, 1 << 17, 256
MAX_WHOLE_IMAGES, MAX_UNCHECKED_WHOLE_IMAGES = 24, 300  # in the last check, with and without earlier checks
CONFIRMATION_FACTOR = 8
TRAINED_RAYS_PER_PIXEL = 8  # a short run gets a smaller sample, so that checking stays cheap
# A view is left out if its error is this many times the upper quartile's. At the end, a lower ratio is reported.
LEAVE_OUT_RATIO, REPORT_RATIO = 5.0, 4.0
MIN_BAD_ERROR = 3e-3  # a view with a smaller mean squared error than this, or 25 dB, does no harm
MAX_EMPTY_FRACTION = 0.05  # of the opaque pixels, that a sound field leaves more than half transparent
POOR_FIT_PSNR = 18.0  # a typical view that still fits worse than this after POOR_FIT_RAYS rays never will
POOR_FIT_RAYS = 2e6


@dataclass(frozen=True)
class ViewFit:
    """Each array has an entry for each view."""

    errors: np.ndarray  # the squared colour error of all of the view, divided by the number of its subject's pixels
    variances: np.ndarray  # the same measure for a flat image of the view's mean colour
    opaque: np.ndarray  # how many of the sampled pixels are opaque in the image
    empty: np.ndarray  # how many of those the field leaves more than half transparent


class ViewCheck:
    def __init__(self, images: TrainingImages, state: State, leaves_out: bool, progress: float) -> None:
        """Without `leaves_out`, bad views are only named at the end."""
        self.images, self.leaves_out = images, leaves_out
        self.rays_trained = float(state.get("rays_trained", 0))
        self._due = [at for at in CHECKS_AT if at > progress] if leaves_out else []
        self._has_lost_verdicts = False
        if "left_out" in state and state["left_out"].shape == images.left_out.shape:
            images.left_out.logical_or_(state["left_out"].to(images.left_out.device))
        elif "left_out" in state and leaves_out:  # the dataset has lost views, so the bad ones are found again
            self._due.insert(0, progress)
            self._has_lost_verdicts = True

    def state(self) -> State:
        return {"left_out": self.images.left_out, "rays_trained": torch.tensor(self.rays_trained, device="cpu")}

    def is_due(self, progress: float) -> bool:
        return bool(self._due) and progress >= self._due[0]

    def leave_out_bad_views(self, field: Field, progress: float) -> Job[None]:
        self._due = [at for at in self._due if at > progress]
        # A field that renders whole images took over from a grid, which has found the bad views at far less cost.
        is_skipped, self._has_lost_verdicts = field.renders_whole_images and not self._has_lost_verdicts, False
        if is_skipped or self._pixels_per_view() < MIN_PIXELS_PER_VIEW:
            return
        if len(bad := self._find_outliers(field, ~self._left_out(), LEAVE_OUT_RATIO)[1]):
            self.images.left_out[torch.from_numpy(bad)] = True
            field.drop_left_out_views()
            cause = f"Leaving out views that disagree with all the others: {self._names(bad)}."
            yield Notice(Message(cause, "Check their poses and mattes.", Hint("{keep_bad_views} trains on them too.")))

    def final_warnings(self, field: Field) -> list[Message]:
        """Say what cannot be right about a trained field, with the likely cause."""
        checked = self._final_views(field)
        (fit, bad), warnings = self._find_outliers(field, checked, REPORT_RATIO), []
        good = np.setdiff1d(np.flatnonzero(checked), bad)
        empty, typical = (
            fit.empty[good].sum() / max(fit.opaque[good].sum(), 1),
            psnr_from_mse(np.median(fit.errors[good])),
        )
        if empty > MAX_EMPTY_FRACTION:
            cause = (
                f"The field is not right: it leaves {empty:.0%} of the images' opaque pixels empty. Most likely "
                "training was too short, or part of the scene lies outside its bounds."
            )
            warnings.append(Message(cause, Hint("Give a larger {length}, or another {space}.")))
        elif typical < POOR_FIT_PSNR and self.rays_trained >= POOR_FIT_RAYS:
            cause = (
                f"The field is not right: it fits its own training images at only {typical:.0f} dB. Most likely the "
                "poses do not match the images, or the scene moved."
            )
            warnings.append(Message(cause, Hint("Check the poses with {inspect}.")))
        elif typical < POOR_FIT_PSNR:
            cause = f"The field is still a blur: it fits its own training images at only {typical:.0f} dB."
            warnings.append(Message(cause, Hint("Give a larger {length}.")))
        if len(bad):
            cause = (
                f"These views fit far worse than the rest, at {psnr_from_mse(fit.errors[bad].min()):.0f} dB or less "
                f"against {typical:.0f} dB: {self._names(bad)}. Most likely their poses, mattes or exposures are wrong."
            )
            warnings.append(Message(cause, "Repair or remove them, and train again."))
        return warnings

    def final_renders(self, field: Field) -> int:
        """Return the number of whole images that `final_warnings` will render."""
        return int(self._final_views(field).sum()) if field.renders_whole_images else 0

    def left_out_names(self) -> list[str]:
        return [self.images.names[view] for view in np.flatnonzero(self._left_out())]

    def _left_out(self) -> np.ndarray:
        return self.images.left_out.cpu().numpy()

    def _final_views(self, field: Field) -> np.ndarray:
        in_use = ~self._left_out()
        if not field.renders_whole_images:
            return in_use
        most = MAX_WHOLE_IMAGES if self.leaves_out else MAX_UNCHECKED_WHOLE_IMAGES
        return in_use & (in_use.cumsum() % -(-in_use.sum() // most) == 0)

    def _names(self, views: np.ndarray) -> str:
        return summarise_names([self.images.names[view] for view in views])

    def _find_outliers(self, field: Field, in_use: np.ndarray, ratio: float) -> tuple[ViewFit, np.ndarray]:
        """A small sample is noisy, so a view that looks bad is measured again on a larger one."""
        count = self._pixels_per_view()
        fit = self._fit(field, in_use, count)
        # A view that merely has more detail than the others has a larger error too, but not relative to its variance.
        variances = fit.variances + MIN_BAD_ERROR
        usual, usual_relative = np.quantile(
            [fit.errors[in_use], (fit.errors / variances)[in_use]], 0.75, 1, method="lower"
        )
        limit = np.maximum(ratio * np.maximum(usual, 0.6 * usual_relative * variances), MIN_BAD_ERROR)
        suspects = (fit.errors > 0.7 * limit) & (count >= MIN_PIXELS_PER_VIEW)
        if suspects.any():
            fit.errors[suspects] = self._fit(field, suspects, CONFIRMATION_FACTOR * count).errors[suspects]
        return fit, np.flatnonzero(suspects & (fit.errors > limit))

    def _pixels_per_view(self) -> int:
        num_views = len(self.images.cameras)
        affordable = max(int(self.rays_trained) // TRAINED_RAYS_PER_PIXEL, MIN_PIXELS) // num_views
        return max(min(affordable, MAX_PIXELS_PER_VIEW, max(MAX_PIXELS // num_views, MIN_PIXELS_PER_VIEW)), 2)

    @torch.no_grad()
    def _fit(self, field: Field, wanted: np.ndarray, count: int) -> ViewFit:
        images = self.images
        (views, columns, rows), weights = _stratified_pixels(images, images.left_out.new_tensor(wanted), count)
        targets = images.targets(views, columns, rows, field.space.background)
        rendered = field.render_pixels(images.cameras, views, columns, rows)
        errors = (rendered.over(field.space.background) - targets[:, :3]).square().mean(1)
        if images.has_alpha and not images.key_colour:  # a field can hide a bad matte by painting it as the background
            errors += (rendered.opacity - targets[:, 3]).square() / 4
        is_opaque = targets[:, 3] > 0.99

        def by_view(values: Tensor) -> np.ndarray:
            return np.bincount(views.cpu().numpy(), values.cpu().numpy(), len(wanted))

        squared_sums = sum(by_view(weights * channel) ** 2 for channel in targets[:, :3].T) / 3
        variances = by_view(weights * targets[:, :3].square().mean(1)) - squared_sums / by_view(weights).clip(1e-12)
        is_empty = is_opaque & (rendered.opacity < 0.5)
        return ViewFit(by_view(errors * weights), variances, by_view(is_opaque), by_view(is_empty))


def _stratified_pixels(images: TrainingImages, wanted: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Choose `count` unmasked pixels of each `wanted` view, half in its foreground tiles and half in the rest.

    Returns their views, columns and rows [3, n], and weights [n]. A weighted sum over a view estimates the sum over all
    its pixels, divided by the number in its foreground. That measure is the same for a close-up and a distant view.
    """
    device, layout = images.pixels.device, images.tile_layout
    generator = torch.Generator(device).manual_seed(0)
    bounds = torch.cat([layout[:, 0], layout.new_tensor([len(images.pixels)])]).long()
    strata = [(flags & images.unmasked).nonzero()[:, 0] for flags in (images.foreground, ~images.foreground)]
    starts = [torch.searchsorted(tiles, bounds) for tiles in strata]
    sizes = [start.diff() * wanted for start in starts]
    chosen, weights = [], []
    for tiles, start, size in zip(strata, starts, sizes, strict=True):
        if len(tiles):
            each = count // 2 if all(map(len, strata)) else count
            spread = torch.arange(each, device=device) + torch.rand(len(size), each, device=device, generator=generator)
            within = (spread / each * size[:, None]).long().minimum(size[:, None] - 1)
            chosen.append(tiles[(start[:-1, None] + within)[size > 0].flatten()])
            weights.append((size / each / sizes[0].clamp_min(1))[size > 0].repeat_interleave(each))
    return images.random_pixels(torch.cat(chosen), generator), torch.cat(weights)
