"""Loading datasets and runs as objects, for use in the user's own code."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from ..config.train import Device
from ..config.validation import require_choice
from .running import PathLike

if TYPE_CHECKING:  # NumPy and torch load only when they are needed
    from ...datasets.cameras import Camera
    from ...datasets.dataset import Dataset
    from ..protocol.frame import Frame
    from ..render.renderer import Renderer


@dataclass(frozen=True)
class LoadedRun:
    """A trained field that renders into memory."""

    cameras: dict[str, list["Camera"]]
    """The dataset's cameras, by split."""
    _renderer: "Renderer"

    def render(self, camera: "Camera", *, normals: bool = False) -> "Frame":
        """Render a camera. The camera, and the resulting depth and normals, are in the dataset's coordinates."""
        return self._renderer.with_depth_range_for(camera, self.cameras["train"]).frame(camera, normals)


def load_dataset(folder: PathLike, *, train_on_all: bool = False) -> "Dataset":
    """Read the cameras and image paths of a dataset in any format, with the splits that `train` would use."""
    from ..io.dataset_loader import read_dataset

    return read_dataset(Path(folder), train_on_all)


def load_run(folder: PathLike, *, device: Device = "auto") -> LoadedRun:
    """Load a run's trained field onto a device, to render it into memory."""
    require_choice("device", device, Device)
    from ..render.renderer import Renderer
    from ..runs.run import Run
    from ..runtime.devices import select_hardware

    run = Run.open(Path(folder))
    cameras = {split: [view.camera for view in views] for split, views in run.read_cameras().splits.items()}
    return LoadedRun(cameras, Renderer.from_run(run, select_hardware(device)))
