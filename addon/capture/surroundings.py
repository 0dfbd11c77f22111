"""Hiding from the camera whatever is not the subject. It still casts light and shadow, and shows in reflections."""

import bpy

from ...datasets.errors import UserError
from .survey import Survey


def hide_surroundings(scene: bpy.types.Scene, survey: Survey, engine: str) -> None:
    for bystander in survey.bystanders:
        bystander.is_holdout = bystander.is_shadow_catcher = False
    if engine == "cycles":
        # Unlike an object's own visibility, this leaves the subject's instances of it in view.
        collection = bpy.data.collections.new("Bystanders")
        scene.collection.children.link(collection)
        for bystander in survey.bystanders:
            collection.objects.link(bystander)
        bpy.context.view_layer.layer_collection.children[collection.name].indirect_only = True
        return
    if shared := sorted(item.name for item in survey.bystanders & survey.instanced):
        raise UserError(
            f"The subject holds instances of {shared[0]!r}, which also stands outside it, and {engine} cannot hide "
            "one without the other. Exclude the original's collection from the view layer, or use Cycles."
        )
    for bystander in survey.bystanders:
        if engine == "workbench":  # which knows no ray visibility
            bystander.hide_render = True
        elif bystander.type != "LIGHT":
            bystander.visible_camera = False
