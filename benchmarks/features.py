"""Print the seconds that every feature takes through every interface, on a small and a large input.

    python benchmarks/features.py DATASET

The small input is Blender's startup scene and a capture of it. The large one is DATASET, a Realistic Synthetic folder
with test views, and larger pictures of that scene. A command is timed whole. Python and the panel are timed call by
call in one process, which loads the libraries and kernels once. The Python must have the bpy module.
"""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from interfaces import INTERFACES, SAMPLES, Input
from measuring import NERFSMITH, PYTHON, hardware, markdown_table, measure

SAVE_STARTUP_SCENE = "import bpy, sys; bpy.ops.wm.save_as_mainfile(filepath=sys.argv[1])"
SMALL_VIEWS, SMALL_SIDE, LARGE_VIEWS, LARGE_SIDE = 16, 64, 6, 800


def column(interface: str, given: Input, scratch: Path) -> dict[str, float]:
    folder = Path(mkdtemp(dir=scratch))
    measure(sys.executable, Path(__file__).with_name("interfaces.py"), interface, json.dumps(asdict(given)), folder)
    seconds: dict[str, float] = json.loads((folder / "seconds.json").read_text())
    print(f"{interface}: {sum(seconds.values()):.0f} s", file=sys.stderr)
    return seconds


def small_input(scratch: Path) -> Input:
    scene, dataset = scratch / "scene.blend", scratch / "small"
    measure(*PYTHON, "-c", SAVE_STARTUP_SCENE, scene)
    size = ("--views", f"{SMALL_VIEWS},0,2", "--resolution", SMALL_SIDE, "--samples", SAMPLES)
    measure(*NERFSMITH, "capture", scene, "--out", dataset, *size)
    return Input(str(dataset), str(scene), SMALL_VIEWS, SMALL_SIDE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path, nargs="?", help="without one, only the small input is run")
    parser.add_argument("--interfaces", nargs="+", choices=list(INTERFACES), default=list(INTERFACES))
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        inputs = {"small": (small := small_input(scratch))}
        if arguments.dataset:
            inputs["large"] = Input(str(arguments.dataset.resolve()), small.scene, LARGE_VIEWS, LARGE_SIDE)
        column("Python", small, scratch)  # fills the cache of kernels
        columns = {
            f"{interface}, {size}": column(interface, given, scratch)
            for size, given in inputs.items()
            for interface in arguments.interfaces
        }
    features = dict.fromkeys(feature for seconds in columns.values() for feature in seconds)
    rows = [[row, *(f"{each[row]:.2f}" if row in each else "" for each in columns.values())] for row in features]
    sizes = "; ".join(f"{size} captures {given.views} views of {given.side} px" for size, given in inputs.items())
    print(f"Seconds on {hardware()}.\nThe {sizes}.\n\n{markdown_table(['Feature', *columns], rows)}")


if __name__ == "__main__":
    main()
