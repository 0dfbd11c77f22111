"""Registration of the whole user interface. Unregistering also stops every task and timer."""

from typing import Any

import bpy

from .. import relocation
from ..activity import activity
from ..field import viewport
from ..results.subjects import Subject, SubjectFolder
from ..results.visibility import match_renders_to_viewports
from ..steps.paths import unsaved_file_folder
from . import all_steps, preferences, properties
from .backend import registration as backend
from .dataset import registration as dataset
from .dataset.properties import StoredObject
from .field import registration as field
from .results import registration as results
from .train import registration as train
from .training_icons import training_icons

CLASSES = (preferences.Preferences, StoredObject, SubjectFolder, Subject, properties.SceneSettings)
SECTIONS = (backend, all_steps, dataset, train, field, results)


@bpy.app.handlers.persistent
def _before_load(*_: object) -> None:
    """Stop all work, so that results for one .blend file are not added to the next."""
    viewport.close()
    activity.close()
    unsaved_file_folder.cache_clear()


@bpy.app.handlers.persistent
def _after_load(*_: object) -> None:
    relocation.resolve_stored_paths()
    match_renders_to_viewports()


@bpy.app.handlers.persistent
def _after_import(context: Any, *_: object) -> None:
    for each in context.import_items:
        if each.id is not None and each.source_library is not None:
            relocation.resolve_appended_paths(each.id, each.source_library.filepath)


@bpy.app.handlers.persistent
def _before_save(blend: str, *_: object) -> None:
    relocation.make_paths_portable(blend)


@bpy.app.handlers.persistent
def _after_save(*_: object) -> None:
    relocation.restore_paths()


@bpy.app.handlers.persistent
def _after_update(_: bpy.types.Scene, depsgraph: bpy.types.Depsgraph) -> None:
    if depsgraph.id_type_updated("SCENE") or depsgraph.id_type_updated("COLLECTION"):  # as when something is hidden
        match_renders_to_viewports()


HANDLERS: dict[str, Any] = {
    "load_pre": _before_load,
    "load_post": _after_load,
    "save_pre": _before_save,
    "save_post": _after_save,
    "save_post_fail": _after_save,
    "depsgraph_update_post": _after_update,
}
if hasattr(bpy.app.handlers, "blend_import_post"):  # Blender 4.2 has none
    HANDLERS["blend_import_post"] = _after_import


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
