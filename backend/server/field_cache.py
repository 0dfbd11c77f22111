"""The fields that the server holds: the one in training, and the last few that were read from disk."""

from collections import OrderedDict
from pathlib import Path

from ..config.train import Device
from ..render.renderer import Renderer
from ..render.viewport import ViewportRenderer
from ..runs.run import FIELD, Run
from ..runtime.devices import Hardware, select_hardware

FIELDS_KEPT = 4


class FieldCache:
    def __init__(self) -> None:
        self.live: ViewportRenderer | None = None
        self.pinned: Hardware | None = None  # a running job's, as the kernels run on one device at a time
        self._loaded: OrderedDict[Path, tuple[object, ViewportRenderer]] = OrderedDict()

    def of(self, folder: Path, device: Device) -> ViewportRenderer:
        if self.live and self.live.run.folder.resolve() == folder.resolve():
            return self.live
        hardware, file = self.pinned or select_hardware(device), folder / FIELD
        version = hardware.arch, file.is_file() and file.stat().st_mtime_ns
        loaded_version, viewer = self._loaded.pop(folder, (None, None))
        if viewer is None or loaded_version != version:
            viewer = None  # to free it before the next is read
            if len(self._loaded) == FIELDS_KEPT:
                self._loaded.popitem(last=False)
            run = Run.open(folder)
            viewer = ViewportRenderer(run, Renderer.from_run(run, hardware))
        self._loaded[folder] = version, viewer
        return viewer

    def make_room(self) -> None:
        self._loaded.clear()
