"""Registration of the Backend panel. Unregistering cancels any set-up or check that is running."""

import bpy

from ...setup.task import setup
from . import operators, panel

register, _unregister_classes = bpy.utils.register_classes_factory((*operators.CLASSES, *panel.CLASSES))


def unregister() -> None:
    setup.close()
    _unregister_classes()
