"""Adding the Train step to Blender, and taking it out again."""

import bpy

from . import operators, panel

register, unregister = bpy.utils.register_classes_factory((*operators.CLASSES, *panel.CLASSES))
