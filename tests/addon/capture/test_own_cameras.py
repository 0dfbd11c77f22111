"""Capturing from the scene's own cameras."""

import json

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st
from PIL import Image

from nerfsmith.datasets.errors import UserError
from nerfsmith.datasets.formats.nerf_synthetic import read_synthetic

TINY = {"resolution": "24", "samples": 2}
CAMERA_DATA = st.fixed_dictionaries(
    {
        "type": st.sampled_from(["PERSP", "PERSP", "ORTHO"]),
        "lens": st.floats(14, 200),
        "ortho_scale": st.floats(1, 20),
        "sensor_fit": st.sampled_from(["AUTO", "HORIZONTAL", "VERTICAL"]),
        "sensor_width": st.floats(12, 60),
        "sensor_height": st.floats(12, 60),
        "shift_x": st.floats(-0.4, 0.4),
        "shift_y": st.floats(-0.4, 0.4),
    }
)
RENDERS = st.fixed_dictionaries(
    {
        "resolution_x": st.integers(90, 170),
        "resolution_y": st.integers(90, 170),
        "resolution_percentage": st.integers(55, 110),
        "pixel_aspect_x": st.floats(1, 1.8),
        "pixel_aspect_y": st.floats(1, 1.8),
    }
)
POSES = st.fixed_dictionaries(
    {
        "location": st.tuples(*[st.floats(-30, 30)] * 3),
        "rotation_euler": st.tuples(*[st.floats(-3, 3)] * 3),
        "scale": st.tuples(*[st.floats(0.3, 3)] * 3),
    }
)
SPOTS = st.tuples(
    *(st.tuples(st.floats(x, x + 0.05), st.floats(0.15, 0.85), st.floats(3, 9)) for x in (0.14, 0.47, 0.8))
)
PORTRAIT = {
    "data": {"type": "PERSP"},
    "render": {"resolution_x": 60, "resolution_y": 100},
    "pose": {"location": (0, 0, 0), "rotation_euler": (1, 0, 0)},
    "spots": ((0.15, 0.2, 4), (0.5, 0.8, 5), (0.85, 0.4, 6)),
}


@settings(max_examples=25, deadline=None, derandomize=True, database=None)
@given(data=CAMERA_DATA, render=RENDERS, pose=POSES, spots=SPOTS)
@example(**PORTRAIT)
def test_markers_are_rendered_where_the_transforms_project_them(blender, tmp_path_factory, data, render, pose, spots):
    folder = tmp_path_factory.mktemp("markers")
    centres = blender.markers(folder / "scene.blend", data, render, pose, spots)
    blender.capture(folder / "scene.blend", folder / "out", layout="cameras", samples=16, passes=["depth"])

    keys = json.loads((folder / "out" / "transforms_train.json").read_text())
    to_camera = np.linalg.inv(np.array(keys["dataset_to_scene"]) @ keys["frames"][0]["transform_matrix"])
    x, y, z, _ = to_camera @ np.c_[centres, np.ones(3)].T
    divisor = 1 if data["type"] == "ORTHO" else -z
    projected = np.c_[keys["cx"] + keys["fl_x"] * x / divisor, keys["cy"] - keys["fl_y"] * y / divisor]

    pixels, depth = (np.asarray(Image.open(folder / "out" / place / "r_0.png")) for place in ("train", "depth/train"))
    rows, columns = np.indices(pixels.shape[:2]) + 0.5
    for marker, (column, row) in enumerate(projected):
        coverage = pixels[..., 3] * (pixels[..., marker] > 127)
        assert np.hypot(np.average(columns, weights=coverage) - column, np.average(rows, weights=coverage) - row) < 0.25
        assert depth[int(row), int(column)] / 1000 == pytest.approx(-z[marker], abs=1e-3)


@settings(max_examples=12, deadline=None, derandomize=True, database=None)
@given(data=CAMERA_DATA, render=RENDERS, pose=POSES, spots=SPOTS)
def test_a_capture_frames_what_the_camera_itself_renders(
    blender, tmp_path_factory, read_views, data, render, pose, spots
):
    folder = tmp_path_factory.mktemp("framing")
    centres = blender.markers(folder / "scene.blend", data, render, pose, spots)
    blender.render_open_scene(folder / "plain.png")
    blender.capture(folder / "scene.blend", folder / "out", layout="cameras", samples=1)
    ((camera, captured),), plain = read_views(folder / "out"), np.asarray(Image.open(folder / "plain.png"))
    assert captured.shape == plain.shape
    rows, columns = np.indices(plain.shape[:2]) + 0.5
    for marker, expected in enumerate(camera.project(np.array(centres))):
        coverage = plain[..., 3] * (plain[..., marker] > 127)
        assert [np.average(columns, weights=coverage), np.average(rows, weights=coverage)] == pytest.approx(
            expected, abs=0.25
        )


@pytest.fixture(scope="module")
def camera_scene(blender, tmp_path_factory):
    path = tmp_path_factory.mktemp("filmed") / "scene.blend"
    blender.many_cameras(path)
    return path


def sizes(folder):
    return [len(views) for views in read_synthetic(folder).splits.values()]


@pytest.mark.parametrize(("choice", "expected"), [({"views": "5,1,2"}, [5, 1, 2]), ({"frame_step": 3}, [7, 1])])
def test_a_path_follows_its_constraints_while_the_scene_stands_still(
    blender, camera_scene, read_views, tmp_path, choice, expected
):
    before = camera_scene.read_bytes()
    blender.capture(camera_scene, tmp_path, layout="path", **TINY, **choice)
    assert sizes(tmp_path) == expected  # the track ends where it began
    positions = np.array([camera.position for camera, _ in read_views(tmp_path)])
    assert np.linalg.norm(positions, axis=1) == pytest.approx(10, abs=0.05)
    assert np.sort(np.linalg.norm(positions[:, None] - positions, axis=-1))[:, 1].min() > 5
    for _, pixels in read_views(tmp_path):
        assert pixels[12, 12].tolist() == [255, 0, 0, 255]
    assert camera_scene.read_bytes() == before


def test_chosen_cameras_keep_their_intrinsics_and_a_shared_pose_is_never_held_out(
    blender, camera_scene, read_views, tmp_path
):
    names = [*(f"Still {number}" for number in range(9)), "Twin"]
    (notice,) = blender.capture(camera_scene, tmp_path, layout="cameras", cameras=names, views="2,3,5", **TINY)
    assert "camera_angle_x" in notice and sizes(tmp_path) == [2, 3, 5]
    cameras = [camera for camera, _ in read_views(tmp_path)]
    assert [camera.focal_x for camera in cameras[:2]] == pytest.approx([24 * 50 / 36, 24 * 30 / 36])
    assert sorted(camera.position[1] for camera in cameras[1:]) == pytest.approx(range(-4, 5), abs=1e-4)
    assert all(np.allclose(np.cross(camera.position, camera.forward), 0, atol=1e-4) for camera in cameras)


@pytest.mark.parametrize(
    ("choice", "cause"),
    [
        ({"cameras": ["Wide"]}, "'Wide' is panoramic"),
        ({"cameras": ["Mirrored"]}, "'Mirrored' is mirrored"),
        ({"cameras": ["Flat"], "formats": ["colmap"]}, "'Flat' is orthographic"),
        ({"cameras": ["Cube"]}, "no camera named 'Cube'"),
        ({"cameras": ["Twin"], "layout": "path", "views": "4,0,0"}, "'Twin' does not move"),
    ],
)
def test_a_camera_that_cannot_be_used_is_refused_by_name(blender, camera_scene, tmp_path, choice, cause):
    with pytest.raises(UserError, match=cause):
        blender.capture(camera_scene, tmp_path, **{"layout": "cameras"} | choice)
