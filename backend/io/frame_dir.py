"""An output folder of numbered frames, with a subfolder for each pass and a record that lists the files."""

import re
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from pathlib import Path

from ...datasets.errors import UserError
from ..runtime.process_group import ProcessGroup
from .output_dir import OutputDir

DATASET_SUBFOLDER = re.compile(r"train|val|validation|test|(images|masks)(_\d+)?", re.IGNORECASE)
TRANSFORMS, VIDEO = "transforms.json", "video.mp4"
SUFFIXES = dict.fromkeys(("rgb", "normal", "truth", "error"), ".png") | dict.fromkeys(("depth", "disparity"), ".tiff")


def frame_path(out: Path, pass_name: str, number: int) -> Path:
    return out / pass_name / f"{number:04d}{SUFFIXES[pass_name]}"


def render_dir(out: Path) -> OutputDir:
    return OutputDir(out, "render.record", "render")


def errors_dir(out: Path) -> OutputDir:
    return OutputDir(out, "errors.record", "set of error images")


@contextmanager
def open_frame_dir(
    output: OutputDir,
    passes: list[str],
    count: int,
    other_files: list[str],
    overwrite: bool,
    group: ProcessGroup,
    inputs: Collection[Path],
) -> Iterator[dict[str, list[Path]]]:
    """Lock the folder, remove any earlier output, and yield the paths to write for each pass's `count` frames.

    `other_files` names the other files that the caller will write there, so that the record lists them too. `inputs`
    are the files and the dataset folders that the caller depends on.
    """
    out = output.path
    _require_outside_datasets(out, inputs)
    frames = {name: [frame_path(out, name, number) for number in range(count)] for name in passes}
    planned = [path for paths in frames.values() for path in paths] + [out / name for name in other_files]
    with output.locked_for(group, lambda: output.claim(planned, overwrite, inputs)):
        if not output.record.is_file():
            raise UserError(f"{out} is not the same folder on every machine.", "Choose one on a disk that they share.")
        yield frames


def _require_outside_datasets(out: Path, inputs: Collection[Path]) -> None:
    """Refuse a folder where a dataset's reader would take the frames for the dataset's own views."""
    place, datasets = out.resolve(), {path.resolve() for path in inputs}
    for folder in (place, *place.parents):
        parent = folder.parent
        # A folder with this file is some dataset, unless it is a render.
        is_dataset = folder == place and (parent / TRANSFORMS).is_file() and not render_dir(parent).record.is_file()
        if (is_dataset or parent in datasets) and DATASET_SUBFOLDER.fullmatch(folder.name):
            raise UserError(f"{out} would be read as a part of the dataset {parent}.", "Choose another folder.")
