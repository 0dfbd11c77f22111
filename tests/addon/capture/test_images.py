"""What the captured images show."""

import json
from ctypes.util import find_library

import numpy as np
import pytest
from PIL import Image

from nerfsmith.datasets.cameras import scale_of
from nerfsmith.datasets.errors import UserError
from nerfsmith.datasets.formats.nerf_synthetic import read_synthetic

BALLS = np.array([[46.0, -20, 11], [37, -15, 9], [38, -24, 15]])  # red, green, blue
RADIUS = 0.6
HALF_IN_SRGB = 188
TINY = {"views": "1,0,1", "resolution": "32", "samples": 4}
AWKWARD = {"views": "5,2,3", "resolution": "120x160", "samples": 16, "layout": "sphere", "subject": ["Subject"]}


@pytest.fixture(scope="module")
def awkward_capture(blender, tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    blender.awkward(folder / "scene.blend", *BALLS.tolist(), RADIUS, str(folder / "script ran"))
    out = folder / "-a #1 {dataset} é"
    (notice,) = blender.capture(folder / "scene.blend", out, **AWKWARD)
    assert "--run-scripts" in notice
    return out


@pytest.fixture(scope="module")
def on_floor(blender, tmp_path_factory):
    path = tmp_path_factory.mktemp("floor") / "scene.blend"
    blender.ball_on_floor(path, [4, 5, 6], 2)
    return path


def assert_balls_land_on_their_pixels(views, at_least):
    checked = 0
    for camera, pixels in views:
        expected = camera.project(BALLS)
        rows, columns = np.indices(pixels.shape[:2]) + 0.5
        for ball in range(3):
            if np.sort(np.linalg.norm(expected - expected[ball], axis=1))[1] < 16:
                continue  # one may hide the other
            coverage = pixels[..., 3] * (pixels[..., :3].argmax(-1) == ball)
            centre = [np.average(columns, weights=coverage), np.average(rows, weights=coverage)]
            assert centre == pytest.approx(expected[ball], abs=0.25)
            checked += 1
    assert checked >= at_least


def assert_only_the_balls_are_seen(views):
    for camera, pixels in views:
        seen = np.argwhere(pixels[..., 3] > 0)[:, ::-1] + 0.5
        distances = np.linalg.norm(seen[:, None] - camera.project(BALLS), axis=-1)
        radii = RADIUS * camera.focal_x / ((BALLS - camera.position) @ camera.forward)
        assert (distances < 1.1 * radii + 2).any(1).all()


def test_every_split_is_rendered_as_rgba_at_the_asked_size(awkward_capture, read_views):
    counts = {split: len(views) for split, views in read_synthetic(awkward_capture).splits.items()}
    assert counts == {"train": 5, "val": 2, "test": 3}
    assert {(pixels.shape, pixels.dtype.name) for _, pixels in read_views(awkward_capture)} == {
        ((160, 120, 4), "uint8")
    }


def test_paths_have_no_extension_and_only_transforms_are_json(awkward_capture):
    frames = json.loads((awkward_capture / "transforms_test.json").read_text())["frames"]
    assert [frame["file_path"] for frame in frames] == ["./test/r_0", "./test/r_1", "./test/r_2"]
    assert {path.stem for path in awkward_capture.glob("*.json")} == {
        f"transforms_{split}" for split in ("train", "val", "test")
    }


def test_known_points_land_on_their_pixels_and_nothing_else_is_seen(awkward_capture, read_views):
    assert_balls_land_on_their_pixels(read_views(awkward_capture), at_least=20)
    assert_only_the_balls_are_seen(read_views(awkward_capture))


@pytest.mark.parametrize("engine", [pytest.param("eevee", marks=pytest.mark.slow), "workbench"])
def test_the_other_engines_are_as_exact(blender, awkward_capture, read_views, tmp_path, engine):
    if not find_library("EGL"):
        pytest.skip("needs EGL")
    settings = AWKWARD | {"views": "2,0,0", "engine": engine, "passes": ["masks"]}
    with pytest.raises(UserError, match="instances of 'Blue'"):
        blender.capture(awkward_capture.parent / "scene.blend", tmp_path, **settings)
    blender.capture(awkward_capture.parent / "without the original.blend", tmp_path, **settings)
    mask, alpha = np.asarray(Image.open(tmp_path / "masks/train/r_0.png")), read_views(tmp_path)[0][1][..., 3]
    assert mask[alpha == 255].all() and not mask[alpha == 0].any()
    assert_balls_land_on_their_pixels(read_views(tmp_path), at_least=3)
    assert_only_the_balls_are_seen(read_views(tmp_path))


def test_the_subject_is_framed_as_it_renders(awkward_capture, read_views):
    to_scene = read_synthetic(awkward_capture).dataset_to_scene
    reach = (np.linalg.norm(BALLS - to_scene[:3, 3], axis=1).max() + RADIUS) / scale_of(to_scene)
    assert 1.25 < reach < 1.5
    for _, pixels in read_views(awkward_capture):
        assert not pixels[[0, -1], :, 3].any() and not pixels[:, [0, -1], 3].any()


def test_alpha_is_straight_and_the_view_transform_is_recorded(awkward_capture, read_views):
    pixels = np.concatenate([pixels.reshape(-1, 4) for _, pixels in read_views(awkward_capture)])
    edges = pixels[(pixels[:, 3] > 30) & (pixels[:, 3] < 200)]
    assert np.median(edges[:, :3].max(1)) == pytest.approx(HALF_IN_SRGB, abs=2)
    assert json.loads((awkward_capture / "capture.nerfsmith").read_text())["colour"]["view_transform"] == "Standard"


def test_a_blend_files_scripts_run_only_when_asked(blender, awkward_capture, read_views, tmp_path):
    assert not (awkward_capture.parent / "script ran").exists()
    blender.scripted(tmp_path / "scene.blend")
    for run_scripts, green in ((False, 0), (True, 255)):
        blender.capture(tmp_path / "scene.blend", tmp_path / "out", overwrite=True, run_scripts=run_scripts, **TINY)
        assert read_views(tmp_path / "out")[0][1][16, 16, 1] == green


def test_freestyles_scripts_run_only_when_asked(blender, tmp_path):
    blender.freestyle_scripted(tmp_path / "scene.blend", str(tmp_path / "script ran"))
    for asked in (False, True):
        notices = blender.capture(tmp_path / "scene.blend", tmp_path / "out", overwrite=True, run_scripts=asked, **TINY)
        assert (tmp_path / "script ran").exists() == asked != any("Freestyle" in notice for notice in notices)


def test_rendering_only_the_subjects_part_of_the_frame_changes_no_pixel(
    blender, models, awkward_capture, read_views, tmp_path
):
    blender.displaced(tmp_path / "displaced.blend")
    scenes = {
        awkward_capture.parent / "scene.blend": {"subject": ["Subject"], "resolution": "90x60"},
        tmp_path / "displaced.blend": {"resolution": "90x60"},
        models / "cube.blend": {"resolution": "50x20", "samples": 96},  # enough for adaptive sampling to act
    }
    for scene, settings in scenes.items():
        for name in ("part", "whole"):
            blender.capture(scene, tmp_path / name, overwrite=True, whole_frame=name == "whole", **TINY | settings)
        for (_, part), (_, whole) in zip(read_views(tmp_path / "part"), read_views(tmp_path / "whole"), strict=True):
            assert part.any() and np.array_equal(part, whole)


@pytest.mark.parametrize("subject", [{}, {"subject": ["Ball"]}, {"collection": ["Floor"]}, {"selection": True}])
def test_a_floor_lights_the_subject_unseen_from_all_sides(blender, on_floor, read_views, tmp_path, subject):
    notices = blender.capture(on_floor, tmp_path, **TINY | subject | {"layout": "sphere", "views": "4,0,2"})
    assert any("floor" in notice and "Floor" in notice for notice in notices) == (not subject)
    outside = np.hypot(*(np.indices((32, 32)) - 15.5))
    for _, pixels in read_views(tmp_path):
        assert (pixels[outside < 14, 3] == 255).all() and not pixels[outside > 17.5].any()
    from_below = min(read_views(tmp_path), key=lambda view: view[0].position[2])[1]
    assert from_below[outside < 14, 0].mean() > 60  # the sun is overhead, so this light is the floor's


def test_an_opaque_background_can_show_the_surroundings(blender, on_floor, read_views, tmp_path):
    settings = {"background": "opaque", "show_surroundings": True, "elevation": [50, 60]}
    blender.capture(on_floor, tmp_path, **TINY, **settings)
    for _, pixels in read_views(tmp_path):
        assert (pixels[..., 3] == 255).all() and pixels[0, 0, :3].min() > 150


@pytest.mark.parametrize("suffix", [".blend", ".glb", ".gltf", ".obj", ".fbx"])
def test_an_unlit_model_is_lit_and_keeps_its_place(blender, models, read_views, tmp_path, suffix):
    (notice,) = blender.capture(models / f"cube{suffix}", tmp_path, **TINY)
    assert "studio lighting" in notice
    assert read_synthetic(tmp_path).dataset_to_scene[:3, 3] == pytest.approx([1, 2, 3], abs=1e-3)
    for _, pixels in read_views(tmp_path):
        solid = pixels[pixels[..., 3] == 255]
        assert len(solid) > 0.25 * 32**2 and solid[:, :3].mean() > 120


def test_held_out_views_get_their_own_samples(blender, models, read_views, tmp_path):
    blender.capture(models / "cube.blend", tmp_path, **TINY | {"samples": 1, "held_out_samples": 32})
    training, test = (np.unique(pixels[..., 3]) for _, pixels in read_views(tmp_path))
    assert len(training) == 2 and len(test) > 10  # one sample either hits or misses


@pytest.mark.parametrize(("frame", "height"), [(None, 6), (9, 9)])
def test_a_simulation_that_is_not_baked_is_played_to_the_frame(blender, tmp_path, frame, height):
    blender.simulated(tmp_path / "scene.blend", 6)
    blender.capture(tmp_path / "scene.blend", tmp_path / "out", frame=frame, **TINY)
    assert read_synthetic(tmp_path / "out").dataset_to_scene[2, 3] == pytest.approx(height)


@pytest.mark.parametrize("kind", ["rigid body", "cloth"])
def test_physics_that_is_not_baked_stays_where_it_was_left(blender, read_views, tmp_path, kind):
    centre = blender.falling(tmp_path / "scene.blend", kind)
    blender.capture(tmp_path / "scene.blend", tmp_path / "out", subject=["Cube"], passes=["masks"], **TINY)
    assert centre[2] < -0.8
    assert read_synthetic(tmp_path / "out").dataset_to_scene[:3, 3] == pytest.approx(centre, abs=0.05)
    pixels, mask = read_views(tmp_path / "out")[0][1], np.asarray(Image.open(tmp_path / "out/masks/train/r_0.png"))
    for seen in (pixels[..., 3] > 127, mask):
        assert np.argwhere(seen).mean(0) == pytest.approx([15.5, 15.5], abs=1.5)


def test_a_missing_texture_is_named_before_anything_is_rendered(blender, tmp_path):
    scene, out = tmp_path / "scene.blend", tmp_path / "out"
    blender.textured(scene, tmp_path / "wood.png", [1, 0, 0])
    (tmp_path / "wood.png").unlink()
    with pytest.raises(UserError, match=r"wood\.png\. Find") as refusal:
        blender.capture(scene, out, **TINY)
    assert "unused" not in str(refusal.value) and not out.exists()
    assert "wood.png" in blender.capture(scene, out, allow_missing=True, **TINY)[0]


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("absent.blend", {}, "is not a file"),
        ("cube.mtl", {}, "cannot be captured"),
        ("broken.blend", {}, "cannot read"),
        ("nothing.blend", {}, "subject is empty"),
        ("cube.blend", {"subject": ["Sphere"]}, "named 'Sphere'"),
        ("cube.blend", {"collection": ["Cube"]}, "no collection named 'Cube'"),
        ("cube.blend", {"layout": "cameras"}, "no camera"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(blender, models, tmp_path, name, settings, cause):
    (models / "broken.blend").write_text("not a scene")
    with pytest.raises(UserError, match=cause):
        blender.capture(models / name, tmp_path / "out", **settings)
    assert not (tmp_path / "out").exists()
