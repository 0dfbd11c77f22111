"""The record of a capture: how it was made, and which files in the folder belong to it."""

import json
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from ...backend.config.capture import CaptureSettings
from ...backend.io.output_dir import OutputDir
from ...datasets.errors import UserError
from ...datasets.files import read_json, write_json
from ...datasets.formats.nerf_synthetic import image_path, transforms_path

RECORD = "capture.nerfsmith"  # not named .json, because instant-ngp trains on every .json file in a folder
VERSION = 2
# These settings may differ when a capture is resumed, because no image depends on them.
IMAGE_NEUTRAL_SETTINGS = ("quality", "device", "passes", "formats", "allow_missing")


@dataclass
class Record:
    settings: dict[str, Any]
    files: list[str]  # every file of the finished capture, relative to the folder
    scene: str = ""  # the scene file's name
    fingerprint: str = ""  # a hash of the scene's files; empty in format 1
    blender: str = ""  # Blender's version
    frame: int = 0
    colour: dict[str, Any] = field(default_factory=dict)  # the scene's colour management
    complete: bool = False

    @classmethod
    def read(cls, folder: Path) -> Self:
        path = folder / RECORD
        try:
            content = dict(read_json(path))
            version = content.pop("version")
            if version > VERSION:
                raise UserError(
                    f"{path} has format version {version}, and this nerfsmith knows {VERSION} at most.",
                    "Update nerfsmith, or choose another folder.",
                )
            if version == 1:
                content = _upgrade_from_format_1(content)
            record = cls(**content)
            record.settings = dict(record.settings)
            capture_dir(folder).require_inside(record.paths(folder))
        except (KeyError, TypeError, ValueError) as error:
            raise UserError(f"{path} is damaged.", "Choose another folder.") from error
        return record

    def paths(self, folder: Path) -> set[Path]:
        return {folder / name for name in self.files}

    def write(self, folder: Path) -> None:
        content = asdict(self)
        files = content.pop("files")  # this long list goes last, to keep the file readable
        write_json(folder / RECORD, {"version": VERSION, **content, "files": files})

    def difference_from(self, existing: Self) -> str:
        """Say why the two captures' images cannot be mixed, or return "" if they can.

        The text completes the sentence "The folder already holds a capture ...".
        """
        if not existing.fingerprint:
            return "by an older nerfsmith"
        for name, value in self.settings.items():
            if name not in IMAGE_NEUTRAL_SETTINGS and existing.settings.get(name) != value:
                return f"with {name} {json.dumps(existing.settings.get(name))}, not {json.dumps(value)}"
        if existing.fingerprint != self.fingerprint:
            return (
                f"of {existing.scene} or its textures as they were before a change"
                if existing.scene == self.scene
                else f"of {existing.scene}"
            )
        if existing.blender.split(".")[:2] != self.blender.split(".")[:2]:
            return f"made with Blender {existing.blender}"
        return ""


def capture_dir(folder: Path) -> OutputDir:
    return OutputDir(folder, RECORD, "capture")


def recorded_settings(settings: CaptureSettings) -> dict[str, Any]:
    """Return the settings in a canonical form that can be compared with a stored record.

    The quality's defaults are filled in, and a round trip through JSON turns tuples into lists.
    """
    views, resolution = ",".join(map(str, settings.counts.values())), settings.level.resolution
    if settings.size:
        resolution = "{}x{}".format(*settings.size)
    resolved = {"views": views, "resolution": resolution, "samples": settings.level.samples}
    return json.loads(json.dumps(asdict(settings) | resolved))


def _upgrade_from_format_1(content: dict[str, Any]) -> dict[str, Any]:
    """Add the list of files that a format-1 record lacks. Its view counts determine them.

    The fingerprint stays empty, so such a capture can be replaced but not resumed.
    """
    counts = CaptureSettings(views=content["settings"]["views"]).counts
    paths = [transforms_path(Path(), split) for split, count in counts.items() if count]
    paths += [image_path(Path(), split, number) for split, count in counts.items() for number in range(count)]
    return content | {"files": [path.as_posix() for path in paths]}
