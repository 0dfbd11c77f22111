"""An output folder of numbered frames, with a subfolder for each pass and a record that lists the files."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from ...datasets.errors import UserError
from ..runtime.process_group import ProcessGroup
from .output_dir import OutputDir

RECORD, TRANSFORMS, VIDEO = "render.record", "transforms.json", "video.mp4"
SUFFIXES = dict.fromkeys(("rgb", "normal", "truth", "error"), ".png") | dict.fromkeys(("depth", "disparity"), ".tiff")


def frame_path(out: Path, pass_name: str, number: int) -> Path:
    return out / pass_name / f"{number:04d}{SUFFIXES[pass_name]}"


@contextmanager
def open_frame_dir(
    out: Path, passes: list[str], count: int, other_files: list[str], overwrite: bool, group: ProcessGroup
) -> Iterator[dict[str, list[Path]]]:
    """Lock the folder, remove any earlier output, and yield the paths to write for each pass's `count` frames.

    `other_files` names the other files that the caller will write there, so that the record lists them too.
    """
    frames = {name: [frame_path(out, name, number) for number in range(count)] for name in passes}
    planned = [path for paths in frames.values() for path in paths] + [out / name for name in other_files]
    output = OutputDir(out, RECORD, "render")
    with output.locked_for(group, lambda: output.claim(planned, overwrite)):
        if not output.record.is_file():
            raise UserError(f"{out} is not the same folder on every machine.", "Choose one on a disk that they share.")
        yield frames
