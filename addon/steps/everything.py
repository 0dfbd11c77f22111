"""The one button: capture, training and import in turn."""

from collections.abc import Callable

import bpy

from ..activity import activity
from ..results.placing import results_of
from ..results.showing import viewport_shadings
from ..tasks import Then
from ..ui.preferences import require_backend
from . import dataset, results, training


def capture_train_and_import(scene: bpy.types.Scene) -> None:
    activity.backend_at(require_backend())  # it loads while Blender captures
    _run([dataset.capture, training.train, results.add_mesh], scene, [])


def _run(steps: list[Callable[[bpy.types.Scene, Then], None]], scene: bpy.types.Scene, said: list[str]) -> None:
    """All the steps report under the one button, each below what the last has said."""

    def go_on(scene: bpy.types.Scene) -> None:
        if steps[1:]:
            _run(steps[1:], scene, task.notices)
        else:
            _hide_newest_mesh(scene)
            for shading in viewport_shadings():  # a hidden mesh is no reason to recolour the user's other objects
                shading.color_type = colouring.get(shading.as_pointer(), shading.color_type)
            task.notices.append("The mesh lies on the field, so it is hidden. Show it in the Outliner.")

    colouring = {shading.as_pointer(): shading.color_type for shading in viewport_shadings()}
    steps[0](scene, go_on)
    task = activity.tasks[-1]
    task.step, task.notices[:0] = "everything", said


def _hide_newest_mesh(scene: bpy.types.Scene) -> None:
    mesh = max(results_of(scene, "mesh"), key=lambda item: item.session_uid)
    for layer in scene.view_layers:
        layer.update()
        if mesh.name in layer.objects:
            mesh.hide_set(True, view_layer=layer)
