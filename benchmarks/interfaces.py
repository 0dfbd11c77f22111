"""Time the same features through the command line, Python or the panel. features.py runs this for each column."""

import json
import sys
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import Any

from measuring import NERFSMITH, measure

import nerfsmith

ORBIT_VIEWS, SAMPLES = 4, 4
STEPS = {"fast": 200, "splats": 200, "nerf": 50, "paper": 1}


@dataclass(frozen=True)
class Workload:
    dataset: str
    scene: str  # a .blend file
    views: int  # the number of views to capture of the scene
    side: int  # their width and height in pixels


class CommandInterface:
    """The base of the command line and Python interfaces. In both, a feature is a command with a path and options."""

    def __init__(self, workload: Workload, folder: Path) -> None:
        self.workload, self.folder, self.run = workload, folder, folder / f"fast-{STEPS['fast']}"

    def call(self, command: str, path: str | Path, **options: Any) -> None:
        raise NotImplementedError

    def capture(self) -> None:
        size = {"views": f"{self.workload.views},0,0", "resolution": str(self.workload.side), "samples": SAMPLES}
        self.call("capture", self.workload.scene, out=self.folder / "capture", **size)

    def train(self, preset: str, steps: int) -> None:
        self.call("train", self.workload.dataset, out=self.folder / f"{preset}-{steps}", preset=preset, steps=steps)

    def render(self) -> None:
        self.call("render", self.run, out=self.folder / "views", orbit=ORBIT_VIEWS)

    def score(self) -> None:
        self.call("eval", self.run)

    def mesh(self) -> None:
        self.call("export", self.run, out=self.folder / "mesh.ply")

    def volume(self) -> None:
        self.call("export", self.run, out=self.folder / "volume.vdb")

    def web_page(self) -> None:
        self.call("export", self.folder / f"splats-{STEPS['splats']}", out=self.folder / "splats.html")

    def import_config(self) -> None:
        (config := self.folder / "config.txt").write_text("dataset_type = blender\nwhite_bkgd = True\n")
        self.call("import", config, out=self.folder / "imported", dataset=self.workload.dataset)


class CommandLine(CommandInterface):
    def start(self) -> None:
        measure(*NERFSMITH, "--help")

    def call(self, command: str, path: str | Path, **options: Any) -> None:
        measure(*NERFSMITH, command, path, *(word for name, value in options.items() for word in (f"--{name}", value)))


class Python(CommandInterface):
    def start(self) -> None:
        import_module("nerfsmith.backend.api")
        import_module("nerfsmith.backend.train.job")

    def call(self, command: str, path: str | Path, **options: Any) -> None:
        function = getattr(nerfsmith, {"eval": "evaluate", "import": "import_run"}.get(command, command))
        function(path, quiet=True, **options)


class Panel:
    """The add-on's panel. A feature lasts from the press of its button until its result is in the scene."""

    def __init__(self, workload: Workload, folder: Path) -> None:
        from panel import Session

        self.workload, self.session = workload, Session(folder)
        self.session.bpy.ops.wm.open_mainfile(filepath=workload.scene)
        self.settings = self.session.bpy.context.scene.nerfsmith
        self.settings.folder, self.run = str(folder / "output"), ""

    def press(self, button: str, **settings: Any) -> None:
        for name, value in settings.items():
            setattr(self.settings, name, value)
        getattr(self.session.bpy.ops.nerfsmith, button)()
        self.session.poll_until(lambda: not self.session.activity_module.activity.busy)

    def start(self) -> None:
        self.press("show_cameras", dataset=self.workload.dataset)

    def capture(self) -> None:
        views = {"train_views": self.workload.views, "val_views": 0, "test_views": 0}
        self.press("capture", size=(self.workload.side,) * 2, samples=SAMPLES, **views)

    def train(self, preset: str, steps: int) -> None:
        self.press("train", dataset=self.workload.dataset, preset=preset, length="steps", steps=steps)
        if preset == "fast":
            self.run = self.settings.run

    def render(self) -> None:
        self.press("add_views", run=self.run, view_path="orbit", orbit_views=ORBIT_VIEWS)

    def score(self) -> None:
        self.press("add_views", view_path="test")

    def mesh(self) -> None:
        self.press("add_mesh")

    def volume(self) -> None:
        self.press("add_volume")

    def close(self) -> None:
        extension = self.session.activity_module.__name__.partition(".addon.")[0]
        self.session.bpy.ops.preferences.addon_disable(module=extension)


def features(interface: CommandLine | Python | Panel) -> Iterator[tuple[str, Callable[[], None]]]:
    yield "Start-up", interface.start
    yield "Capture", interface.capture
    yield "Loading, a step and saving", partial(interface.train, "fast", 1)
    for preset, steps in STEPS.items():
        yield f"`{preset}`, --steps {steps}", partial(interface.train, preset, steps)
    yield f"Rendering {ORBIT_VIEWS} views", interface.render
    yield "Metrics of the test views", interface.score
    yield "Mesh", interface.mesh
    yield "Volume", interface.volume
    if not isinstance(interface, Panel):
        yield "Web page of splats", interface.web_page
        yield "Import of a nerf-pytorch config", interface.import_config


def time_features(interface: CommandLine | Python | Panel) -> dict[str, float]:
    seconds = {}
    for name, feature in features(interface):
        started = time.perf_counter()
        feature()
        seconds[name] = time.perf_counter() - started
    return seconds


INTERFACES: dict[str, Any] = {"Command": CommandLine, "Python": Python, "Panel": Panel}


def main(name: str, workload: str, folder: str) -> None:
    interface = INTERFACES[name](Workload(**json.loads(workload)), Path(folder))
    if not isinstance(interface, Panel):
        seconds = time_features(interface)
    else:
        try:
            seconds = time_features(interface)
        finally:
            interface.close()
        seconds["Import into the scene, the longest"] = interface.session.longest_callback
    Path(folder, "seconds.json").write_text(json.dumps(seconds))


if __name__ == "__main__":
    main(*sys.argv[1:])
