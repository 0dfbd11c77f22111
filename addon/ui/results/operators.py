"""The Results step's operators."""

from typing import Any

import bpy

from ...field.projection import viewport_camera
from ...results.display import has_standard_colours, use_standard_colours
from ...results.splats import HAS_SPLATS, NEEDS_NEWER_BLENDER
from ...results.views import imported_views
from ...steps import results
from ..base_operators import BackendOperator, InstantOperator
from ..properties import settings_of


class AddViews(BackendOperator):
    """Render novel views and add them to the scene, replacing this subject's earlier ones"""

    bl_idname, bl_label = "nerfsmith.add_views", "Add Views"

    @classmethod
    def disabled_reason(cls, context: Any) -> str:
        settings = settings_of(context.scene)
        if settings.view_path in ("camera", "animation") and not (settings.view_camera or context.scene.camera):
            return super().disabled_reason(context) or "The scene has no active camera. Choose one, or other views"
        return super().disabled_reason(context)

    def perform(self, context: Any) -> None:
        viewport = None
        if isinstance(context.space_data, bpy.types.SpaceView3D):
            window = [region for region in context.area.regions if region.type == "WINDOW"][-1]  # Quad View has four
            viewport = viewport_camera(window, window.data)
        results.add_views(context.scene, viewport=viewport)


class AddMesh(BackendOperator):
    """Extract a coloured mesh from the field's density and add it, replacing this subject's earlier one"""

    bl_idname, bl_label = "nerfsmith.add_mesh", "Add Mesh"

    def perform(self, context: Any) -> None:
        results.add_mesh(context.scene)


class AddSplats(BackendOperator):
    """Add Gaussian splats that Blender renders by itself, replacing this subject's earlier ones"""

    bl_idname, bl_label = "nerfsmith.add_splats", "Add Splats"

    @classmethod
    def disabled_reason(cls, context: Any) -> str:
        return super().disabled_reason(context) if HAS_SPLATS else NEEDS_NEWER_BLENDER

    def perform(self, context: Any) -> None:
        results.add_splats(context.scene)


class AddVolume(BackendOperator):
    """Add the field's density and colour as an OpenVDB volume with a material, replacing this subject's earlier one"""

    bl_idname, bl_label = "nerfsmith.add_volume", "Add Volume"

    def perform(self, context: Any) -> None:
        results.add_volume(context.scene)


class AddPoints(BackendOperator):
    """Add coloured points on the field's surfaces, replacing this subject's earlier ones"""

    bl_idname, bl_label = "nerfsmith.add_points", "Add Points"

    def perform(self, context: Any) -> None:
        results.add_points(context.scene)


class UseStandardColours(InstantOperator):
    """Set the view transform to Standard, under which splats, meshes, volumes and renders have the dataset's colours"""

    bl_idname, bl_label = "nerfsmith.use_standard_colours", "Use Standard View Transform"
    bl_options = {"REGISTER", "UNDO"}  # noqa: RUF012

    @classmethod
    def disabled_reason(cls, context: Any) -> str:
        return "The scene uses it already" if has_standard_colours(context.scene) else ""

    def perform(self, context: Any) -> None:
        use_standard_colours(context.scene)


class ShowView(InstantOperator):
    """Look through the next or previous novel view, without changing the scene's camera"""

    bl_idname, bl_label = "nerfsmith.show_view", "Show View"

    offset: bpy.props.IntProperty(default=1, options={"SKIP_SAVE"})

    @classmethod
    def disabled_reason(cls, context: Any) -> str:
        if not isinstance(context.space_data, bpy.types.SpaceView3D):
            return "This needs a 3D viewport"
        return "" if imported_views(context.scene) else "Add views as camera backgrounds first"

    def perform(self, context: Any) -> None:
        space, views = context.space_data, imported_views(context.scene)
        number = views.index(space.camera) + self.offset if space.camera in views else 0
        space.use_local_camera = True
        space.camera = views[number % len(views)]
        space.region_3d.view_perspective = "CAMERA"


CLASSES = (AddViews, AddMesh, AddSplats, AddVolume, AddPoints, UseStandardColours, ShowView)
