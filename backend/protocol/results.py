"""The results that jobs return, and two helpers that report them to the user.

Results are dictionaries, so that the server and `--json` can write them as JSON. Standard library only.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, NotRequired, TypedDict

from ...datasets.errors import UserError
from ..config.train import Preset
from .requests import Matrix

Row = dict[str, Any]  # one run of `suite` or `ablate`, with its scores or else an `error`


class Trained(TypedDict):
    run: Path
    preset: Preset
    steps: int
    seconds: float
    finished: bool
    saved: bool  # false if training was stopped while the field was worse than its last checkpoint
    psnr: float | None  # on the last training rays
    held_out_psnr: float | None  # a quick estimate, made only for the panel and for TensorBoard
    left_out: list[str]  # the names of the images that were blank, or that disagreed with all the others
    warnings: list[str]  # what cannot be right about the trained field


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
    missing: list[str]  # the names of the split's images that are missing or changed, and so were not scored
    per_view: list[ViewScores]


class RenderedViews(TypedDict):
    folder: Path
    views: int
    preset: Preset
    upright: Matrix  # the rotation that makes the views upright, once they are in the scene's coordinates
    focus: list[float]  # the middle of the field's bounding box, in the dataset's coordinates
    psnr: NotRequired[float]  # only with `compare`


class Exported(TypedDict):
    file: Path
    preset: Preset
    upright: Matrix  # as in RenderedViews
    surface_density: NotRequired[float]  # at which the surface was extracted, per scene unit. Splats have none
    vertices: NotRequired[int]
    faces: NotRequired[int]
    voxels: NotRequired[int]
    # Splats have these three. A point p of the upright scene is at (p - offset) * scale, before the format's own axes.
    splats: NotRequired[int]
    offset: NotRequired[list[float]]
    scale: NotRequired[float]


def require_success(rows: list[Row], name_key: str) -> None:
    """Raise one error that lists every failed row, each by its value of `name_key`."""
    if failures := [f"  {row[name_key]}: {row['error']}" for row in rows if "error" in row]:
        raise UserError("\n".join([f"{len(failures)} of {len(rows)} rows failed.", *failures]))


def export_summary(exported: Mapping[str, Any]) -> str:
    """Describe the size of an export, such as "50,000 faces"."""
    for kind in ("voxels", "splats"):
        if kind in exported:
            return f"{exported[kind]:,} {kind}"
    return f"{exported['faces']:,} faces" if exported["faces"] else f"{exported['vertices']:,} points"
