"""The fields that the server holds: the one in training, and an LRU cache of those read from disk."""

from collections import OrderedDict
from pathlib import Path

from ..config.train import Device
from ..render.renderer import Renderer
from ..render.viewport import ViewportRenderer
from ..runs.run import FIELD, Run
from ..runtime.devices import Hardware, select_hardware

MAX_CACHED_FIELDS = 4


class FieldCache:
    def __init__(self) -> None:
        self.live: ViewportRenderer | None = None  # the field that is in training
        # The kernels run on one device at a time, so while a job runs, every request uses that job's device.
        self.pinned_hardware: Hardware | None = None
        self._loaded: OrderedDict[Path, tuple[object, ViewportRenderer]] = OrderedDict()

    def get(self, folder: Path, device: Device) -> ViewportRenderer:
        """Return a renderer for the run in `folder`. The field is read again if its file or the device has changed."""
        if self.live and self.live.run.folder.resolve() == folder.resolve():
            return self.live
        hardware, file = self.pinned_hardware or select_hardware(device), folder / FIELD
        version = hardware.arch, file.is_file() and file.stat().st_mtime_ns
        loaded_version, viewport = self._loaded.pop(folder, (None, None))
        if viewport is None or loaded_version != version:
            viewport = None  # this frees the stale field before the new one is read
            if len(self._loaded) == MAX_CACHED_FIELDS:
                self._loaded.popitem(last=False)
            run = Run.open(folder)
            viewport = ViewportRenderer(run, Renderer.from_run(run, hardware))
        self._loaded[folder] = version, viewport
        return viewport

    def evict_all(self) -> None:
        """Free the fields that were read from disk."""
        self._loaded.clear()
