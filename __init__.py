"""nerfsmith: capture NeRF datasets in Blender, train on them, and render or export the result.

This folder is both the Blender extension and the Python package. Blender has no torch, so each public name is imported
only when it is first used. Blender calls `register` and `unregister`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

_PUBLIC_NAMES_BY_MODULE = {
    "backend.api.capturing": ("capture", "demo"),
    "backend.api.checking": ("doctor",),
    "backend.api.datasets": ("convert", "inspect"),
    "backend.api.loading": ("load_dataset", "load_run"),
    "backend.api.results": ("evaluate", "export", "render"),
    "backend.api.tensors": ("RayDataset", "ViewDataset"),
    "backend.api.training": ("ablate", "import_run", "suite", "train"),
    "backend.config.capture": ("CaptureSettings",),
    "backend.config.grid": ("GridConfig",),
    "backend.config.nerf_method": ("Method",),
    "backend.config.results": ("EvalSettings", "ExportSettings", "RenderSettings"),
    "backend.config.train": ("ImportSettings", "TrainSettings"),
    "datasets.cameras": ("Camera", "look_at"),
    "datasets.errors": ("UserError",),
}

if TYPE_CHECKING:
    from .backend.api.capturing import capture as capture
    from .backend.api.capturing import demo as demo
    from .backend.api.checking import doctor as doctor
    from .backend.api.datasets import convert as convert
    from .backend.api.datasets import inspect as inspect
    from .backend.api.loading import load_dataset as load_dataset
    from .backend.api.loading import load_run as load_run
    from .backend.api.results import evaluate as evaluate
    from .backend.api.results import export as export
    from .backend.api.results import render as render
    from .backend.api.tensors import RayDataset as RayDataset
    from .backend.api.tensors import ViewDataset as ViewDataset
    from .backend.api.training import ablate as ablate
    from .backend.api.training import import_run as import_run
    from .backend.api.training import suite as suite
    from .backend.api.training import train as train
    from .backend.config.capture import CaptureSettings as CaptureSettings
    from .backend.config.grid import GridConfig as GridConfig
    from .backend.config.nerf_method import Method as Method
    from .backend.config.results import EvalSettings as EvalSettings
    from .backend.config.results import ExportSettings as ExportSettings
    from .backend.config.results import RenderSettings as RenderSettings
    from .backend.config.train import ImportSettings as ImportSettings
    from .backend.config.train import TrainSettings as TrainSettings
    from .datasets.cameras import Camera as Camera
    from .datasets.cameras import look_at as look_at
    from .datasets.errors import UserError as UserError
else:  # a type checker that saw `__getattr__` would accept any misspelt name
    __all__ = sorted(name for names in _PUBLIC_NAMES_BY_MODULE.values() for name in names)

    def __getattr__(name: str) -> Any:
        for module, names in _PUBLIC_NAMES_BY_MODULE.items():
            if name in names:
                import_module(".backend.api", __name__)  # this sets environment variables that torch reads on import
                return getattr(import_module(f".{module}", __name__), name)
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__


def register() -> None:
    from . import addon

    addon.register()


def unregister() -> None:
    from . import addon

    addon.unregister()
