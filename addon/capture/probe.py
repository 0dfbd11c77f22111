"""Probe renders: tiny, noisy images that show what a capture would see."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np

from ...datasets.cameras import Array, Camera
from .engines import set_sampling
from .rendering import read_image, render_to_temp_file, set_render_camera

PROBE_SIDE, PROBE_SAMPLES = 48, 4
BLACK_LEVEL = 4  # out of 255; a subject that is merely dark has brighter highlights than this
VISIBLE_CHANGE = 8  # out of 255


@dataclass(frozen=True)
class Probe:
    """A few of a capture's cameras. Each question renders only as many views as its answer needs."""

    scene: Any
    cameras: list[Camera]  # in dataset coordinates
    dataset_to_scene: Array

    def images(self, without: Collection[Any] = ()) -> Iterator[np.ndarray]:
        """Yield each view as RGBA [h, w, 4] of uint8, on transparency and `without` some objects."""
        scene = self.scene
        for camera in self.cameras:
            small = camera.downscaled(max(1, max(camera.width, camera.height) // PROBE_SIDE))
            set_render_camera(scene, small.resized(max(small.width, 4), max(small.height, 4)), self.dataset_to_scene)
            set_sampling(scene, PROBE_SAMPLES, noise_seed=0)
            with (
                overridden([scene.render], film_transparent=True, use_freestyle=False),
                overridden([scene.cycles], use_denoising=False),
                overridden(without, hide_render=True),
            ):
                path = render_to_temp_file(scene, ".png")
            yield read_image(path)

    def survey(self, enough_coverage: float, without: Collection[Any] = ()) -> tuple[float, bool]:
        """Return the largest fraction of a view that is covered, and whether every view is black.

        It stops as soon as it has seen some light and `enough_coverage`, which usually takes one view.
        """
        coverage, black = 0.0, True
        for image in self.images(without):
            coverage = max(coverage, float((image[..., 3] > 0).mean()))
            black &= bool(_premultiplied(image)[..., :3].max() < BLACK_LEVEL)
            if coverage >= enough_coverage and not black:
                break
        return coverage, black

    def is_black(self, without: Collection[Any] = ()) -> bool:
        return self.survey(0, without)[1]

    def changed_pixels(self, without: Collection[Any]) -> Iterator[int]:
        """Yield, for each view, how many pixels change when some objects are removed."""
        for before, after in zip(self.images(), self.images(without), strict=True):
            yield int((np.abs(_premultiplied(before) - _premultiplied(after)).max(-1) > VISIBLE_CHANGE).sum())


@contextmanager
def overridden(owners: Iterable[Any], **values: Any) -> Iterator[None]:
    """Give properties of each of `owners` other values for a while."""
    with ExitStack() as stack:
        for owner in owners:
            for name, value in values.items():
                if getattr(owner, name) != value:
                    stack.callback(setattr, owner, name, getattr(owner, name))
                    setattr(owner, name, value)
        yield


def _premultiplied(rgba: np.ndarray) -> np.ndarray:
    return np.concatenate([rgba[..., :3] * (rgba[..., 3:] / 255), rgba[..., 3:]], -1)
