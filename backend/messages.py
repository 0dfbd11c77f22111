"""Requests to `nerfsmith serve`: one JSON line each on its stdin. Standard library only: the add-on imports this."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path

from .result_settings import ExportSettings, RenderSettings
from .settings import TrainSettings

PROTOCOL_VERSION = 1


@dataclass(frozen=True)
class Train:
    dataset: Path
    out: Path
    settings: TrainSettings = field(default_factory=TrainSettings)
    resume: bool = False
    overwrite: bool = False


@dataclass(frozen=True)
class Render:
    run: Path
    out: Path
    settings: RenderSettings
    overwrite: bool = False


@dataclass(frozen=True)
class Export:
    run: Path
    out: Path
    settings: ExportSettings = field(default_factory=ExportSettings)
    overwrite: bool = False


@dataclass(frozen=True)
class Stop:
    """End a running or waiting request early. Training saves first. Only the target is answered."""

    target: int


Request = Train | Render | Export | Stop


def encode_request(request_id: int, request: Request) -> str:
    envelope = {"version": PROTOCOL_VERSION, "id": request_id, "request": type(request).__name__}
    return json.dumps(envelope | {"arguments": asdict(request)}, default=str) + "\n"
