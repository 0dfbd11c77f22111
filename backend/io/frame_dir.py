"""A folder of numbered images. A record in it says which files are nerfsmith's own."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from ...datasets.errors import UserError
from ...datasets.files import locked
from ..runtime.process_group import Team
from .output_dir import claim

RECORD, TRANSFORMS, VIDEO = "render.record", "transforms.json", "video.mp4"
SUFFIXES = dict.fromkeys(("rgb", "normal", "truth", "error"), ".png") | dict.fromkeys(("depth", "disparity"), ".tiff")


def frame_path(out: Path, name: str, number: int) -> Path:
    return out / name / f"{number:04d}{SUFFIXES[name]}"


@contextmanager
def claimed_frames(
    out: Path, passes: list[str], count: int, others: list[str], overwrite: bool, team: Team
) -> Iterator[dict[str, list[Path]]]:
    """The paths of each pass's frames, once an earlier output is cleared away. `others` are further files to come."""
    frames = {name: [frame_path(out, name, number) for number in range(count)] for name in passes}
    planned = [path for paths in frames.values() for path in paths] + [out / name for name in others]
    with ExitStack() as stack:
        if team.leads:
            stack.enter_context(locked(out))
            claim(out / RECORD, "render", planned, overwrite)
        team.gather()
        if not (out / RECORD).is_file():
            raise UserError(f"{out} is not the same folder on every machine. Choose one on a disk that they share.")
        yield frames
