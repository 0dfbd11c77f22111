"""Adding the interface to Blender, and taking it out again with nothing left running."""

import bpy

from ..activity import activity
from . import preferences, properties
from .backend import registration as backend
from .dataset import registration as dataset
from .results import registration as results
from .train import registration as train

CLASSES = (preferences.Preferences, properties.SceneSettings)
STEPS = (backend, dataset, train, results)


@bpy.app.handlers.persistent
def _leave_file(*_: object) -> None:
    """Work that was begun for one file must not land in the next."""
    activity.close()


def register() -> None:
    for kind in CLASSES:
        bpy.utils.register_class(kind)
    bpy.types.Scene.nerfsmith = bpy.props.PointerProperty(type=properties.SceneSettings)
    for step in STEPS:
        step.register()
    bpy.app.handlers.load_pre.append(_leave_file)


def unregister() -> None:
    activity.close()
    bpy.app.handlers.load_pre.remove(_leave_file)
    for step in reversed(STEPS):
        step.unregister()
    del bpy.types.Scene.nerfsmith
    for kind in reversed(CLASSES):
        bpy.utils.unregister_class(kind)
