"""A folder of numbered images. A record in it says which files are nerfsmith's own."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...datasets.errors import UserError
from ..runtime.process_group import ProcessGroup
from .output_dir import OutputDir

RECORD, TRANSFORMS, VIDEO = "render.record", "transforms.json", "video.mp4"
SUFFIXES = dict.fromkeys(("rgb", "normal", "truth", "error"), ".png") | dict.fromkeys(("depth", "disparity"), ".tiff")


def frame_path(out: Path, name: str, number: int) -> Path:
    return out / name / f"{number:04d}{SUFFIXES[name]}"


@contextmanager
def open_frame_dir(
    out: Path, passes: list[str], count: int, others: list[str], overwrite: bool, group: ProcessGroup
) -> Iterator[dict[str, list[Path]]]:
    """The paths of each pass's frames, once an earlier output is cleared away. `others` are further files to come."""
    frames = {name: [frame_path(out, name, number) for number in range(count)] for name in passes}
    planned = [path for paths in frames.values() for path in paths] + [out / name for name in others]
    output = OutputDir(out, RECORD, "render")
    with output.locked_for(group, lambda: output.claim(planned, overwrite)):
        if not output.record.is_file():
            raise UserError(f"{out} is not the same folder on every machine. Choose one on a disk that they share.")
        yield frames
