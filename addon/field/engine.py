"""The render engine, which renders the scene's fields on a transparent film for F12 and for animations."""

import time
from dataclasses import replace
from pathlib import Path
from typing import Any

import bpy
import numpy as np

from ...backend.protocol.frame import Frame
from ...backend.protocol.requests import RenderViewport
from ...backend.runtime.events import Failed, Finished, Progress
from ...datasets.cameras import Camera
from ...datasets.errors import UserError
from ..activity import activity
from ..cameras import camera_from_object
from ..hints import for_the_panel
from ..ui.preferences import require_backend
from ..ui.properties import settings_of
from .layers import Layer, merged_passes
from .objects import field_to_world, fields_among
from .progressive import read_frame
from .projection import viewport_request

ENGINE = "NERFSMITH"
# The channels and the socket type of each render pass.
PASSES: dict[str, Any] = {"Combined": ("RGBA", "COLOR"), "Depth": ("Z", "VALUE"), "Normal": ("XYZ", "VECTOR")}
POLL_SECONDS = 0.01


class Engine(bpy.types.RenderEngine):
    bl_idname, bl_label = ENGINE, "nerfsmith"
    bl_use_eevee_viewport = True  # EEVEE draws the other objects, and a draw handler adds the fields
    bl_use_postprocess = True

    def update_render_passes(self, scene: Any = None, renderlayer: Any = None) -> None:
        for name, (channels, kind) in PASSES.items():
            self.register_pass(scene, renderlayer, name, len(channels), channels, kind)

    def render(self, depsgraph: Any) -> None:  # type: ignore[override]
        try:
            camera = self._camera(depsgraph)
            layers = self._layers(depsgraph, camera)
        except UserError as error:
            message = for_the_panel(error.message)
            self.error_set(message)
            self.report({"ERROR"}, message)
            return
        if self.test_break():
            return
        result: Any = self.begin_result(0, 0, camera.width, camera.height, layer=depsgraph.view_layer.name)
        for name, values in merged_passes(layers, camera.height, camera.width).items():
            result.layers[0].passes[name].rect.foreach_set(np.ascontiguousarray(values[::-1], np.float32).ravel())
        self.end_result(result)

    def _camera(self, depsgraph: Any) -> Camera:
        """Return the render's camera, cropped to the render region if there is one."""
        render, width, height = depsgraph.scene_eval.render, self.resolution_x, self.resolution_y
        aspect = render.pixel_aspect_x, render.pixel_aspect_y
        item: Any = self.camera_override
        camera = camera_from_object(item.original, depsgraph, width, height, aspect)
        if not render.use_border:
            return camera
        # To match Blender's region, this multiplies in single precision and truncates.
        left, right = (int(np.float32(x) * np.float32(width)) for x in (render.border_min_x, render.border_max_x))
        bottom, top = (int(np.float32(y) * np.float32(height)) for y in (render.border_min_y, render.border_max_y))
        centre_x, centre_y = camera.centre_x - left, camera.centre_y - (height - top)
        return replace(camera, width=right - left, height=top - bottom, centre_x=centre_x, centre_y=centre_y)

    def _layers(self, depsgraph: Any, camera: Camera) -> list[Layer]:
        """Render each visible field as a layer."""
        if not fields_among(depsgraph.scene.objects):
            raise UserError("This scene has no field to render.", "Train one, or choose another render engine.")
        if settings_of(depsgraph.scene).showing == "source":
            self.report({"WARNING"}, "The fields are hidden, because Source is chosen under Results.")
        shown = (each.object for each in depsgraph.object_instances if not each.is_instance and each.show_self)
        layers = []
        for item in fields_among(shown):
            request = viewport_request(item, camera, Path("render.npy"), settings_of(depsgraph.scene).device)
            if request and (frame := self._request_frame(replace(request, normals=True))):
                layers.append(Layer(frame, field_to_world(item)))
        return layers

    def _request_frame(self, request: RenderViewport) -> Frame | None:
        """Have the backend render a frame and wait for it. Return None if the user cancels."""
        backend = activity.ensure_backend(require_backend())
        request_id = backend.send_request(replace(request, out=backend.folder / request.out))
        self.update_stats("", "Rendering the field")
        while not self.test_break():
            for event in backend.poll(request_id):
                match event:
                    case Progress(fraction=fraction):
                        self.update_progress(fraction)
                    case Failed(message):
                        raise UserError(message)
                    case Finished(stopped=True):
                        raise UserError("The backend was closed before it had rendered the field.", "Render again.")
                    case Finished(result):
                        return read_frame(result)
            time.sleep(POLL_SECONDS)
        backend.abandon(request_id)
        return None


def builtin_panels() -> list[Any]:
    """Return Blender's engine-independent panels, such as those for cameras, output and colour management.

    Blender shows such a panel only for the engines in its `COMPAT_ENGINES`.
    """
    panels = bpy.types.Panel.__subclasses__()
    return [panel for panel in panels if "BLENDER_RENDER" in getattr(panel, "COMPAT_ENGINES", ())]
