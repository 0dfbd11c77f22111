"""Time the add-on as a user works with it, in the bpy module, and print the figures as JSON.

    python benchmarks/panel.py              Make a NeRF, with default settings, from the startup file
    python benchmarks/panel.py --run RUN    a 1280×720 viewport on a trained run

A viewport is open in both. The bpy module draws nothing, so its frames are timed until they are in Blender's memory.
tests/window/drive.py times the drawing, in a real window.
"""

import argparse
import json
import os
import statistics
import sys
import time
from collections.abc import Callable
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

from nerfsmith.datasets.cameras import Camera, look_at

ROOT = Path(__file__).resolve().parents[1]
EXTENSION = "bl_ext.user_default.nerfsmith"
VIEWS = 12


class Session:
    """The add-on, built and installed in a fresh Blender profile."""

    def __init__(self, folder: Path) -> None:
        os.environ["BLENDER_USER_RESOURCES"] = str(folder)
        self.bpy = bpy = import_module("bpy")
        archive = str(folder / "nerfsmith.zip")
        import_module("bl_pkg.cli.blender_ext").main(["build", "--source-dir", str(ROOT), "--output-filepath", archive])
        bpy.ops.extensions.package_install_files(filepath=archive, repo="user_default", enable_on_install=True)
        bpy.context.preferences.addons[EXTENSION].preferences.environment = sys.prefix
        self.activity_module, self.viewport, self.objects = (
            import_module(f"{EXTENSION}.addon.{name}") for name in ("activity", "field.viewport", "field.objects")
        )
        self.longest_callback = 0.0

    def view_from(self, angle: float) -> Any:
        """Point a viewport at the field so that it about fills the height. Return its render, if there is one."""
        for item in self.objects.fields_among(self.bpy.context.view_layer.objects):
            centre, distance = np.array(item.location), 4 * max(item.data.nerfsmith_field.half_size)
            pose = look_at(centre + distance * np.array([np.cos(angle), np.sin(angle), 0.5]), centre)
            region = self.activity_module.viewport_regions("WINDOW")[0].as_pointer()
            (key,) = self.viewport.update_renders(region, Camera.from_angle(pose, 1280, 720, 0.9), [item])
            return self.viewport.renders[key]
        return None

    def poll_until(self, condition: Callable[[], object]) -> None:
        """Call the add-on's timers, which never fire in the bpy module, until `condition` is true."""
        while not condition():
            for timer in (self.activity_module.poll, self.viewport.fetch_frames):
                started = time.perf_counter()
                interval = timer()
                self.longest_callback = max(self.longest_callback, time.perf_counter() - started)
            failures = [task.error for task in self.activity_module.activity.tasks if task.error]
            failures += [render.failure for render in self.viewport.renders.values() if render.failure]
            assert not failures, failures
            time.sleep(interval or 0.1)

    def time_make_a_nerf(self) -> dict[str, Any]:
        started = time.perf_counter()
        self.bpy.ops.nerfsmith.everything()
        self.poll_until(lambda: (render := self.view_from(0)) and render.latest)
        first_seconds = time.perf_counter() - started
        self.poll_until(lambda: not self.activity_module.activity.busy)
        notices = self.activity_module.activity.task.notices
        return {"seconds_to_field": first_seconds, "seconds_to_end": time.perf_counter() - started, "said": notices}

    def time_turn_to(self, angle: float) -> tuple[float, float]:
        """View the field from a new angle. Return the seconds until the first frame, and until the full-size frame."""
        started, render = time.perf_counter(), self.view_from(angle)
        self.poll_until(lambda: render.latest and render.latest.sent.request == render.request)
        first_seconds = time.perf_counter() - started
        self.poll_until(lambda: render.is_full_resolution)
        return first_seconds, time.perf_counter() - started

    def time_orbit(self, run: Path) -> dict[str, Any]:
        self.bpy.context.scene.nerfsmith.run = str(run)
        self.bpy.ops.nerfsmith.add_field()
        self.poll_until(lambda: not self.activity_module.activity.busy)
        self.bpy.context.view_layer.update()
        (_, loading), *turns = (self.time_turn_to(angle) for angle in np.linspace(0, 6, VIEWS + 1))
        figures: dict[str, Any] = {"seconds_to_load": loading}
        for name, seconds in zip(("first_image", "full_size"), zip(*turns, strict=True), strict=True):
            figures[f"seconds_to_{name}"] = {"median": statistics.median(seconds), "worst": max(seconds)}
        return figures


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--run", type=lambda path: Path(path).resolve())
    run = parser.parse_args().run
    with TemporaryDirectory() as folder:
        session = Session(Path(folder))
        try:
            figures = session.time_orbit(run) if run else session.time_make_a_nerf()
        finally:
            session.bpy.ops.preferences.addon_disable(module=EXTENSION)  # otherwise bpy hangs as it exits
        print(json.dumps(figures | {"longest_callback_seconds": session.longest_callback}, indent=2))


if __name__ == "__main__":
    main()
