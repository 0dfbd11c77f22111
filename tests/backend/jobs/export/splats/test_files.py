"""Each splat file, read by another program and seen from the moved cameras, gives the field's own pictures."""

import gzip
import json
import struct
from dataclasses import replace
from pathlib import Path

import gsply
import numpy as np
import pytest
import torch
import trimesh

from nerfsmith.backend.config.results import ExportSettings
from nerfsmith.backend.fields.splats.gaussians import Gaussians
from nerfsmith.backend.jobs.export.splats.harmonics_rounding import error_feedback, rounded_harmonics
from nerfsmith.backend.jobs.export.splats.transform import harmonics_at
from nerfsmith.backend.protocol.requests import Export
from nerfsmith.backend.protocol.results import export_summary
from nerfsmith.datasets.cameras import similarity_from
from nerfsmith.datasets.errors import UserError

Z_UP = np.eye(4)
Y_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
Y_DOWN = np.array([[1.0, 0, 0, 0], [0, 0, -1, 0], [0, 1, 0, 0], [0, 0, 0, 1]])
PREFIX = "KHR_gaussian_splatting:"


@pytest.fixture(autouse=True)
def compiled_readers():
    """gsply's other backend would first compile its readers."""
    gsply.use_backend("cpp")


def read_with_gsply(path):
    data = (gsply.read_spz if path.suffix == ".spz" else gsply.plyread)(str(path))
    means, scales, quats, opacities, first, rest = (
        torch.tensor(np.array(values))
        for values in (data.means, data.scales, data.quats, data.opacities, data.sh0, data.shN)
    )
    return Gaussians(means, scales.exp(), quats, opacities.sigmoid(), torch.cat([first[:, None], rest], 1))


def read_glb(path):
    """Return the splats as the extension's specification describes them, and the document."""
    content = path.read_bytes()
    *start, text_length, _ = struct.unpack_from("<4sIII4s", content)
    assert start == [b"glTF", 2, len(content)] and text_length % 4 == 0
    document, buffer = json.loads(content[20 : 20 + text_length]), content[28 + text_length :]

    def attribute(name):
        accessor = document["accessors"][document["meshes"][0]["primitives"][0]["attributes"][name]]
        view = document["bufferViews"][accessor["bufferView"]]
        assert accessor["componentType"] == 5126
        values = np.frombuffer(buffer, "<f4", view["byteLength"] // 4, view["byteOffset"])
        return torch.tensor(values).view(accessor["count"], -1)

    harmonics = [
        attribute(f"{PREFIX}SH_DEGREE_{degree}_COEF_{n}") for degree in range(4) for n in range(2 * degree + 1)
    ]
    scales, rotations, opacities = (attribute(PREFIX + name) for name in ("SCALE", "ROTATION", "OPACITY"))
    tables = attribute("POSITION"), scales, rotations[:, [3, 0, 1, 2]], opacities[:, 0], torch.stack(harmonics, 1)
    return Gaussians(*tables), document


def agreement(scene, result, axes):
    """The lowest PSNR, among some training cameras, of the file's picture against the field's."""
    to_file = axes @ similarity_from(result["scale"], -result["scale"] * np.array(result["offset"])) @ scene.to_upright
    if result["file"].suffix == ".glb":
        gaussians, document = read_glb(result["file"])
        to_file[:3, 3] -= document["nodes"][0]["translation"]
    else:
        gaussians = read_with_gsply(result["file"])
    assert len(gaussians) == result["splats"] == len(scene.gaussians)
    # Lengths are divided by this, so that the reference rasteriser stays within float32.
    unit = scene.size * result["scale"]
    gaussians = replace(gaussians, positions=gaussians.positions / unit, scales=gaussians.scales / unit)
    to_file[:3] /= unit
    return min(
        scene.psnr(scene.picture(camera), scene.draw(gaussians, camera.transformed(to_file)))
        for camera in scene.cameras[::4]
    )


@pytest.mark.parametrize(
    ("name", "viewer", "axes", "psnr"),
    [
        ("a.ply", "web", Y_DOWN, 70),
        ("a.PLY", "blender", Z_UP, 70),
        ("a.glb", "web", Y_UP, 70),
        ("a.glb", "blender", Y_UP, 70),
        ("a.spz", "web", Y_UP, 45),
        ("a.spz", "blender", Y_UP, 45),
    ],
)
def test_a_file_is_upright_in_its_own_axes_and_the_scenes_units(scene, name, viewer, axes, psnr):
    result = scene.export(name, viewer=viewer)
    assert (result["offset"], result["scale"], scene.notices) == ([0, 0, 0], 1, [])
    assert np.allclose(result["upright"] @ scene.to_scene, scene.to_upright)
    assert export_summary(result) == "300 splats"
    assert agreement(scene, result, axes) > psnr


@pytest.mark.parametrize(("name", "axes", "psnr"), [("a.ply", Y_DOWN, 70), ("a.glb", Y_UP, 70), ("a.spz", Y_UP, 45)])
def test_a_scene_at_map_coordinates_keeps_its_precision(scene, name, axes, psnr):
    scene.shift = (120.0, 500_003.0, 5_400_000.0)
    result = scene.export(name)
    if name == "a.glb":
        assert result["offset"] == [0, 0, 0]
    else:
        assert result["offset"] == pytest.approx([500_003, 5_400_000, 121], abs=5) and "5400000" in scene.notices[0]
    assert agreement(scene, result, axes) > psnr


@pytest.mark.parametrize("size", [1e-5, 1e5])
def test_spz_rescales_a_tiny_or_huge_scene_and_says_so(scene, size):
    scene.size, scene.shift = size, (0, 0, 0)
    result = scene.export("a.spz")
    assert result["scale"] != 1 and f"{result['scale']:g} times" in scene.notices[0]
    assert agreement(scene, result, Y_UP) > 45


def test_spz_keeps_a_sky_that_is_beyond_its_range(scene):
    forward = torch.tensor(scene.space.to_field(scene.cameras[0]).forward).float()
    sky = scene.gaussians[:30]
    sky.positions[:] = 1e6 * (forward + 0.3 * sky.positions)
    sky.scales[:] *= 1e6
    assert agreement(scene, scene.export("a.spz"), Y_UP) > 35  # a nearer sky has a little parallax


def test_spz_is_a_tenth_of_the_size_of_ply_and_both_say_that_they_are_antialiased(scene):
    scene.gaussians = scene.random_gaussians(12_000)
    scene.gaussians.harmonics[:, 1:] *= 0.3
    ply, spz = (scene.export(name)["file"].read_bytes() for name in ("a.ply", "a.spz"))
    assert b"\ncomment SplatRenderMode: mip\n" in ply[:100]
    assert 0.09 < len(spz) / len(ply) <= 0.1
    magic, version, count, degree, _, flags = struct.unpack_from("<4sIIBBB", gzip.decompress(spz))
    assert (magic, version, count, degree, flags) == (b"NGSP", 2, 12_000, 3, 1)


@pytest.mark.parametrize("largest", [0.3, 1.5])
def test_rounded_harmonics_keep_the_seen_colours_better_than_plain_rounding(scene, largest):
    """At 1.5, a coefficient is outside the range that SPZ holds."""
    cameras, harmonics = [scene.space.to_field(camera) for camera in scene.cameras], scene.gaussians.harmonics.numpy()
    harmonics[:, 7] = largest
    rounded = rounded_harmonics(
        harmonics, np.full(300, 1 / 8), error_feedback(scene.gaussians.positions.numpy(), cameras)
    )
    assert np.allclose(rounded[:, 1:] * 128, (rounded[:, 1:] * 128).round(), atol=1e-3) and rounded[:, 1:].max() < 1
    plain = np.concatenate([harmonics[:, :1], (harmonics[:, 1:] * 8).round().clip(-8, 8) / 8], 1)
    basis = harmonics_at(np.array([camera.forward for camera in cameras]))
    error, plain_error = (np.square(basis @ (each - harmonics)).mean() for each in (rounded, plain))
    assert error < 0.6 * plain_error


def test_a_viewer_without_the_extension_sees_coloured_points(scene):
    scene.gaussians.harmonics[:, 0] = torch.tensor([0.0, 5, -5])
    path = scene.export("a.glb")["file"]
    (points,) = trimesh.load_scene(path).geometry.values()
    gaussians, document = read_glb(path)
    assert np.array_equal(points.vertices, gaussians.positions)
    assert document["accessors"][0]["max"] == points.vertices.max(0).tolist()
    primitive = document["meshes"][0]["primitives"][0]
    assert primitive["extensions"] == {PREFIX[:-1]: {"kernel": "ellipse", "colorSpace": "srgb_rec709_display"}}
    view = document["bufferViews"][primitive["attributes"]["COLOR_0"]]
    first = np.frombuffer(path.read_bytes()[-document["buffers"][0]["byteLength"] :], "<u2", 3, view["byteOffset"])
    assert first / 65535 == pytest.approx([0.214, 1, 0], abs=1e-3)  # sRGB's 0.5 is 0.214 in linear light


def test_a_ply_file_is_finite_at_the_ends_of_each_range(scene):
    scene.gaussians.opacities[:2], scene.gaussians.scales[0] = torch.tensor([0.0, 1.0]), 0
    rows = np.frombuffer(scene.export("a.ply")["file"].read_bytes().partition(b"end_header\n")[2], "<f4")
    assert rows.size == 300 * 59 and np.isfinite(rows).all()


def test_a_box_keeps_the_splats_whose_centres_are_inside_it(scene):
    every = read_with_gsply(scene.export("all.ply", viewer="blender")["file"]).positions
    kept = read_with_gsply(scene.export("a.ply", viewer="blender", box=(2.5, -9, -9, 9, 9, 9))["file"]).positions
    assert 50 < len(kept) < 200 and torch.equal(kept, every[every[:, 2] >= 2.5])  # the scene's x is the file's z
    with pytest.raises(UserError, match="no splats in that box"):
        scene.export("a.ply", box=(20, 20, 20, 21, 21, 21))


@pytest.mark.parametrize(
    ("name", "settings", "words"),
    [
        ("a.obj", {"splats": True}, "cannot hold splats"),
        ("a.vdb", {"splats": True}, "cannot hold splats"),
        ("a.spz", {"faces": 1000}, "setting for meshes"),
        ("a.html", {"resolution": 64}, "setting for meshes"),
        ("a.ply", {"splats": True, "closed": True}, "setting for meshes"),
        ("a.glb", {"splats": True, "points": 10}, "setting for meshes"),
        ("a.spz", {"threshold": 2}, "setting for meshes"),
        ("a.ply", {"viewer": "blender"}, "Add --splats .* leave out --for, "),
        ("a.glb", {"max_splats": 1000}, "setting for splats"),
        ("a.vdb", {"seconds": 5}, "setting for splats"),
        ("a.html", {"viewer": "blender"}, "Leave out --for blender,"),
        ("a.splat", {}, r"names no format.*\.spz, \.html"),
    ],
)
def test_settings_that_do_not_suit_the_file_are_refused_at_once(name, settings, words):
    with pytest.raises(UserError, match=words):
        Export(Path("no run"), Path(name), ExportSettings(**settings))
