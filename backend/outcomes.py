"""What the verbs return. Standard library only."""

from pathlib import Path
from typing import NotRequired, TypedDict

from .messages import Matrix
from .settings import Preset


class Trained(TypedDict):
    run: Path
    preset: Preset
    steps: int
    seconds: float
    finished: bool
    psnr: float | None  # on the last training rays
    held_out_psnr: float | None  # a quick estimate, made only for the panel and for TensorBoard


class ViewScores(TypedDict):
    image: str
    psnr: float
    ssim: float
    lpips: NotRequired[float]


class Scores(TypedDict):
    psnr: float
    ssim: float
    lpips: NotRequired[float]
    views: int
    preset: Preset
    split: str
    size: list[int]  # width and height
    background: str
    missing: list[str]
    per_view: list[ViewScores]


class RenderedViews(TypedDict):
    folder: Path
    views: int
    preset: Preset
    upright: Matrix  # stands the views up, once they are in the scene's coordinates
    focus: list[float]  # where the training cameras look, in the dataset's frame
    psnr: NotRequired[float]  # with `compare`


class Exported(TypedDict):
    file: Path
    preset: Preset
    upright: Matrix
    surface_density: float  # per scene unit
    vertices: NotRequired[int]
    faces: NotRequired[int]
    voxels: NotRequired[int]
