"""The record of a capture: how it was made, and which files in its folder are its own."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from ...backend.config.capture import CaptureSettings
from ...backend.io.output_dir import OutputDir
from ...datasets.errors import UserError
from ...datasets.files import read_json, write_json
from ...datasets.synthetic import image_path, transforms_path

RECORD = "capture.nerfsmith"  # JSON, but instant-ngp would train on any .json here
VERSION = 2
FREE_SETTINGS = ("quality", "device", "passes", "formats", "allow_missing")  # no image depends on these


@dataclass
class Record:
    settings: dict[str, Any]
    files: list[str]  # relative to the folder; the finished capture has them all
    scene: str = ""  # the file's name
    fingerprint: str = ""  # of the scene's files; format 1 has none
    blender: str = ""
    frame: int = 0
    colour: dict[str, Any] = field(default_factory=dict)
    complete: bool = False

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / RECORD
        try:
            content = dict(read_json(path))
            version = content.pop("version")
            if version > VERSION:
                raise UserError(
                    f"{path} has format version {version}, and this nerfsmith knows {VERSION} at most. "
                    "Update nerfsmith, or choose another folder."
                )
            if version == 1:
                content["files"] = _files_of_format_1(CaptureSettings(views=content["settings"]["views"]).counts)
            record = cls(**content)
            record.settings = dict(record.settings)
            capture_dir(folder).require_inside(record.paths(folder))
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path} is damaged. Choose another folder.") from error
        return record

    def paths(self, folder: Path) -> set[Path]:
        return {folder / name for name in self.files}

    def write(self, folder: Path) -> None:
        content = asdict(self)
        files = content.pop("files")  # the long part goes last
        write_json(folder / RECORD, {"version": VERSION, **content, "files": files})

    def difference_from(self, earlier: Self) -> str:
        """Why the images of the two may not be mixed, or nothing if they may."""
        if not earlier.fingerprint:
            return "by an older nerfsmith"
        for name, value in self.settings.items():
            if name not in FREE_SETTINGS and earlier.settings.get(name) != value:
                return f"with {name} {json.dumps(earlier.settings.get(name))}, not {json.dumps(value)}"
        if earlier.fingerprint != self.fingerprint:
            return (
                f"of {earlier.scene} or its textures as they were before a change"
                if earlier.scene == self.scene
                else f"of {earlier.scene}"
            )
        if earlier.blender.split(".")[:2] != self.blender.split(".")[:2]:
            return f"made with Blender {earlier.blender}"
        return ""


def capture_dir(folder: Path) -> OutputDir:
    return OutputDir(folder, RECORD, "capture")


def recorded_settings(settings: CaptureSettings) -> dict[str, Any]:
    """With the quality's figures filled in, each spelt one way, as they read back from JSON."""
    views, resolution = ",".join(map(str, settings.counts.values())), settings.level.resolution
    if settings.size:
        resolution = "{}x{}".format(*settings.size)
    figures = {"views": views, "resolution": resolution, "samples": settings.level.samples}
    return json.loads(json.dumps(asdict(settings) | figures))


def _files_of_format_1(counts: dict[str, int]) -> list[str]:
    paths = [transforms_path(Path(), split) for split, count in counts.items() if count]
    paths += [image_path(Path(), split, number) for split, count in counts.items() for number in range(count)]
    return [path.as_posix() for path in paths]
