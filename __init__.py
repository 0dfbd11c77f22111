"""nerfsmith: this folder is both the Blender extension and the Python package, so it imports nothing heavy."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from .backend.api import (
        Method,
        UserError,
        ablate,
        capture,
        convert,
        demo,
        doctor,
        evaluate,
        export,
        import_run,
        inspect,
        render,
        train,
    )

__all__ = [
    "Method",
    "UserError",
    "ablate",
    "capture",
    "convert",
    "demo",
    "doctor",
    "evaluate",
    "export",
    "import_run",
    "inspect",
    "render",
    "train",
]


def __getattr__(name: str) -> Any:
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from .backend import api

    return getattr(api, name)


def register() -> None:
    from . import addon

    addon.register()


def unregister() -> None:
    from . import addon

    addon.unregister()
