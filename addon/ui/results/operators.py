"""The Results step's buttons."""

from typing import Any

import bpy

from ...results import imported_views
from ...steps import results
from ..action import Action, BackendAction


class AddViews(BackendAction):
    """Render novel views and add them as cameras with their images, replacing this method's earlier ones"""

    bl_idname, bl_label = "nerfsmith.add_views", "Add Views"

    def act(self, context: Any) -> None:
        results.add_views(context.scene)


class AddMesh(BackendAction):
    """Extract a coloured mesh from the field's density and add it, replacing this method's earlier one"""

    bl_idname, bl_label = "nerfsmith.add_mesh", "Add Mesh"

    def act(self, context: Any) -> None:
        results.add_mesh(context.scene)


class ShowView(Action):
    """Look through the next or previous novel view, without changing the scene's camera"""

    bl_idname, bl_label = "nerfsmith.show_view", "Show View"

    offset: bpy.props.IntProperty(default=1, options={"SKIP_SAVE"})

    @classmethod
    def obstacle(cls, context: Any) -> str:
        if not isinstance(context.space_data, bpy.types.SpaceView3D):
            return "This needs a 3D viewport"
        return "" if imported_views(context.scene) else "Add views first"

    def act(self, context: Any) -> None:
        space, views = context.space_data, imported_views(context.scene)
        number = views.index(space.camera) + self.offset if space.camera in views else 0
        space.use_local_camera = True
        space.camera = views[number % len(views)]
        space.region_3d.view_perspective = "CAMERA"


CLASSES = (
    AddViews,
    AddMesh,
    ShowView,
)
