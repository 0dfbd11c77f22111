"""The settings of the commands that read a run: render, eval and export. Standard library only."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from ...datasets.errors import Hint, UserError
from .train import SPLAT_COUNT_RANGE, Device, Split
from .validation import require_choice, require_positive, require_range, require_types

Pass = Literal["depth", "disparity", "normal"]
Viewer = Literal["web", "blender"]

MAX_RENDERED_VIEWS, MAX_RENDERED_SIDE, MAX_RENDERED_PIXELS = 100_000, 16384, 8192 * 8192
# Each of these is the lowest and highest value of a setting.
RESOLUTION_RANGE = (16, 768)
FACE_COUNT_RANGE = (100, 100_000_000)
POINT_COUNT_RANGE = (1, 10_000_000)
FPS_RANGE = (0.1, 1000)

DEFAULT_FPS = 24  # for a video, if neither the settings nor the camera path give a frame rate
GEOMETRY_SUFFIXES, SPLAT_SUFFIXES = (".ply", ".glb", ".obj", ".vdb"), (".ply", ".glb", ".spz", ".html")
EXPORT_SUFFIXES = tuple(dict.fromkeys(GEOMETRY_SUFFIXES + SPLAT_SUFFIXES))


@dataclass(frozen=True)
class RenderSettings:
    split: Literal[Split, "spiral"] | None = None
    """Render this split's cameras, or the spiral path of an LLFF dataset."""
    cameras: Path | None = None
    """Render the cameras of a transforms file or a nerfstudio camera path, given in the dataset's coordinates."""
    orbit: int | None = None
    """Render this many views on a circle around the subject, or on a spiral in a forward-facing scene."""
    downscale: int = 1
    """Divide the cameras' width and height by this."""
    passes: tuple[Pass, ...] = ()
    """Extra passes to write. Depth and disparity are 32-bit TIFFs in scene units, with 0 where a ray hit nothing."""
    compare: bool = False
    """With --split, also write each view's true image and error image, and report the PSNR."""
    video: bool = False
    """Also write video.mp4, on white or the dataset's own backdrop."""
    fps: float | None = None
    """The video's frames per second. By default, the camera path's frame rate, or else 24."""
    device: Device = "auto"
    """auto uses CUDA if it works, and otherwise the CPU."""

    def __post_init__(self) -> None:
        require_types(self)
        if sum(choice is not None for choice in (self.split, self.cameras, self.orbit)) != 1:
            raise UserError(
                "It is not clear which views to render.", Hint("Give exactly one of {split}, {cameras} and {orbit}.")
            )
        if self.compare and self.split in (None, "spiral"):
            raise UserError(
                "Only a split has true images to compare with.", Hint("Use {split test}, or leave out {compare}.")
            )
        require_choice("device", self.device, Device)
        for name in self.passes:
            require_choice("a pass", name, Pass)
        require_range("orbit", self.orbit, 1, MAX_RENDERED_VIEWS)
        require_range("fps", self.fps, *FPS_RANGE)
        require_positive("downscale", self.downscale)


@dataclass(frozen=True)
class EvalSettings:
    split: Split = "test"
    """The views to score against."""
    every: int = 1
    """Score only every nth view."""
    dataset: Path | None = None
    """Where the dataset is, if it has moved since training."""
    lpips: bool = False
    """Also score by LPIPS. This needs the lpips extra, and downloads VGG16 once."""
    errors: Path | None = None
    """A folder for images of the absolute error, amplified four times."""
    device: Device = "auto"
    """auto uses CUDA if it works, and otherwise the CPU."""

    def __post_init__(self) -> None:
        require_types(self)
        require_choice("split", self.split, Split)
        require_choice("device", self.device, Device)
        require_positive("every", self.every)


@dataclass(frozen=True)
class ExportSettings:
    resolution: int = 256
    """Density samples along the longest side of the exported box, from 16 to 768."""
    threshold: float = 1.0
    """The density of the surface, as a multiple of the one found automatically. Lower keeps more thin parts."""
    faces: int | None = None
    """Simplify the mesh to at most this many triangles."""
    points: int | None = None
    """Write this many coloured points on the surface, in place of a mesh."""
    closed: bool = False
    """Keep the sides that no training camera saw, so that the mesh is watertight."""
    device: Device = "auto"
    """auto uses CUDA if it works, and otherwise the CPU."""
    box: tuple[float, float, float, float, float, float] | None = None
    """Export only this box: the lowest x, y and z and then the highest, in the scene's coordinates."""
    splats: bool = False
    """Write Gaussian splats to a .ply or .glb file, in place of a mesh. .spz and .html files always hold splats."""
    viewer: Viewer = "web"
    """Where the splats will be shown. Blender blends them in linear light, so they are fitted again for it."""
    max_splats: int | None = None
    """Write at most this many splats."""
    seconds: float | None = None
    """The time for fitting splats. By default 1 minute, 2 for Blender, or 5 for networks on a CPU."""

    def __post_init__(self) -> None:
        require_types(self)
        require_choice("viewer", self.viewer, Viewer)
        require_range("max_splats", self.max_splats, *SPLAT_COUNT_RANGE)
        require_positive("seconds", self.seconds)
        require_choice("device", self.device, Device)
        require_positive("threshold", self.threshold)
        require_range("resolution", self.resolution, *RESOLUTION_RANGE)
        require_range("faces", self.faces, *FACE_COUNT_RANGE)
        require_range("points", self.points, *POINT_COUNT_RANGE)
        if self.faces and self.points:
            raise UserError("A point cloud has no faces.", Hint("Give {faces} or {points}, not both."))
        if self.box is not None and not (
            len(self.box) == 6 and all(0 < self.box[axis + 3] - self.box[axis] < math.inf for axis in range(3))
        ):
            raise UserError(
                f"box is {self.box}.", Hint("Give {box} as the lowest x, y and z, and then the highest x, y and z.")
            )

    def writes_splats(self, out: Path) -> bool:
        return self.splats or out.suffix.lower() not in GEOMETRY_SUFFIXES

    def require_suitable_format(self, out: Path) -> None:
        """Require that the suffix of `out` names a format that can hold what these settings ask for."""
        if out.suffix.lower() not in EXPORT_SUFFIXES:
            raise UserError(f"{out} names no format.", f"End it in one of: {', '.join(EXPORT_SUFFIXES)}.")
        if out.suffix.lower() == ".vdb" and (self.faces or self.points):
            raise UserError(f"{out} is a volume, with no faces or points.", "Leave that option out, or end it in .ply.")
        if self.writes_splats(out):
            self._require_only_splat_settings(out)
        elif self._changes_any("viewer", "max_splats", "seconds"):
            raise UserError(
                f"{out} would hold no splats, but a setting for splats was given.",
                Hint(
                    "Add {splats} for a .ply or .glb file of splats, or leave out {viewer}, {max_splats} and {seconds}."
                ),
            )

    def _require_only_splat_settings(self, out: Path) -> None:
        if out.suffix.lower() not in SPLAT_SUFFIXES:
            raise UserError(f"{out} cannot hold splats.", f"End it in one of: {', '.join(SPLAT_SUFFIXES)}.")
        if self._changes_any("resolution", "threshold", "faces", "points", "closed"):
            raise UserError(
                f"{out} would hold splats, but a setting for meshes was given.",
                Hint("Leave out {resolution}, {threshold}, {faces}, {points} and {closed}."),
                Hint("Use {max_splats} for a smaller file."),
            )
        if out.suffix.lower() == ".html" and self.viewer == "blender":
            raise UserError(
                f"{out} is a web page, where splats that are fitted for Blender would look wrong.",
                Hint("Leave out {viewer blender}, or write a .ply file with {splats}."),
            )

    def _changes_any(self, *names: str) -> bool:
        return any(getattr(self, name) != getattr(ExportSettings, name) for name in names)
