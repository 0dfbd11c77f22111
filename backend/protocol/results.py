"""What the verbs return. Standard library only."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from ...datasets.errors import UserError
from ..config.train import Preset
from .requests import Matrix

Row = dict[str, Any]  # of a suite or of the ablations: a run's scores, or else an `error`


class Trained(TypedDict):
    run: Path
    preset: Preset
    steps: int
    seconds: float
    finished: bool
    saved: bool  # false if training was stopped while the field was worse than its last checkpoint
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


def require_success(rows: list[Row], name: str) -> None:
    if failures := [f"  {row[name]}: {row['error']}" for row in rows if "error" in row]:
        raise UserError("\n".join([f"{len(failures)} of {len(rows)} rows failed.", *failures]))


def export_summary(exported: Mapping[str, Any]) -> str:
    if "voxels" in exported:
        return f"{exported['voxels']:,} voxels"
    return f"{exported['faces']:,} faces" if exported["faces"] else f"{exported['vertices']:,} points"
