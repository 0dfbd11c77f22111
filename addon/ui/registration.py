"""Adding the interface to Blender, and taking it out again with nothing left running."""

import bpy

from .. import moving
from ..activity import activity
from ..field import viewport
from . import one_button, preferences, properties
from .backend import registration as backend
from .dataset import registration as dataset
from .dataset.properties import StoredObject
from .field import registration as field
from .pictures import pictures
from .results import registration as results
from .train import registration as train

CLASSES = (preferences.Preferences, StoredObject, properties.SceneSettings)
STEPS = (backend, one_button, dataset, train, field, results)


@bpy.app.handlers.persistent
def _leave_file(*_: object) -> None:
    """Work that was begun for one file must not land in the next."""
    viewport.close()
    activity.close()


@bpy.app.handlers.persistent
def _enter_file(*_: object) -> None:
    moving.follow_move()


@bpy.app.handlers.persistent
def _save_file(blend: str, *_: object) -> None:
    moving.note_home(blend)


HANDLERS = {"load_pre": _leave_file, "load_post": _enter_file, "save_pre": _save_file}


def register() -> None:
    for kind in CLASSES:
        bpy.utils.register_class(kind)
    bpy.types.Scene.nerfsmith = bpy.props.PointerProperty(type=properties.SceneSettings)
    pictures.open()
    for step in STEPS:
        step.register()
    for moment, handler in HANDLERS.items():
        getattr(bpy.app.handlers, moment).append(handler)


def unregister() -> None:
    _leave_file()
    for moment, handler in HANDLERS.items():
        getattr(bpy.app.handlers, moment).remove(handler)
    for step in reversed(STEPS):
        step.unregister()
    pictures.close()
    del bpy.types.Scene.nerfsmith
    for kind in reversed(CLASSES):
        bpy.utils.unregister_class(kind)
