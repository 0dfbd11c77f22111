"""The buttons. Each calls one function, and says why when it cannot run."""

from typing import Any

import bpy

from ...datasets.errors import UserError
from .. import steps
from ..activity import activity
from ..results import imported_views
from .preferences import find_backend, missing_backend_advice
from .properties import settings_of


class Action(bpy.types.Operator):
    """Greyed out while it has an obstacle. A UserError is reported and cancels it."""

    @classmethod
    def obstacle(cls, context: bpy.types.Context) -> str:
        return "Another task is running. Wait for it, or stop it" if activity.busy else ""

    @classmethod
    def poll(cls, context: Any) -> bool:
        if obstacle := cls.obstacle(context):
            cls.poll_message_set(obstacle)
        return not obstacle

    def execute(self, context: Any) -> set[Any]:
        try:
            self.act(context)
        except UserError as error:
            self.report({"ERROR"}, str(error))
            return {"CANCELLED"}
        return {"FINISHED"}

    def act(self, context: Any) -> None:
        raise NotImplementedError


class BackendAction(Action):
    needs = ("run", "Train first, or choose a run")

    @classmethod
    def obstacle(cls, context: bpy.types.Context) -> str:
        if find_backend() is None:
            return missing_backend_advice()
        setting, advice = cls.needs
        return super().obstacle(context) if getattr(settings_of(context.scene), setting) else advice


class Capture(Action):
    """Render the subject from all around, in a background Blender. This scene is not changed"""

    bl_idname, bl_label = "nerfsmith.capture", "Capture"

    def act(self, context: Any) -> None:
        steps.capture(context.scene)


class Train(BackendAction):
    """Train a field on the dataset, as a new run"""

    bl_idname, bl_label = "nerfsmith.train", "Train"
    needs = ("dataset", "Capture first, or choose a dataset")

    def act(self, context: Any) -> None:
        steps.train(context.scene)


class AddViews(BackendAction):
    """Render novel views and add them as cameras with their images, replacing this method's earlier ones"""

    bl_idname, bl_label = "nerfsmith.add_views", "Add Views"

    def act(self, context: Any) -> None:
        steps.add_views(context.scene)


class AddMesh(BackendAction):
    """Extract a coloured mesh from the field's density and add it, replacing this method's earlier one"""

    bl_idname, bl_label = "nerfsmith.add_mesh", "Add Mesh"

    def act(self, context: Any) -> None:
        steps.add_mesh(context.scene)


class Stop(Action):
    """End the task early. Training saves what it has learnt"""

    bl_idname, bl_label = "nerfsmith.stop", "Stop"

    @classmethod
    def obstacle(cls, context: bpy.types.Context) -> str:
        return "" if activity.busy and not activity.task.stopping else "There is nothing to stop"

    def act(self, context: Any) -> None:
        activity.stop()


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


CLASSES = (Capture, Train, AddViews, AddMesh, Stop, ShowView)
