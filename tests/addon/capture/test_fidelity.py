"""Vertex colours, map coordinates, transparency and colour spaces, and what a capture tells of its machine."""

import json

import numpy as np
import pytest
from PIL import Image

from nerfsmith.datasets.cameras import scale_of
from nerfsmith.datasets.errors import UserError
from nerfsmith.datasets.formats.nerf_synthetic import read_synthetic

TINY = {"views": "1,0,0", "resolution": "32", "samples": 4}
MAP = np.array([450_000.0, 5_400_000, 300])
CORNERS = np.array([[0, 0, 0], [1.3, 0.1, 0], [0.2, 1.1, 0.1], [0.4, 0.3, 0.9]])
FACES = np.array([[0, 2, 1], [0, 1, 3], [1, 2, 3], [2, 0, 3]])


@pytest.fixture(scope="module")
def balls(blender, tmp_path_factory):
    folder = tmp_path_factory.mktemp("balls")
    blender.two_colour_models(folder)
    return folder


@pytest.mark.parametrize(
    ("name", "channels"),
    [
        *((f"ball.{suffix}", (2, 0)) for suffix in ("obj", "ply", "usda", "fbx", "blend")),
        ("grey.obj", (2, 0)),
        ("green.obj", (1, 1)),
    ],
)
def test_vertex_colours_show_unless_a_material_has_its_own(blender, balls, read_views, tmp_path, name, channels):
    blender.capture(balls / name, tmp_path, layout="forward", **TINY)
    ((_, pixels),) = read_views(tmp_path)
    for columns, channel in zip((slice(6, 12), slice(20, 26)), channels, strict=True):
        colour = pixels[12:20, columns, :3].mean((0, 1))
        assert colour[channel] > 120 and np.delete(colour, channel).max() < 70


def write_tetrahedron(path, corners):
    def rows(prefix, values):
        return "".join(f"{prefix}{' '.join(map(str, row))}\n" for row in values)

    if path.suffix == ".obj":
        path.with_suffix(".mtl").write_text("newmtl Green\nKd 0 0.8 0\n")
        path.write_text(f"mtllib {path.stem}.mtl\n{rows('v ', corners)}usemtl Green\n{rows('f ', FACES + 1)}")
    elif path.suffix == ".stl":
        loops = (f"facet normal 0 0 0\nouter loop\n{rows('vertex ', corners[f])}endloop\nendfacet\n" for f in FACES)
        path.write_text(f"solid shape\n{''.join(loops)}endsolid shape\n")
    else:
        vertices = "element vertex 4\n" + "".join(f"property double {axis}\n" for axis in "xyz")
        faces = "element face 4\nproperty list uchar int vertex_indices\n"
        path.write_text(f"ply\nformat ascii 1.0\n{vertices}{faces}end_header\n{rows('', corners)}{rows('3 ', FACES)}")


@pytest.mark.parametrize(
    ("suffix", "layout"),
    [(".blend", "sphere"), (".blend", "cameras"), (".obj", "sphere"), (".ply", "sphere"), (".stl", "sphere")],
)
def test_a_subject_at_map_coordinates_looks_as_it_does_at_the_origin(blender, read_views, tmp_path, suffix, layout):
    for name, place in (("near", 0 * MAP), ("far", MAP)):
        path = tmp_path / f"{name}{suffix}"
        if suffix == ".blend":
            blender.placed(path, place.tolist())
        else:
            write_tetrahedron(path, CORNERS + place)
        blender.capture(path, tmp_path / name, layout=layout, passes=["points"], **TINY)
    near, far = (read_views(tmp_path / name)[0][1].astype(int) for name in ("near", "far"))
    assert (near[..., 3] == 255).sum() > 50 and np.abs(near - far).mean() < 0.3
    near, far = (read_synthetic(tmp_path / name) for name in ("near", "far"))
    shift = [MAP[0], -MAP[2], MAP[1]] if suffix == ".obj" else MAP  # y is up in an OBJ file
    assert far.dataset_to_scene[:3, 3] - near.dataset_to_scene[:3, 3] == pytest.approx(shift, abs=1e-3)
    assert far.points.positions.mean(0) == pytest.approx(near.points.positions.mean(0), abs=0.02)


def test_a_point_cloud_is_refused_and_lost_colours_are_told(blender, tmp_path):
    (tmp_path / "cloud.obj").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\n")
    with pytest.raises(UserError, match="points but no faces"):
        blender.capture(tmp_path / "cloud.obj", tmp_path / "out", **TINY)
    write_tetrahedron(tmp_path / "model.obj", CORNERS)
    (tmp_path / "model.mtl").unlink()
    assert "model.mtl" in blender.capture(tmp_path / "model.obj", tmp_path / "out", **TINY)[0]


def test_a_change_to_a_usd_models_other_layers_is_noticed(blender, balls, tmp_path):
    layer = (balls / "ball.usda").read_text()
    (tmp_path / "layer.usda").write_text(layer)
    (tmp_path / "stage.usda").write_text("#usda 1.0\n(\nsubLayers = [@layer.usda@]\n)\n")
    blender.capture(tmp_path / "stage.usda", tmp_path / "out", **TINY)
    (tmp_path / "layer.usda").write_text(layer + "\n")
    with pytest.raises(UserError, match="before a change"):
        blender.capture(tmp_path / "stage.usda", tmp_path / "out", **TINY)


@pytest.mark.parametrize(
    ("kind", "alpha", "half_side"),
    [("principled", 0.3, 0.5), ("principled", 0.7, 1), ("group", 0.4, 0.5), ("group", 0.6, 1), ("fog", 0, 0.5)],
)
def test_passes_show_the_first_surface_with_an_alpha_of_a_half_or_more(blender, tmp_path, kind, alpha, half_side):
    blender.veiled(tmp_path / "scene.blend", kind, alpha)
    out, passes = tmp_path / "out", ["depth", "normals", "masks"]
    blender.capture(tmp_path / "scene.blend", out, layout="forward", subject=["Core", "Veil"], passes=passes, **TINY)
    depth, normals, mask = (np.asarray(Image.open(out / name / "train/r_0.png")) for name in passes)
    dataset = read_synthetic(out)
    camera = dataset.views[0].camera.transformed(dataset.dataset_to_scene)
    distance = -camera.position[1] - half_side
    face = (np.abs(np.indices((32, 32)) - 15.5) < camera.focal_x * half_side / distance).all(0)
    assert face.sum() >= 64 and np.array_equal(depth > 0, face) and np.array_equal(mask > 0, face)
    assert depth[face] / 1000 * scale_of(dataset.dataset_to_scene) == pytest.approx(distance, abs=0.01)
    assert np.abs(normals[face] - np.array([127.5, 0, 127.5, 255])).max() < 1 and not normals[~face].any()


@pytest.mark.parametrize(("display", "view"), [("Display P3", "Standard"), ("Rec.2020", "AgX")])
def test_images_are_srgb_whatever_the_scenes_display(blender, read_views, tmp_path, display, view):
    for name in (display, "sRGB"):
        blender.displayed(tmp_path / "scene.blend", name, view)
        blender.capture(tmp_path / "scene.blend", tmp_path / name, **TINY)
    pixels, expected = (read_views(tmp_path / name)[0][1] for name in (display, "sRGB"))
    assert pixels[16, 16, 0] > 150 and np.array_equal(pixels, expected)
    colour = json.loads((tmp_path / display / "capture.nerfsmith").read_text())["colour"]
    assert (colour["display"], colour["view_transform"]) == ("sRGB", view)


def test_no_file_of_a_capture_names_the_users_folders(blender, tmp_path):
    home = tmp_path / "ada-lovelace"
    (home / "blendcache_scene").mkdir(parents=True)
    blender.textured(home / "scene.blend", home / "wood.png", [1, 0, 0])
    extras = {"passes": ["depth", "normals", "masks", "points"], "formats": ["nerfstudio", "instant-ngp", "colmap"]}
    blender.capture(home / "scene.blend", home / "out", **TINY, **extras)
    blender.take_snapshot(home / "scene.blend", home / "stopped")
    files = [home / "stopped/.scene/state", *filter(lambda path: path.is_file(), (home / "out").rglob("*"))]
    assert len(files) > 15 and not [path for path in files if b"lovelace" in path.read_bytes()]
