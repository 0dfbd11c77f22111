"""The requests to `nerfsmith serve`, each of which is one line of JSON on its stdin.

The API also passes Train, Render and Export straight to their jobs. Standard library only: the add-on imports this.
"""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from ..config.grid import GridConfig
from ..config.results import ExportSettings, RenderSettings
from ..config.train import Device, TrainSettings
from ..config.validation import require_types

PROTOCOL_VERSION = 2

Matrix = list[list[float]]  # [4, 4]
Vector = tuple[float, float, float]


@dataclass(frozen=True)
class Hello:
    """The handshake, which is the first request. It succeeds only if both sides have the same protocol version."""


@dataclass(frozen=True)
class Train:
    dataset: Path
    out: Path
    settings: TrainSettings = field(default_factory=TrainSettings)
    resume: bool = False
    overwrite: bool = False
    grid: GridConfig | None = None  # None means the defaults or, when resuming, the run's own
    given: tuple[str, ...] = ()  # the settings that the user named, which count even if they equal the defaults

    def __post_init__(self) -> None:
        require_types(self)


@dataclass(frozen=True)
class TrainFurther:
    """Resume a run for a further `settings.seconds` or `settings.steps`, or else for its preset's default length."""

    run: Path
    dataset: Path | None = None  # used if the dataset is not at the path that the run stores
    settings: TrainSettings = field(default_factory=TrainSettings)


@dataclass(frozen=True)
class Render:
    run: Path
    out: Path
    settings: RenderSettings
    overwrite: bool = False
    crop: tuple[Vector, Vector] | None = None  # as in RenderViewport


@dataclass(frozen=True)
class Export:
    run: Path
    out: Path
    settings: ExportSettings = field(default_factory=ExportSettings)
    overwrite: bool = False

    def __post_init__(self) -> None:
        self.settings.require_suitable_format(self.out)


@dataclass(frozen=True)
class RenderViewport:
    """Render one `Frame` of a field into the file `out`. A newer request with the same `out` cancels this one.

    The camera and the crop are in the field's local coordinates, which `DescribeField` describes. The frame's depth is
    z in the coordinates of the given camera.
    """

    run: Path
    out: Path
    camera_to_field: Matrix  # affine, as the field's object may be scaled unevenly or mirrored
    size: tuple[int, int]  # width and height
    lens: tuple[float, float, float, float]  # the intrinsics fx, fy, cx and cy, in pixels
    orthographic: bool = False
    crop: tuple[Vector, Vector] | None = None  # the lowest and highest corners of the box to render
    seconds: float | None = None  # the resolution is lowered until rendering takes about this long
    normals: bool = False
    device: Device = "auto"


@dataclass(frozen=True)
class DescribeField:
    """Ask for the position, orientation and size of a run's field in the Blender scene."""

    run: Path


@dataclass(frozen=True)
class DescribeCameras:
    """Ask where a dataset's cameras are in the Blender scene, and what training would take its scene to be."""

    dataset: Path
    settings: TrainSettings = field(default_factory=TrainSettings)
    run: Path | None = None  # if this was trained on the dataset, an up of auto means the run's own


@dataclass(frozen=True)
class Pause:
    """Pause or continue training. Paused time does not count towards its budget. This request gets no answer."""

    target: int  # a request's id
    paused: bool


@dataclass(frozen=True)
class Stop:
    """End a running or waiting request early. Training saves first. Only the target gets an answer."""

    target: int  # a request's id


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
