"""Probe renders: tiny, noisy images that show what a capture would see."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...datasets.cameras import Array, Camera
from .engines import set_sampling
from .rendering import read_image, render_to_temp_file, set_render_camera

PROBE_SIDE, PROBE_SAMPLES = 48, 4
BLACK_LEVEL = 4  # out of 255; a subject that is merely dark has brighter highlights than this
VISIBLE_CHANGE = 8  # out of 255
BLUR_RADIUS, MIN_SILHOUETTE = 2, 10  # in pixels


@dataclass(frozen=True)
class Probe:
    """A few of a capture's cameras. Each question renders only as many views as its answer needs."""

    scene: Any
    cameras: list[Camera]  # in dataset coordinates
    dataset_to_scene: Array
    side: int = PROBE_SIDE  # roughly the images' longer side, in pixels

    def images(self, without: Collection[Any] = ()) -> Iterator[np.ndarray]:
        """Yield each view as RGBA [h, w, 4] of uint8, on transparency and `without` some objects."""
        scene = self.scene
        for camera in self.cameras:
            small = camera.downscaled(max(1, max(camera.width, camera.height) // self.side))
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

    def reach(self) -> float:
        """Return how far the silhouettes reach from the origin, in dataset units. The cameras must face the origin."""
        reach = 0.0
        for camera, image in zip(self.cameras, self.images(), strict=True):
            camera = camera.resized(*image.shape[1::-1])
            pixels = np.argwhere(image[..., 3] > 127)[:, ::-1] + 0.5
            tangent = np.linalg.norm(camera.normalised_coordinates(pixels), axis=1).max(initial=0)
            reach = max(reach, float(np.linalg.norm(camera.position) * np.sin(np.arctan(tangent))))
        return reach

    def is_hidden(self, objects: Collection[Any], behind: Collection[Any], max_seen: float) -> bool:
        """Return whether at most the fraction `max_seen` of the objects' silhouette shows in any view.

        A part shows if removing the objects changes the image there, so they count as seen through glass.
        """
        judged = False
        for bare, whole, emptied in zip(self.images(behind), self.images(), self.images(objects), strict=True):
            silhouette = bare[..., 3] > 127
            if silhouette.sum() >= MIN_SILHOUETTE:
                change = np.abs(_blurred(_premultiplied(whole) - _premultiplied(emptied))).max(-1)
                if (change[silhouette] > VISIBLE_CHANGE).mean() > max_seen:
                    return False
                judged = True
        return judged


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


def _blurred(image: np.ndarray) -> np.ndarray:
    """Average each pixel with its neighbours, which removes most of the render noise."""
    padded = np.pad(image, [(BLUR_RADIUS, BLUR_RADIUS)] * 2 + [(0, 0)])
    return sliding_window_view(padded, (2 * BLUR_RADIUS + 1,) * 2, (0, 1)).mean((-2, -1))
