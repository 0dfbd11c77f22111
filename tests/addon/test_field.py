"""Live training, the field's object, the viewport's frames and the render engine, in real bpy."""

import json
import os
import re
import sys
import time
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nerfsmith
from nerfsmith.backend.runs.run import Run
from nerfsmith.datasets.cameras import look_at

WIDTH, HEIGHT = 64, 48
POSE = look_at(np.array([1.0, -3.5, 1.6]), np.zeros(3))  # in the dataset's coordinates
SCALE, SHIFT = 2, np.array([10, 0, 0])  # from the dataset's coordinates to the scene's
SCENE_POSE = np.column_stack([POSE[:, :3], [*(SCALE * POSE[:3, 3] + SHIFT), 1]])


@pytest.fixture(scope="module")
def out(tmp_path_factory):
    return tmp_path_factory.mktemp("renders")


@pytest.fixture(scope="module")
def seen(in_blender, archive, balls_dataset, out, tmp_path_factory):
    """What the script observed as it trained, viewed and rendered a field."""
    arguments = sys.prefix, balls_dataset, tmp_path_factory.mktemp("project"), out, SCENE_POSE.tolist()
    return in_blender("field_user.py", "field_lifecycle", archive, *arguments)


@pytest.fixture(scope="module")
def rendered(seen, balls, out):
    """The reference image, which `nerfsmith render` makes from the same camera."""
    frames = [{"file_path": "a", "transform_matrix": POSE.tolist()}]
    cameras = out / "cameras.json"
    cameras.write_text(json.dumps({"camera_angle_x": balls.ANGLE, "w": WIDTH, "h": HEIGHT, "frames": frames}))
    nerfsmith.render(seen["run"], out / "command", cameras=cameras, device="cpu", quiet=True)
    return read_premultiplied(out / "command" / "rgb" / "0000.png")


def read_premultiplied(path):
    return premultiplied(np.asarray(Image.open(path)))


def premultiplied(rgba):
    return np.dstack([rgba[..., :3] * (rgba[..., 3:] / 255), rgba[..., 3]]).round()


def read_passes(out, name):
    channels = np.load(out / f"{name}.npz")
    return channels["Depth.Z"], np.dstack([channels[f"Normal.{axis}"] for axis in "XYZ"]), channels["Combined.A"]


def test_a_datasets_cameras_are_shown_where_they_stand_in_the_scene(seen, balls, balls_dataset):
    assert seen["cameras_notices"][0].startswith("Cameras: 30 training, 2 validation, 3 test.")
    frames = json.loads((balls_dataset / "transforms_test.json").read_text())["frames"]
    for frame, points in zip(frames, np.reshape(seen["cameras"], (3, 6, 3)), strict=True):
        pose = np.array(frame["transform_matrix"])
        assert points[0] == pytest.approx(SCALE * pose[:3, 3] + SHIFT, abs=1e-4)
        top_left, half = (points[1] - points[0]) @ pose[:3, :3], np.tan(balls.ANGLE / 2)
        assert top_left / -top_left[2] == pytest.approx([-half, half, -1], abs=1e-3)


def test_the_field_shows_in_place_of_its_source_while_it_trains(seen, balls):
    depth, truth = np.array(seen["live_depth"]), SCALE * balls.trace(POSE, WIDTH, HEIGHT)[1]
    assert seen["source_hidden"]
    assert np.median(np.abs(depth - truth)[truth > 0]) < 0.3
    assert seen["preview"] == [48, 48, 4]
    assert seen["losses"][-1][1] > seen["losses"][0][1]


def test_training_allows_a_mesh_export_but_not_a_second_training(seen):
    assert "faces" in seen["mesh_notices"][-1]
    assert "Another task is running" in seen["second_training"]


def test_paused_training_leaves_the_field_as_it_is(seen, out):
    assert read_premultiplied(out / "paused.png").any()
    assert (read_premultiplied(out / "paused.png") == read_premultiplied(out / "still paused.png")).all()


def test_training_outlives_deleting_its_field_and_undo(seen):
    assert seen["render_after_deleting"] is None
    assert seen["fields_after_undo"] == 0
    assert seen["stopped"][0].startswith("Stopped and saved run-001-fast")
    assert "Held-out PSNR" in seen["stopped"][0]
    assert seen["run_after_undo"] == seen["run"]


def test_training_further_adds_its_steps_to_the_same_run(seen):
    notices = seen["stopped"][0], seen["further"][-1]
    before, after = (int(re.search(r"run-001-fast: ([\d,]+) steps", each)[1].replace(",", "")) for each in notices)
    assert after == before + 150
    assert seen["fields_at_end"] == 1


@pytest.mark.parametrize("name", ["plain", "transformed", "applied"])
def test_f12_equals_the_render_command(seen, out, rendered, name):
    assert 0.1 < (rendered[..., 3] > 128).mean() < 0.5
    assert np.abs(read_premultiplied(out / f"{name}.png") - rendered).max() <= 1


def test_the_viewport_ends_with_the_same_picture(seen, out, rendered):
    assert np.abs(premultiplied(np.load(out / "viewport.npy")) - rendered).max() <= 1


def test_a_render_region_is_that_part_of_the_picture(seen, out, rendered):
    part = np.zeros_like(rendered)
    part[20:, 19:44] = rendered[20:, 19:44]
    assert np.abs(read_premultiplied(out / "region.png") - part).max() <= 1


@pytest.mark.parametrize("name", ["plain", "transformed"])
def test_depth_and_normal_passes_are_in_the_worlds_units_and_axes(seen, out, balls, name):
    linear = np.array(seen["rotation_and_scale"]) if name == "transformed" else np.eye(3)
    scale = np.cbrt(np.linalg.det(linear))
    depth, normals, alpha = read_passes(out, name)
    truth = balls.trace(POSE, WIDTH, HEIGHT)[1]
    points = (POSE[:3, 3] + truth[..., None] * balls.directions(POSE, WIDTH, HEIGHT))[truth > 0]
    ball = np.abs(np.linalg.norm(points[:, None] - balls.CENTRES, axis=2) - balls.RADII).argmin(1)
    outward = (points - balls.CENTRES[ball]) / balls.RADII[ball, None] @ linear.T / scale
    assert np.median(np.abs(depth[truth > 0] / (SCALE * scale) - truth[truth > 0])) < 0.08
    assert np.median((normals[truth > 0] * outward).sum(1)) > 0.9
    assert depth[0, 0] == 1e10 and alpha[0, 0] == 0


def test_a_crop_removes_what_is_above_its_box(seen, out, balls):
    heights = []
    for name in ("plain", "cropped"):
        depth, _, alpha = read_passes(out, name)
        heights.append((SCENE_POSE[2, 3] + depth * balls.directions(POSE, WIDTH, HEIGHT)[..., 2])[alpha > 0.5].max())
    assert heights[0] - 0.5 > seen["crop_top"] > heights[1] > seen["crop_top"] - 0.3


def test_the_viewport_can_go_to_a_training_camera_of_a_transformed_field(seen, balls_dataset):
    pose = np.array(json.loads((balls_dataset / "transforms_train.json").read_text())["frames"][0]["transform_matrix"])
    assert seen["eye"] == pytest.approx(SCALE * pose[:3, 3] + SHIFT, abs=1e-3)


def test_an_animation_follows_the_fields_keyframes(seen):
    assert seen["animation"][0] > 0.1
    assert seen["animation"][1] == 0


def test_a_copied_project_uses_its_own_run(seen):
    output = Path(seen["moved"], "output")
    assert list(map(Path, seen["moved_paths"])) == [output / "run-001-fast", output, output / "run-001-fast"]
    assert seen["moved_coverage"] > 0.1


def test_opening_another_file_saves_the_training_and_ends_the_backend(seen):
    code, run, busy = seen["interrupted"]
    assert (code, busy) == (0, False)
    assert Run.open(Path(run)).read_position().step > 0


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_the_backend_saves_and_exits_when_blender_dies(seen):
    pid, run, step = seen["orphan"]
    for _ in range(1200):
        if not os.path.lexists(f"/proc/{pid}/fd/1"):
            break
        time.sleep(0.1)
    else:
        pytest.fail("the backend is still running")
    assert Run.open(Path(run)).read_position().step >= step


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_fifty_rounds_grow_neither_memory_nor_data_blocks(in_blender, archive, balls_dataset, tmp_path):
    arguments = sys.prefix, balls_dataset, tmp_path, SCENE_POSE.tolist(), 50
    blocks, blender, backend = np.transpose(in_blender("field_user.py", "memory_over_rounds", archive, *arguments))
    print(f"kB after rounds 10 and 50: Blender {blender[[9, 49]]}, backend {backend[[9, 49]]}")
    assert len(set(blocks)) == 1
    assert blender[-1] - blender[9] < 4000
    assert backend[-10:].min() < 1.1 * backend[5:15].max()
