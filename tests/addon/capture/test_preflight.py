"""Subjects that are shut in, tiny, unlit or invisible, and the sound ones that resemble them."""

import numpy as np
import pytest

from nerfsmith.datasets.errors import UserError
from nerfsmith.datasets.formats.nerf_synthetic import read_synthetic

TINY = {"views": "2,0,0", "resolution": "32", "samples": 4}
WHITE, RED = [0.8, 0.8, 0.8], [0.8, 0.02, 0.02]


def shape(kind, location=(0, 0, 0), scale=1, colour=WHITE, **inputs):
    return [kind, location, np.broadcast_to(scale, 3).tolist(), colour, inputs]


BALL = {"Ball": shape("uv_sphere", (1, 0, 0), 0.5, RED)}
ROOM = {"Room": shape("cube", scale=(3, 3, 2))}
WALLS = {
    f"Wall {axis} {side}": shape("cube", (3 * side * np.eye(3)[axis]).tolist(), 3.1 - 3 * np.eye(3)[axis])
    for axis in range(3)
    for side in (-1, 1)
}
LAMP = [(1, 0, 1.8), 150]


@pytest.fixture
def capture(blender, tmp_path):
    def run(objects, settings=None, **scene):
        blender.arranged(tmp_path / "scene.blend", objects, **scene)
        return " ".join(blender.capture(tmp_path / "scene.blend", tmp_path / "out", **TINY | (settings or {})))

    return run


def assert_the_red_ball_fills_the_views(read_views, out):
    assert read_synthetic(out).dataset_to_scene[:3, 3] == pytest.approx([1, 0, 0], abs=1e-3)
    for _, pixels in read_views(out):
        red, green, _, _ = pixels[pixels[..., 3] == 255].mean(0)
        assert 0.6 < (pixels[..., 3] > 127).mean() < 0.8 and red > 80 and green < red / 2


@pytest.mark.parametrize(
    ("others", "scene", "told"),
    [
        (ROOM, {"lamp": LAMP}, "around the rest: Room"),
        (WALLS, {"lamp": LAMP, "sky": 0.05}, "around the rest: Wall"),
        (ROOM, {}, "light reaches the subject: Room"),
        (ROOM, {"sky": 1}, "light reaches the subject: Room"),
        (
            {"Dome": shape("uv_sphere", scale=50)},
            {"lamp": [(1, 0, 9), 9000], "camera": (0, -5, 0)},
            "around the rest: Dome",
        ),
        ({"Speck": shape("cube", (90, 0, 0), 0.01)}, {"sky": 1}, "far from the rest: Speck"),
        ({"Slab": shape("cube", (0, 0, -2.5), (20, 20, 2))}, {"sky": 1}, "as the ground: Slab"),
        ({}, {"lamp": [(0, 0, 5), 0]}, "studio lighting"),
    ],
    ids=["room", "walls", "unlit room", "room lit from outside", "dome", "stray", "slab", "lamp that is off"],
)
def test_what_hides_or_dwarfs_the_subject_is_set_aside(capture, read_views, tmp_path, others, scene, told):
    assert told in capture(BALL | others, **scene)
    assert_the_red_ball_fills_the_views(read_views, tmp_path / "out")


@pytest.mark.parametrize(
    ("objects", "scene", "settings", "cause"),
    [
        (ROOM, {"lamp": LAMP}, {}, "shut inside.*cameras"),
        (ROOM, {"lamp": LAMP, "sky": 0.05}, {}, "shut inside"),
        (BALL | {"Box": shape("cube", (1, 0, 0), 0.6)}, {}, {"subject": ["Ball"], "show_surroundings": True}, "hide"),
        (BALL | {"Twin": shape("uv_sphere", (90, 0, 0), 0.5)}, {}, {}, "far apart: Ball, Twin"),
        ({"Ghost": shape("cube", Alpha=0)}, {}, {}, "does not show"),
        (BALL, {"camera": (0, 0, -5)}, {"layout": "cameras"}, "Point the cameras"),
    ],
    ids=["empty room", "empty room in a dim world", "shown box", "twins", "invisible", "looking away"],
)
def test_a_useless_capture_with_no_clear_remedy_is_refused(capture, tmp_path, objects, scene, settings, cause):
    with pytest.raises(UserError, match=cause):
        capture(objects, settings, **scene)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("objects", "settings"),
    [
        (BALL | {"Case": shape("cube", scale=2, Roughness=0, **{"Transmission Weight": 1})}, {}),
        ({"Body": shape("uv_sphere", scale=2), "Engine": shape("cube", (0.5, 0, 0), 0.5)}, {}),
        ({"Head": shape("cube"), "Eye": shape("uv_sphere", (0.3, 0.95, 0), 0.15)}, {}),
        ({"Head": shape("uv_sphere"), "Nose": shape("uv_sphere", (0.55, 0.55, 0.55), 0.12, RED)}, {}),
        ({"Needle": shape("cube", scale=(3, 0.01, 0.01))}, {}),
        (BALL | ROOM, {"subject": ["Ball", "Room"]}),
    ],
    ids=["glass case", "hidden part", "knob", "nose", "thin", "named"],
)
def test_a_sound_subject_is_captured_whole(capture, tmp_path, objects, settings):
    assert capture(objects, settings, sky=1) == ""
    assert read_synthetic(tmp_path / "out").dataset_to_scene[:3, 3] == pytest.approx([0, 0, 0], abs=0.1)


def test_an_imported_room_is_seen_to_be_closed_despite_render_noise(blender, tmp_path):
    blender.arranged(tmp_path / "scene.blend", BALL | ROOM | {"Sofa": shape("cube", (-2, 1, -1.5), 0.5)})
    blender.export_gltf(tmp_path / "room.glb")
    assert "around the rest: Room" in " ".join(blender.capture(tmp_path / "room.glb", tmp_path / "out", **TINY))


def test_a_dark_subject_keeps_its_own_lighting(capture, read_views, tmp_path):
    assert capture({"Coal": shape("uv_sphere", colour=[0.01] * 3)}, lamp=[(0, 0, 5), 60]) == ""
    assert 4 < max(pixels[..., :3].max() for _, pixels in read_views(tmp_path / "out")) < 80


def test_a_displaced_surface_is_not_cut_off(blender, read_views, tmp_path):
    blender.displaced(tmp_path / "scene.blend")
    blender.capture(tmp_path / "scene.blend", tmp_path / "out", subject=["Ball"], **TINY)
    for _, pixels in read_views(tmp_path / "out"):
        assert 0.5 < (pixels[..., 3] > 127).mean() < 0.75


def test_the_startup_scene_is_captured_as_it_is(blender, tmp_path):
    blender.startup_scene(tmp_path / "scene.blend")
    assert blender.capture(tmp_path / "scene.blend", tmp_path / "out", **TINY) == []
