"""A folder of numbered images. A record in it says which files are nerfsmith's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ..datasets.errors import UserError
from ..datasets.files import holds_earlier_output, locked, read_json, remove_drafts, write_json

RECORD, TRANSFORMS, VIDEO = "render.record", "transforms.json", "video.mp4"
SUFFIXES = dict.fromkeys(("rgb", "normal", "truth", "error"), ".png") | dict.fromkeys(("depth", "disparity"), ".tiff")


def frame_path(out: Path, name: str, number: int) -> Path:
    return out / name / f"{number:04d}{SUFFIXES[name]}"


@contextmanager
def claimed_frames(
    out: Path, passes: list[str], count: int, others: list[str], overwrite: bool
) -> Iterator[dict[str, list[Path]]]:
    """The paths of each pass's frames, once an earlier output is cleared away. `others` are further files to come."""
    frames = {name: [frame_path(out, name, number) for number in range(count)] for name in passes}
    planned = [path for paths in frames.values() for path in paths] + [out / name for name in others]
    with locked(out):
        earlier = _recorded(out) if holds_earlier_output(out, RECORD, "render", overwrite) else set()
        for path in planned:
            if path.exists() and path not in earlier:
                raise UserError(f"{path} was not written by nerfsmith. Move it, or choose another folder.")
        for path in earlier:
            path.unlink()
        for folder in (out, *(out / name for name in SUFFIXES)):
            remove_drafts(folder)
        write_json(out / RECORD, {"files": [path.relative_to(out).as_posix() for path in planned]})
        yield frames


def _recorded(out: Path) -> set[Path]:
    match read_json(out / RECORD):
        case {"files": list(names)}:  # matched against what is there, so that no name can lead out of the folder
            listed = set(map(str, names))
            present = (path for pattern in ("*", *(f"{name}/*" for name in SUFFIXES)) for path in out.glob(pattern))
            return {path for path in present if path.relative_to(out).as_posix() in listed}
    raise UserError(f"{out / RECORD} is damaged or from a newer nerfsmith. Choose another folder.")
