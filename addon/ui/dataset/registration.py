"""Registration of the Dataset step's operators, panel and overlay."""

import bpy

from . import operators, overlay, panel

_register_classes, _unregister_classes = bpy.utils.register_classes_factory((*operators.CLASSES, *panel.CLASSES))


def register() -> None:
    _register_classes()
    overlay.register()


def unregister() -> None:
    overlay.unregister()
    _unregister_classes()
