"""Drawing a field's frame in the viewport, with per-pixel depth.

The frame is drawn with the overlays, which the view transform does not affect, so it keeps the dataset's colours. It is
drawn on a quad that is fixed in the scene at the frame's median depth, so it moves with the scene until the next frame
arrives.

On Metal, Blender 4.2 and 4.3 let no add-on's fragment shader write depth. There the quad is drawn as small tiles, and
the vertex shader gives each tile its depth.
"""

import math
from functools import cache
from typing import Any

import gpu
import numpy as np
from gpu_extras.batch import batch_for_shader
from mathutils import Matrix

from ...backend.protocol.frame import Frame
from ...backend.protocol.requests import RenderViewport
from ...datasets.cameras import Array

# Unprojects the frame's point `uv` to camera depth `z`, and projects that into the viewport's clip space.
REPROJECT_GLSL = """
vec4 reproject(vec2 uv, float z) {
    return to_clip * vec4(mix(bounds.xy, bounds.zw, uv) * mix(z, 1.0, orthographic), -z, 1.0);
}
"""
QUAD_VERTEX_GLSL = """
void main() {
    frame_uv = corner;
    gl_Position = reproject(corner, quad_z);
    gl_Position.z = 0.0;  /* the fragment shader writes the depth */
}
"""
TILE_PIXELS = 2
# Each instance is one tile. It takes its depth from the closest texel that has one, in the tile or beside it.
TILE_VERTEX_GLSL = """
void main() {
    ivec2 size = textureSize(depths, 0);
    int columns = (size.x + TILE_PIXELS - 1) / TILE_PIXELS;
    ivec2 first = ivec2(int(gl_InstanceID) % columns, int(gl_InstanceID) / columns) * TILE_PIXELS;
    vec2 middle = vec2(first) + 0.5 * float(TILE_PIXELS);
    float z = 0.0, least_gap = 1e9;
    for (int y = -1; y <= TILE_PIXELS; y++) {
        for (int x = -1; x <= TILE_PIXELS; x++) {
            float hit = texelFetch(depths, clamp(first + ivec2(x, y), ivec2(0), size - 1), 0).x;
            float gap = length(vec2(first + ivec2(x, y)) + 0.5 - middle);
            if (hit > 0.0 && gap < least_gap) {
                least_gap = gap;
                z = hit;
            }
        }
    }
    frame_uv = min((vec2(first) + corner * float(TILE_PIXELS)) / vec2(size), vec2(1.0));
    gl_Position = reproject(frame_uv, quad_z);
    vec4 clip = reproject(middle / vec2(size), z);
    gl_Position.z = gl_Position.w * (z > 0.0 ? clamp(clip.z / clip.w, -0.999999, 0.999999) : 0.999999);
}
"""
# Filters the frame bilinearly, weighting each texel by its alpha. Depth comes from the texel with the most weight.
FRAGMENT_GLSL = """
void main() {
    ivec2 size = textureSize(depths, 0);
    vec2 pixel = frame_uv * vec2(size) - 0.5;
    vec4 blend = vec4(0.0);
    float z = 0.0, max_weight = 0.0;
    for (int i = 0; i < 4; i++) {
        ivec2 offset = ivec2(i & 1, i >> 1);
        ivec2 texel = clamp(ivec2(floor(pixel)) + offset, ivec2(0), size - 1);
        vec2 bilinear = mix(1.0 - fract(pixel), fract(pixel), vec2(offset));
        ivec2 byte_pairs = ivec2(texelFetch(colours, texel, 0).xy);
        vec4 rgba = vec4(byte_pairs.x & 255, byte_pairs.x >> 8, byte_pairs.y & 255, byte_pairs.y >> 8) / 255.0;
        float weight = bilinear.x * bilinear.y * rgba.a;
        blend += weight * vec4(rgba.rgb, 1.0);
        if (weight > max_weight) {
            max_weight = weight;
            z = texelFetch(depths, texel, 0).x;
        }
    }
    if (blend.a < 0.002) {
        discard;
    }
    /* Blender displays overlays with a plain gamma, and not with the sRGB curve. */
    colour = vec4(pow(blend.rgb / blend.a, vec3(2.2)), blend.a);
    WRITE_DEPTH
}
"""
WRITE_DEPTH_GLSL = """
    vec4 clip = reproject(frame_uv, z);
    gl_FragDepth = z > 0.0 ? clamp(0.5 + 0.5 * clip.z / clip.w, 0.0, 1.0) : 1.0;
"""


class GpuFrame:
    """A frame's colour and depth textures, with the request that it was rendered for."""

    def __init__(self, request: RenderViewport, frame: Frame) -> None:
        self.frame, self.request = frame, request
        # Blender uploads only floats, so two bytes are packed into each float to halve the upload.
        self.colours = _texture(frame.rgba.view("<u2").astype(np.float32), "RG32F")
        self.depths = _texture(frame.depth, "R32F")
        subsampled = frame.depth[::8, ::8]
        hits = subsampled[subsampled > 0]
        self.median_depth = float(np.median(hits)) if hits.size else float(frame.depth.max()) or 1.0

    def draw(self, field_to_clip: Array) -> None:
        (width, height), (focal_x, focal_y, centre_x, centre_y) = self.request.size, self.request.lens
        top_left = -centre_x / focal_x, centre_y / focal_y
        bottom_right = (width - centre_x) / focal_x, (centre_y - height) / focal_y
        tiled = needs_tiles()
        shader, batch = _shader_and_batch(tiled)
        shader.bind()
        shader.uniform_float("to_clip", Matrix((field_to_clip @ self.request.camera_to_field).tolist()))
        shader.uniform_float("bounds", (*top_left, *bottom_right))
        shader.uniform_float("quad_z", self.median_depth)
        shader.uniform_float("orthographic", float(self.request.orthographic))
        shader.uniform_sampler("colours", self.colours)
        shader.uniform_sampler("depths", self.depths)
        gpu.state.blend_set("ALPHA")
        gpu.state.depth_test_set("LESS_EQUAL")
        gpu.state.depth_mask_set(True)
        if tiled:
            tiles = math.prod(math.ceil(side / TILE_PIXELS) for side in self.frame.depth.shape)
            batch.draw_instanced(shader, instance_count=tiles)
        else:
            batch.draw(shader)
        gpu.state.depth_mask_set(False)
        gpu.state.depth_test_set("NONE")
        gpu.state.blend_set("NONE")


def needs_tiles() -> bool:
    """Return whether a fragment shader cannot write depth. Metal allows it only after a call to `depth_write`."""
    return gpu.platform.backend_type_get() == "METAL" and not hasattr(gpu.types.GPUShaderCreateInfo, "depth_write")


def shader_sources(tiled: bool) -> tuple[str, str]:
    """Return the source of the vertex shader and of the fragment shader."""
    vertex = TILE_VERTEX_GLSL.replace("TILE_PIXELS", str(TILE_PIXELS)) if tiled else QUAD_VERTEX_GLSL
    fragment = FRAGMENT_GLSL.replace("WRITE_DEPTH", "" if tiled else WRITE_DEPTH_GLSL)
    return REPROJECT_GLSL + vertex, REPROJECT_GLSL + fragment


def _texture(values: Any, data_type: Any) -> gpu.types.GPUTexture:
    data = gpu.types.Buffer("FLOAT", values.size, values.ravel())
    return gpu.types.GPUTexture((values.shape[1], values.shape[0]), format=data_type, data=data)


@cache
def _shader_and_batch(tiled: bool) -> tuple[Any, Any]:
    """Compile the shader and build the quad that it draws."""
    interface = gpu.types.GPUStageInterfaceInfo("nerfsmith_field")
    interface.smooth("VEC2", "frame_uv")
    info: Any = gpu.types.GPUShaderCreateInfo()
    for data_type, name in (("MAT4", "to_clip"), ("VEC4", "bounds"), ("FLOAT", "quad_z"), ("FLOAT", "orthographic")):
        info.push_constant(data_type, name)
    for slot, name in enumerate(("colours", "depths")):
        info.sampler(slot, "FLOAT_2D", name)
    info.vertex_in(0, "VEC2", "corner")
    info.vertex_out(interface)
    info.fragment_out(0, "VEC4", "colour")
    if not tiled and hasattr(info, "depth_write"):  # Blender 4.2 and 4.3 have no such call
        info.depth_write("ANY")
    vertex, fragment = shader_sources(tiled)
    info.vertex_source(vertex)
    info.fragment_source(fragment)
    shader = gpu.shader.create_from_info(info)
    return shader, batch_for_shader(shader, "TRI_STRIP", {"corner": [(0, 0), (1, 0), (0, 1), (1, 1)]})
