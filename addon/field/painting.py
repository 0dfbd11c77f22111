"""Drawing a frame in the viewport, with its depth.

It is drawn among the overlays, which the view transform leaves alone, so it has the dataset's own colours. It hangs in
the scene where it was rendered, so it follows the view until the next frame comes.
"""

from functools import cache
from typing import Any

import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader
from mathutils import Matrix

from ...backend.protocol.frame import Frame
from ...backend.protocol.requests import RenderViewport
from ...datasets.cameras import Array

PROJECT = """
vec4 projected(vec2 at, float z) {
    return to_clip * vec4(mix(window.xy, window.zw, at) * mix(z, 1.0, orthographic), -z, 1.0);
}
"""
VERTEX = """
void main() {
    place = corner;
    gl_Position = projected(corner, plane);
    gl_Position.z = 0.0;  /* each pixel has its own depth */
}
"""
FRAGMENT = """
void main() {
    ivec2 size = textureSize(depths, 0);
    vec2 pixel = place * vec2(size) - 0.5;
    vec4 blend = vec4(0.0);
    float z = 0.0, most = 0.0;
    for (int i = 0; i < 4; i++) {
        ivec2 offset = ivec2(i & 1, i >> 1);
        ivec2 texel = clamp(ivec2(floor(pixel)) + offset, ivec2(0), size - 1);
        vec2 share = mix(1.0 - fract(pixel), fract(pixel), vec2(offset));
        ivec2 pairs = ivec2(texelFetch(colours, texel, 0).xy);
        vec4 rgba = vec4(pairs.x & 255, pairs.x >> 8, pairs.y & 255, pairs.y >> 8) / 255.0;
        float weight = share.x * share.y * rgba.a;
        blend += weight * vec4(rgba.rgb, 1.0);
        if (weight > most) {
            most = weight;
            z = texelFetch(depths, texel, 0).x;
        }
    }
    if (blend.a < 0.002) {
        discard;
    }
    /* Blender displays overlays with a plain gamma, and not with the sRGB curve. */
    colour = vec4(pow(blend.rgb / blend.a, vec3(2.2)), blend.a);
    vec4 clip = projected(place, z);
    gl_FragDepth = z > 0.0 ? clamp(0.5 + 0.5 * clip.z / clip.w, 0.0, 1.0) : 1.0;
}
"""


class Picture:
    """A frame on the GPU."""

    def __init__(self, look: RenderViewport, frame: Frame) -> None:
        self.frame, self.look = frame, look
        # Blender uploads only floats. Two bytes in each halve the work.
        self.colours = _texture(frame.rgba.view("<u2").astype(np.float32), "RG32F")
        self.depths = _texture(frame.depth, "R32F")
        some = frame.depth[::8, ::8]
        self.plane = float(np.median(some[some > 0])) if (some > 0).any() else float(frame.depth.max()) or 1.0

    def draw(self, field_to_clip: Array) -> None:
        (width, height), (focal_x, focal_y, centre_x, centre_y) = self.look.size, self.look.lens
        top_left = -centre_x / focal_x, centre_y / focal_y
        bottom_right = (width - centre_x) / focal_x, (centre_y - height) / focal_y
        shader, batch = _program()
        shader.bind()
        shader.uniform_float("to_clip", Matrix((field_to_clip @ self.look.camera_to_field).tolist()))
        shader.uniform_float("window", (*top_left, *bottom_right))
        shader.uniform_float("plane", self.plane)
        shader.uniform_float("orthographic", float(self.look.orthographic))
        shader.uniform_sampler("colours", self.colours)
        shader.uniform_sampler("depths", self.depths)
        gpu.state.blend_set("ALPHA")
        gpu.state.depth_test_set("LESS_EQUAL")
        gpu.state.depth_mask_set(True)
        batch.draw(shader)
        gpu.state.depth_mask_set(False)
        gpu.state.depth_test_set("NONE")
        gpu.state.blend_set("NONE")


def _texture(values: Any, kind: Any) -> gpu.types.GPUTexture:
    data = gpu.types.Buffer("FLOAT", values.size, values.ravel())
    return gpu.types.GPUTexture((values.shape[1], values.shape[0]), format=kind, data=data)


@cache
def _program() -> tuple[Any, Any]:
    between = gpu.types.GPUStageInterfaceInfo("nerfsmith_field")
    between.smooth("VEC2", "place")
    info: Any = gpu.types.GPUShaderCreateInfo()
    for kind, name in (("MAT4", "to_clip"), ("VEC4", "window"), ("FLOAT", "plane"), ("FLOAT", "orthographic")):
        info.push_constant(kind, name)
    for slot, name in enumerate(("colours", "depths")):
        info.sampler(slot, "FLOAT_2D", name)
    info.vertex_in(0, "VEC2", "corner")
    info.vertex_out(between)
    info.fragment_out(0, "VEC4", "colour")
    if hasattr(info, "depth_write"):  # Blender 4.2 and 4.3 have no such call
        info.depth_write("ANY")
    info.vertex_source(PROJECT + VERTEX)
    info.fragment_source(PROJECT + FRAGMENT)
    shader = gpu.shader.create_from_info(info)
    return shader, batch_for_shader(shader, "TRI_STRIP", {"corner": [(0, 0), (1, 0), (0, 1), (1, 1)]})
