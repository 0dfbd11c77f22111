"""The commands that read a dataset without training on it."""

from json import dumps
from pathlib import Path
from typing import Any

from ...datasets.format_names import WritableFormat
from ..api import datasets
from ..config.train import SpaceKind


def inspect(
    dataset: Path,
    /,
    picture: Path | None = None,
    train_on_all: bool = False,
    space: SpaceKind = "auto",
    background: str = "auto",
    up: str = "auto",
    overwrite: bool = False,
    json: bool = False,
) -> None:
    """Say what a dataset holds and what looks wrong with it.

    Args:
        dataset: A NeRF-synthetic, instant-ngp, nerfstudio, LLFF, COLMAP or DeepVoxels folder.
        picture: A .png file to draw the cameras and points in.
        train_on_all: Count the splits as train does with this option.
        space: Take the scene's space as train does with this option.
        background: Take the background as train does with this option.
        up: Take this direction as up, and draw the picture accordingly.
        overwrite: Replace the picture if it exists.
        json: Print one JSON object.
    """
    choices: dict[str, Any] = {"train_on_all": train_on_all, "space": space, "background": background, "up": up}
    report = datasets.inspect(dataset, picture=picture, overwrite=overwrite, quiet=json, **choices)
    print(dumps(report) if json else _format_report(report))


def convert(dataset: Path, /, to: WritableFormat, out: Path, overwrite: bool = False) -> None:
    """Write a dataset in another format, with copies of its images.

    Args:
        dataset: A folder in any format that train reads.
        to: The format to write. blender is NeRF-synthetic.
        out: A new or empty folder.
        overwrite: Replace an earlier conversion in the folder.
    """
    splits = datasets.convert(dataset, out, to=to, overwrite=overwrite)["splits"]
    print(f"{_format_counts(splits)} views saved in {out}")


def _format_report(report: dict[str, Any]) -> str:
    angles = " to ".join(dict.fromkeys(f"{angle:.1f}" for angle in report["field_of_view"] or ()))
    extras = {name: report[name] for name in ("masks", "depths", "points") if report[name]}
    rows = [
        ("Format", report["format"]),
        ("Views", _format_counts(report["splits"])),
        ("Images", _format_counts(report["image_types"]) + (", with alpha" if report["alpha"] else ", opaque")),
        ("Sizes", _format_counts(report["sizes"], " of ")),
        ("Lenses", _format_counts(report["lenses"]) + (f", {angles} degrees wide" if angles else "")),
        ("Scene", report["scene"]),
        ("Also", _format_counts(extras)),
        *(("Note", note) for note in report["notes"]),
        *(("Problem", problem) for problem in report["problems"]),
        ("Problems", "" if report["problems"] else "none found"),
    ]
    # A file name that is not valid UTF-8 cannot be printed as it is.
    return "\n".join(f"{name:<9}{text}" for name, text in rows if text).encode(errors="backslashreplace").decode()


def _format_counts(counts: dict[str, int], separator: str = " ") -> str:
    return ", ".join(f"{count:,}{separator}{name}" for name, count in counts.items())


COMMANDS: dict[str, Any] = {"inspect": inspect, "convert": convert}
