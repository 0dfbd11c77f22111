"""The folder that a capture fills. A record in it says which files are the capture's own."""

from dataclasses import asdict
from pathlib import Path

from ...backend.capture_settings import CaptureSettings
from ...datasets.errors import UserError
from ...datasets.files import holds_earlier_output, read_json, write_json
from ...datasets.synthetic import image_path, transforms_path

RECORD = "capture.nerfsmith"  # JSON, but instant-ngp would train on any .json here
RECORD_VERSION = 1


def replaceable_files(out: Path, settings: CaptureSettings, overwrite: bool) -> list[Path]:
    """The earlier capture's files that this one replaces. Raises if it would replace anything else."""
    if not holds_earlier_output(out, RECORD, "capture", overwrite):
        return []
    earlier = _files(out, _recorded_settings(out / RECORD))
    for path in sorted(set(_files(out, settings)) - set(earlier)):
        if path.exists():
            raise UserError(f"{path} is in the way, and no capture wrote it. Move it or choose another folder.")
    return earlier


def claim_folder(out: Path, settings: CaptureSettings, replaced: list[Path]) -> None:
    try:
        for path in replaced:
            path.unlink(missing_ok=True)
    except OSError as error:
        raise UserError(f"Cannot remove {error.filename}: {error.strerror}. Choose another folder.") from error
    write_json(out / RECORD, {"version": RECORD_VERSION, "settings": asdict(settings)})


def _recorded_settings(path: Path) -> CaptureSettings:
    match read_json(path):
        case {"version": version, "settings": {"views": str(views)}} if version == RECORD_VERSION:
            return CaptureSettings(views=views)
    raise UserError(f"{path} is damaged or from a newer nerfsmith. Choose another folder.")


def _files(out: Path, settings: CaptureSettings) -> list[Path]:
    """Transforms first: without them, a half-removed capture is not taken for a dataset."""
    counts = {split: count for split, count in settings.counts.items() if count}
    images = [image_path(out, split, number) for split, count in counts.items() for number in range(count)]
    return [transforms_path(out, split) for split in counts] + images
