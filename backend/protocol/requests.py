"""Requests to `nerfsmith serve`: one JSON line each on its stdin. Standard library only: the add-on imports this."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..config.grid import GridConfig
from ..config.results import ExportSettings, RenderSettings
from ..config.train import Device, TrainSettings

PROTOCOL_VERSION = 2

Matrix = list[list[float]]  # [4, 4]
Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Hello:
    """The first request. Its answer shows that both sides speak one protocol."""


@dataclass(frozen=True)
class Train:
    dataset: Path
    out: Path
    settings: TrainSettings = field(default_factory=TrainSettings)
    resume: bool = False
    overwrite: bool = False
    grid: GridConfig | None = None  # None means the defaults or, when resuming, the run's own


@dataclass(frozen=True)
class TrainFurther:
    """Resume a run for the seconds or steps of `settings` more, or else for its method's default length."""

    run: Path
    dataset: Path | None = None  # where to look if the dataset has left its place
    settings: TrainSettings = field(default_factory=TrainSettings)


@dataclass(frozen=True)
class Render:
    run: Path
    out: Path
    settings: RenderSettings
    overwrite: bool = False
    crop: tuple[Vector, Vector] | None = None  # as in a Look


@dataclass(frozen=True)
class Export:
    run: Path
    out: Path
    settings: ExportSettings = field(default_factory=ExportSettings)
    overwrite: bool = False

    def __post_init__(self) -> None:
        self.settings.require_format_of(self.out)


@dataclass(frozen=True)
class RenderViewport:
    """One frame of a field, as a raw file. A newer look with the same `out` replaces this one.

    Places are in the field's own frame, which `DescribeField` describes. Depth is z of the camera as given.
    """

    run: Path
    out: Path
    camera_to_field: Matrix  # affine, as the field's object may be scaled unevenly or mirrored
    size: tuple[int, int]
    lens: tuple[float, float, float, float]  # the focal lengths and the centre, in pixels
    orthographic: bool = False
    crop: tuple[Vector, Vector] | None = None
    seconds: float | None = None  # shrink the frame until it takes about this long
    normals: bool = False
    device: Device = "auto"


@dataclass(frozen=True)
class DescribeField:
    """Where a run's field stands in the scene, and its size."""

    run: Path


@dataclass(frozen=True)
class DescribeCameras:
    """Where a dataset's cameras stand in the scene."""

    dataset: Path


@dataclass(frozen=True)
class Pause:
    """Hold training, or let it go on. The time does not count. This is not answered."""

    target: int
    paused: bool


@dataclass(frozen=True)
class Stop:
    """End a running or waiting request early. Training saves first. Only the target is answered."""

    target: int


Request = (
    Hello | Train | TrainFurther | Render | Export | RenderViewport | DescribeField | DescribeCameras | Pause | Stop
)
# The name of each request in JSON. Other programs send these, so they stay when a class is renamed.
WIRE_NAMES: dict[type, str] = {
    Hello: "Hello",
    Train: "Train",
    TrainFurther: "TrainFurther",
    Render: "Render",
    Export: "Export",
    RenderViewport: "Look",
    DescribeField: "Outline",
    DescribeCameras: "Survey",
    Pause: "Pause",
    Stop: "Stop",
}


def encode_request(request_id: int, request: Request) -> str:
    envelope = {"version": PROTOCOL_VERSION, "id": request_id, "request": WIRE_NAMES[type(request)]}
    return json.dumps(envelope | {"arguments": asdict(request)}, default=str) + "\n"
