"""Probe renders: tiny, noisy images that show what a capture would see."""

import math
from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ...backend.config.capture import MIN_SIDE, CaptureSettings
from ...datasets.cameras import Array, Camera
from ...datasets.framing import fit_subject, fit_subject_to_cameras
from .engines import set_sampling
from .rendering import read_image, render_to_temp_file, set_render_camera
from .subject import rig_cameras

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

    def images(self, without: Collection[Any] = ()) -> Iterator[np.ndarray]:
        """Yield each view as RGBA [h, w, 4] of uint8, on transparency and `without` some objects."""
        scene = self.scene
        for camera in self.cameras:
            set_render_camera(scene, camera, self.dataset_to_scene)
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


def rig_probe(scene: Any, points: Array, settings: CaptureSettings, views: int, side: int = PROBE_SIDE) -> Probe:
    """Return a probe of `points` from a small rig with the capture's layout."""
    rig = rig_cameras(replace(settings, views=f"{views},0,0", spacing="even", seed=0), side, side)
    return Probe(scene, rig["train"], fit_subject(points, side, side))


def cameras_probe(scene: Any, points: Array, cameras: list[Camera], views: int) -> Probe:
    """Return a probe of `points` from some of the scene's own `cameras`."""
    to_scene, small = fit_subject_to_cameras(points, cameras), []
    for camera in cameras[:: math.ceil(len(cameras) / views)]:
        shrink = min(1, PROBE_SIDE / max(camera.width, camera.height))
        size = (max(MIN_SIDE, round(side * shrink)) for side in (camera.width, camera.height))
        small.append(camera.resized(*size).transformed(np.linalg.inv(to_scene)))
    return Probe(scene, small, to_scene)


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
    side = 2 * BLUR_RADIUS + 1
    return sliding_window_view(padded, (side, side, 1)).mean((-3, -2, -1))
