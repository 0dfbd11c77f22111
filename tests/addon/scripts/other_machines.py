"""The add-on under conditions that this machine lacks, and installed from a repository. Runs inside bpy."""

import runpy
import shutil
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import patch

import bpy
import numpy as np

from nerfsmith.addon import working_space
from nerfsmith.addon.field import drawing
from nerfsmith.addon.field.layers import Layer
from nerfsmith.addon.results.materials import volume_material
from nerfsmith.addon.results.ply import read_mesh
from nerfsmith.backend.protocol.frame import Frame


def red_in_working_space(primaries):
    """Return sRGB's red as a field, a mesh and a volume's material have it, in a working space with these primaries."""

    def colour(rgb):
        return SimpleNamespace(from_rec709_linear_to_scene_linear=lambda: (rgb @ np.array(primaries)).tolist())

    vertex = np.array([((0, 0, 0), (255, 0, 0, 255))], [("position", "<f4", 3), ("colour", "u1", 4)])
    Path("red.ply").write_bytes(b"element vertex 1\nend_header\n" + vertex.tobytes())
    with patch.object(working_space, "Color", colour):
        field = Layer(Frame(vertex["colour"][None], np.ones((1, 1), np.float32)), np.eye(4)).colour[0, 0, :3]
        mesh = read_mesh(Path("red.ply"))[0].color_attributes[0].data[0].color[:3]
        red = next(node for node in volume_material("Volume").node_tree.nodes if node.type == "RGB")
    return [field.tolist(), mesh, red.outputs[0].default_value[:3]]


def far_points(positions):
    """Return where a PLY file's double-precision points end up: the object's location plus the mesh's own."""
    vertices = np.array([(each, (0, 0, 0, 255)) for each in positions], [("position", "<f8", 3), ("colour", "u1", 4)])
    header = f"element vertex {len(vertices)}\nproperty double x\nend_header\n"
    Path("far.ply").write_bytes(header.encode() + vertices.tobytes())
    mesh, location = read_mesh(Path("far.ply"))
    return (np.array([vertex.co for vertex in mesh.vertices], float) + np.array(location, float)).tolist()


def writes_depth(backend, shader_info):
    gpu = SimpleNamespace(
        platform=SimpleNamespace(backend_type_get=lambda: backend),
        types=SimpleNamespace(GPUShaderCreateInfo=shader_info),
    )
    with patch.object(drawing, "gpu", gpu):
        return "gl_FragDepth" in drawing.shader_sources(drawing.needs_tiles())[1]


def install_from_index(root, archive):
    folder = Path("repository").resolve()
    folder.mkdir()
    shutil.copy(archive, folder)
    index = runpy.run_path(f"{root}/tools/build_zip.py")["build_index"](folder)
    repositories = bpy.context.preferences.extensions.repos
    for repository in list(repositories):
        repositories.remove(repository)
    repositories.new(name="Releases", module="releases", remote_url=index.as_uri())
    bpy.context.preferences.system.use_online_access = True  # the only repository is the folder above
    bpy.ops.extensions.repo_sync(repo_index=0)
    bpy.ops.extensions.package_install(repo_index=0, pkg_id="nerfsmith", enable_on_install=True)
    return list(bpy.context.preferences.addons.keys())


def observe(root, archive, primaries, positions):
    old, new = SimpleNamespace(), SimpleNamespace(depth_write=None)
    return {
        "red": red_in_working_space(primaries),
        "far": far_points(positions),
        "depth": [writes_depth("METAL", old), writes_depth("METAL", new), writes_depth("OPENGL", old)],
        "add-ons": install_from_index(root, archive),
    }
