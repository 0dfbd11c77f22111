"""The Make a NeRF button, which captures, trains and imports a mesh in sequence."""

from collections.abc import Callable

import bpy

from ..activity import activity
from ..results.display import viewport_shadings
from ..results.placing import results_of
from ..results.visibility import match_renders_to_viewports
from ..tasks import NextStep, TaskStatus
from ..ui.preferences import require_backend
from . import dataset, results, training


def capture_train_and_import(scene: bpy.types.Scene) -> None:
    activity.ensure_backend(require_backend())  # start it early, so that it loads during the capture
    _run_in_sequence([dataset.capture, training.train, results.add_mesh], scene, TaskStatus())


def _run_in_sequence(
    steps: list[Callable[[bpy.types.Scene, NextStep], None]], scene: bpy.types.Scene, earlier: TaskStatus
) -> None:
    """Start the first step, and each further step when the one before it has succeeded.

    Every task is shown in the All Steps at Once panel, with its notices below those of the earlier steps.
    """

    def next_step(scene: bpy.types.Scene) -> None:
        if steps[1:]:
            _run_in_sequence(steps[1:], scene, task)
        else:
            _hide_newest_mesh(scene)
            # Importing the mesh changed Solid shading's colours. The mesh is hidden, so restore them.
            for shading in viewport_shadings():
                shading.color_type = colour_types.get(shading.as_pointer(), shading.color_type)
            task.notices.append("The mesh lies on the field, so it is hidden. Show it in the Outliner.")

    colour_types = {shading.as_pointer(): shading.color_type for shading in viewport_shadings()}
    steps[0](scene, next_step)
    task = activity.tasks[-1]
    task.step, task.notices[:0], task.warnings = "everything", earlier.notices, earlier.warnings


def _hide_newest_mesh(scene: bpy.types.Scene) -> None:
    mesh = max(results_of(scene, "mesh"), key=lambda item: item.session_uid)
    for layer in scene.view_layers:
        layer.update()
        if mesh.name in layer.objects:
            mesh.hide_set(True, view_layer=layer)
    match_renders_to_viewports()
