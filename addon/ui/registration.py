"""Registration of the whole user interface. Unregistering also stops every task and timer."""

import bpy

from .. import relocation
from ..activity import activity
from ..field import viewport
from . import all_steps, preferences, properties
from .backend import registration as backend
from .dataset import registration as dataset
from .dataset.properties import StoredObject
from .field import registration as field
from .results import registration as results
from .train import registration as train
from .training_icons import training_icons

CLASSES = (preferences.Preferences, StoredObject, properties.SceneSettings)
SECTIONS = (backend, all_steps, dataset, train, field, results)


@bpy.app.handlers.persistent
def _before_load(*_: object) -> None:
    """Stop all work, so that results for one .blend file are not added to the next."""
    viewport.close()
    activity.close()


@bpy.app.handlers.persistent
def _after_load(*_: object) -> None:
    relocation.remap_paths()


@bpy.app.handlers.persistent
def _before_save(blend: str, *_: object) -> None:
    relocation.store_blend_folder(blend)


HANDLERS = {"load_pre": _before_load, "load_post": _after_load, "save_pre": _before_save}


def register() -> None:
    for cls in CLASSES:
        bpy.utils.register_class(cls)
    bpy.types.Scene.nerfsmith = bpy.props.PointerProperty(type=properties.SceneSettings)
    training_icons.open()
    for section in SECTIONS:
        section.register()
    for name, handler in HANDLERS.items():
        getattr(bpy.app.handlers, name).append(handler)


def unregister() -> None:
    _before_load()
    for name, handler in HANDLERS.items():
        getattr(bpy.app.handlers, name).remove(handler)
    for section in reversed(SECTIONS):
        section.unregister()
    training_icons.close()
    del bpy.types.Scene.nerfsmith
    for cls in reversed(CLASSES):
        bpy.utils.unregister_class(cls)
