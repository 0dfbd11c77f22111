"""Print the seconds that every feature takes through every interface, on a small and a large input.

    python benchmarks/features.py DATASET

The small input is Blender's startup scene and a capture of it. The large one is DATASET, a Realistic Synthetic folder
with test views, and a larger capture of the startup scene. A command is timed whole. Python and the panel are timed
call by call in one process, which loads the libraries and kernels once. The Python must have the bpy module.
"""

import argparse
import json
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory, mkdtemp

from interfaces import INTERFACES, SAMPLES, Workload
from measuring import NERFSMITH, PYTHON, describe_machine, markdown_table, measure

SAVE_STARTUP_SCENE = "import bpy, sys; bpy.ops.wm.save_as_mainfile(filepath=sys.argv[1])"
SMALL_VIEWS, SMALL_SIDE, LARGE_VIEWS, LARGE_SIDE = 16, 64, 6, 800


def time_interface(interface: str, workload: Workload, scratch: Path) -> dict[str, float]:
    """Return the seconds of each feature through one interface, measured in a new process."""
    folder = Path(mkdtemp(dir=scratch))
    measure(sys.executable, Path(__file__).with_name("interfaces.py"), interface, json.dumps(asdict(workload)), folder)
    seconds: dict[str, float] = json.loads((folder / "seconds.json").read_text())
    print(f"{interface}: {sum(seconds.values()):.0f} s", file=sys.stderr)
    return seconds


def small_workload(scratch: Path) -> Workload:
    scene, dataset = scratch / "scene.blend", scratch / "small"
    measure(*PYTHON, "-c", SAVE_STARTUP_SCENE, scene)
    size = ("--views", f"{SMALL_VIEWS},0,2", "--resolution", SMALL_SIDE, "--samples", SAMPLES)
    measure(*NERFSMITH, "capture", scene, "--out", dataset, *size)
    return Workload(str(dataset), str(scene), SMALL_VIEWS, SMALL_SIDE)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("dataset", type=Path, nargs="?", help="without one, only the small input is run")
    parser.add_argument("--interfaces", nargs="+", choices=list(INTERFACES), default=list(INTERFACES))
    arguments = parser.parse_args()
    with TemporaryDirectory() as temporary:
        scratch = Path(temporary)
        workloads = {"small": (small := small_workload(scratch))}
        if arguments.dataset:
            workloads["large"] = Workload(str(arguments.dataset.resolve()), small.scene, LARGE_VIEWS, LARGE_SIDE)
        time_interface("Python", small, scratch)  # this warms the kernel cache
        columns = {
            f"{interface}, {size}": time_interface(interface, workload, scratch)
            for size, workload in workloads.items()
            for interface in arguments.interfaces
        }
    features = dict.fromkeys(feature for seconds in columns.values() for feature in seconds)
    rows = [[row, *(f"{each[row]:.2f}" if row in each else "" for each in columns.values())] for row in features]
    sizes = "; ".join(
        f"{size} captures {workload.views} views of {workload.side} px" for size, workload in workloads.items()
    )
    print(f"Seconds on {describe_machine()}.\nThe {sizes}.\n\n{markdown_table(['Feature', *columns], rows)}")


if __name__ == "__main__":
    main()
