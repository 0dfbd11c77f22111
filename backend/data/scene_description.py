"""What a dataset's scene is taken to be: its kind of space, its background and its up direction.

`train`, `inspect` and the panel all decide these here, and a run stores them. Each decision rests on what most of a
sample of the views shows, so that a few bad views or stray pixels cannot change it. This file does not import torch.
"""

import os
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ...datasets.camera_layout import (
    STRICT_FORWARD_CONE,
    cameras_are_side_by_side,
    cameras_converge,
    faces_forward,
    viewing_directions,
    without_strays,
)
from ...datasets.cameras import Camera
from ...datasets.dataset import NO_MATTE, Dataset, Matte, View
from ...datasets.errors import Hint, UserError
from ...datasets.orientation import dataset_up, estimate_up, is_capture
from ..config.scene import Vector, parse_colour, parse_up
from ..config.train import TrainSettings
from ..io.images import Pixels, displayed_camera, read_mask, read_view
from .image_evidence import (
    alpha_noise_floor,
    edge_pixels,
    find_frame,
    find_key_colour,
    is_blank,
    masks_outline_object,
    shows_lone_subject,
    without_frame,
)

SAMPLED_IMAGES, SAMPLED_HEADERS = 16, 64
# The dataset has alpha if this fraction of the sample has some. Close-ups that the subject fills have none.
MIN_VIEWS_WITH_ALPHA = 0.2
MIN_TRANSPARENT_AREA = 0.02  # an image with less transparency than this has only stray pixels

Space = Literal["bounded", "forward-facing", "unbounded"]
# The subject is told from the background by the images' alpha, by the masks, or by a flat colour. Or else the
# background is part of the scene.
Background = Literal["transparent", "masks", "colour", "scene"]


@dataclass(frozen=True)
class SceneDescription:
    space: Space
    background: Background
    up: Vector  # in the dataset's coordinates
    key_colour: Vector | None = None  # the flat colour, if that is the background
    matte: Matte = NO_MATTE
    exposure: int = 0  # in stops, for floating-point images. It is metered once, as it would change with the views

    @property
    def background_option(self) -> str:
        """The value of the setting `background` that asks for this one."""
        if self.key_colour is None:
            return self.background
        code = "#" + bytes(round(255 * channel) for channel in self.key_colour).hex()
        return {"#ffffff": "white", "#000000": "black"}.get(code, code)

    def applied_to(self, dataset: Dataset) -> Dataset:
        """Return the dataset with this up direction, and with views that are read with this matte and exposure."""
        views = {view: replace(view, matte=self.matte, exposure=self.exposure) for view in dataset.views}
        return replace(dataset.with_views(views), up=self.up)

    def __str__(self) -> str:
        background = {
            "transparent": "a transparent background",
            "masks": "the background cut away by its masks",
            "colour": f"a flat {self.background_option} background",
            "scene": "its surroundings as the background",
        }[self.background]
        axis = int(np.abs(self.up).argmax())
        up = ",".join(f"{part:.2f}" for part in self.up)
        up = f"{'+' if self.up[axis] > 0 else '-'}{'xyz'[axis]}" if abs(self.up[axis]) == 1 else up
        frame = f" A frame of up to {max(self.matte.frame)} px around the images is ignored." * any(self.matte.frame)
        return f"{self.space}, with {background}, and {up} up.{frame}"


def describe_scene(dataset: Dataset, settings: TrainSettings) -> SceneDescription:
    """Infer whatever `settings` leave as auto."""
    views = dataset.splits["train"]
    sample = spread_sample(views, SAMPLED_IMAGES)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        images = list(pool.map(lambda view: read_view(view, 1), sample))
        masks = [mask for mask in pool.map(lambda view: read_mask(view, 1), sample) if mask is not None]
    images = [image for image in images if not is_blank(image)] or images
    frame = find_frame(images)
    images = [without_frame(image, frame) for image in images]
    alpha_floor = alpha_noise_floor(images)

    background, key_colour = _background(settings.background, images, masks, len(sample))
    if background == "masks" and not any(view.mask for view in views):
        raise UserError("The dataset has no masks to cut its background away.", Hint("Choose another {background}."))
    if background == "transparent":
        is_lone_subject = shows_lone_subject([edge_pixels(image)[:, 3] <= alpha_floor for image in images])
    else:
        is_lone_subject = background != "scene"
    space = _space(settings, dataset, is_lone_subject)
    matte = Matte(frame, background == "masks", alpha_floor if background == "transparent" else 0)
    exposure = max((view.exposure for view in views), key=abs)
    return SceneDescription(space, background, _choose_up(dataset, settings.up), key_colour, matte, exposure)


def cameras_allow_ndc(cameras: list[Camera]) -> bool:
    return faces_forward(viewing_directions(cameras)) and not any(camera.orthographic for camera in cameras)


def released_code_uses_ndc(settings: TrainSettings, dataset: Dataset) -> bool:
    """LLFF's format also holds 360° captures, and NDC cannot represent those."""
    if settings.method.ndc and dataset.family != "llff":
        raise UserError("Normalised device coordinates need a forward-facing LLFF dataset.", Hint("Leave {ndc} out."))
    if settings.method.ndc is not None:
        return settings.method.ndc
    return dataset.family == "llff" and cameras_allow_ndc([view.camera for view in dataset.splits["train"]])


def spread_sample(views: list[View], count: int) -> list[View]:
    return [views[index] for index in np.unique(np.linspace(0, len(views) - 1, count).round().astype(int))]


def _background(
    choice: str, images: list[Pixels], masks: list[np.ndarray], sample_size: int
) -> tuple[Background, Vector | None]:
    if choice in ("transparent", "masks", "scene"):
        return choice, None  # type: ignore[return-value]
    if choice != "auto":
        return "colour", parse_colour(choice)
    with_alpha = [(image[::2, ::2, 3] < 128).mean() > MIN_TRANSPARENT_AREA for image in images]
    clear_edges = [edge_pixels(image)[:, 3] < 128 for image in images]
    if np.mean(with_alpha) >= MIN_VIEWS_WITH_ALPHA or shows_lone_subject(clear_edges):
        return "transparent", None
    if 2 * len(masks) > sample_size and masks_outline_object(masks):
        return "masks", None
    key_colour = find_key_colour(images)
    return "colour" if key_colour else "scene", key_colour


def _space(settings: TrainSettings, dataset: Dataset, is_lone_subject: bool) -> Space:
    cameras = without_strays([view.camera for view in dataset.splits["train"]])
    if settings.space != "auto":
        return settings.space
    if settings.method.ndc is False:  # turning NDC off asks for a bounded scene
        return "bounded"
    if settings.preset == "paper":  # the released code has NDC for LLFF alone, and never contracts
        return "forward-facing" if released_code_uses_ndc(settings, dataset) else "bounded"
    # LLFF is a format for forward-facing scenes. Any other needs stronger evidence.
    looks_forward_facing = dataset.family == "llff" or (
        faces_forward(viewing_directions(cameras), STRICT_FORWARD_CONE)
        and cameras_are_side_by_side(cameras)
        and not (is_lone_subject and cameras_converge(cameras))
    )
    if looks_forward_facing and cameras_allow_ndc(cameras) and settings.radius is None:
        return "forward-facing"
    return "bounded" if is_lone_subject or settings.has_networks else "unbounded"


def _choose_up(dataset: Dataset, setting: str) -> Vector:
    """A phone stores its photos on their side, so for auto each camera is first turned as its photo's EXIF says."""
    if given := parse_up(setting):
        return given
    sample = spread_sample(dataset.splits["train"], SAMPLED_HEADERS)
    x, y, z = dataset_up(dataset) if is_capture(dataset) else estimate_up(list(map(displayed_camera, sample)))
    return float(x), float(y), float(z)
