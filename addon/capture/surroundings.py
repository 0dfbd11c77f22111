"""Hiding everything but the subject from the camera.

Hidden objects still cast light and shadow, and show in reflections.
"""

import bpy

from ...datasets.errors import UserError
from .contents import SceneContents


def hide_surroundings(scene: bpy.types.Scene, contents: SceneContents, engine: str) -> None:
    for item in contents.surroundings:
        item.is_holdout = item.is_shadow_catcher = False
    if engine == "cycles":
        # An indirect-only collection hides an object but, unlike ray visibility, not the subject's instances of it.
        collection = bpy.data.collections.new("Surroundings")
        scene.collection.children.link(collection)
        for item in contents.surroundings:
            collection.objects.link(item)
        bpy.context.view_layer.layer_collection.children[collection.name].indirect_only = True
        return
    if shared := sorted(item.name for item in contents.surroundings & contents.instanced):
        raise UserError(
            f"The subject holds instances of {shared[0]!r}, which also stands outside it, and {engine} cannot hide "
            "one without the other.",
            "Exclude the original's collection from the view layer, or use Cycles.",
        )
    for item in contents.surroundings:
        if engine == "workbench":  # Workbench ignores ray visibility
            item.hide_render = True
        elif item.type != "LIGHT":
            item.visible_camera = False
