"""Scenes with no alpha: the space is inferred, and the field is right between the training views."""

import json
from dataclasses import replace

import numpy as np
import pytest
from PIL import Image

import nerfsmith
from nerfsmith.backend.config.train import TrainSettings
from nerfsmith.backend.core.scene_space import Contraction, Ndc
from nerfsmith.backend.data.unbounded_init import find_ground
from nerfsmith.backend.fields.presets import useful_downscales
from nerfsmith.backend.runs.run import Run
from nerfsmith.backend.runtime.devices import Hardware
from nerfsmith.datasets.cameras import Camera, look_at
from nerfsmith.datasets.dataset import View

SIZE = 64


def photograph(balls, pose, behind):
    """The balls before a flat colour, or else in a patterned room of radius 9. Returns the image and the depth."""
    rgba, _ = balls.trace(pose, 2 * SIZE, 2 * SIZE)
    if behind == "room":
        rays, eye = balls.directions(pose, 2 * SIZE, 2 * SIZE), pose[:3, 3]
        a, b = (rays**2).sum(-1), rays @ eye
        behind = balls.colour((eye + rays * ((np.sqrt(b * b - a * (eye @ eye - 81)) - b) / a)[..., None]) / 6)
    colours = Image.fromarray((np.where(rgba[..., 3:], rgba[..., :3], behind) * 255).round().astype(np.uint8))
    return colours.reduce(2), balls.trace(pose, SIZE, SIZE)[1]


def write(balls, folder, eyes, behind, intruder=False):
    """In a world that is turned, scaled by 30 and shifted. Returns the true depth of the first held-out view."""
    world, frames = look_at(np.array([200.0, -90, 40]), np.array([1.0, 2, 3])), []
    poses = [look_at(eye, np.zeros(3)) for eye in eyes]
    for number, pose in enumerate(poses):
        image, moved = photograph(balls, pose, behind)[0], pose.copy()
        moved[:3, 3] *= 30
        frames.append({"file_path": f"{number:02}.png", "transform_matrix": (world @ moved).tolist()})
        if intruder:
            mask, box = Image.new("L", image.size, 255), (22, 22, 42, 42) if number % 3 == 1 else (0, 0, 0, 0)
            image.paste((255, 0, 255), box), mask.paste(0, box)
            mask.save(folder / f"mask{number}.png")
            frames[-1]["mask_path"] = f"mask{number}.png"
        image.save(folder / frames[-1]["file_path"])
    (folder / "transforms.json").write_text(json.dumps({"camera_angle_x": balls.ANGLE, "frames": frames}))
    return 30 * photograph(balls, poses[0], behind)[1]


def around(count=48):
    eyes = np.random.default_rng(0).normal(size=(count, 3)) * [1, 1, 0.4]
    return 4 * eyes / np.linalg.norm(eyes, axis=1, keepdims=True)


def in_front():
    return np.insert(np.random.default_rng(0).uniform(-0.9, 0.9, (24, 2)), 1, -4, axis=1)


@pytest.mark.parametrize(
    ("eyes", "behind", "intruder", "kind", "floor"),
    [
        (around, (0.0, 0.0, 0.0), False, "bounded", 33),
        (around, (0.2, 0.4, 1.0), True, "bounded", 33),
        (around, "room", False, "unbounded", 26),
        (in_front, "room", False, "forward-facing", 26),
    ],
    ids=["on black", "masked", "a walk around", "forward-facing"],
)
def test_the_space_is_inferred_and_held_out_views_are_right(balls, tmp_path, eyes, behind, intruder, kind, floor):
    truth, run = write(balls, tmp_path, eyes(), behind, intruder), tmp_path / "run"
    nerfsmith.train(tmp_path, run, steps=400, device="cpu", quiet=True)
    space = Run.open(run).config.space
    assert type(space.warp) is {"bounded": type(None), "forward-facing": Ndc, "unbounded": Contraction}[kind]
    if kind == "bounded":
        np.testing.assert_allclose(space.background, behind, atol=0.003)
    assert nerfsmith.evaluate(run, quiet=True)["psnr"] > floor
    nerfsmith.render(run, tmp_path / "out", split="test", passes=("depth",), quiet=True)
    clearest = np.asarray(Image.open(tmp_path / "out" / "rgb" / "0000.png"))[..., 3].min()
    assert clearest == (0 if kind == "bounded" else 255)
    error = np.asarray(Image.open(tmp_path / "out" / "depth" / "0000.tiff")) - truth
    assert np.median(np.abs(error[truth > 0])) < 30 * 0.3  # half the larger ball's radius


def test_photos_are_not_trained_on_for_longer_than_does_good(balls, tmp_path):
    write(balls, tmp_path, in_front(), "room")
    grid = nerfsmith.GridConfig(min_useful_rays=1)
    result = nerfsmith.train(tmp_path, tmp_path / "run", seconds=3600, grid=grid, device="cpu", quiet=True)
    assert result["finished"] and 0 < result["steps"] * 2048 - 6 * 21 * SIZE**2 + 1 <= 2048
    assert nerfsmith.evaluate(tmp_path / "run", quiet=True)["psnr"] > 26


def test_options_override_the_space(balls, tmp_path):
    write(balls, tmp_path, around(10), (0.0, 0.0, 0.0))
    place = {"centre": (200.0, -90.0, 40.0), "radius": 50.0}
    nerfsmith.train(tmp_path, tmp_path / "run", steps=60, space="unbounded", **place, device="cpu", quiet=True)
    space = Run.open(tmp_path / "run").config.space
    assert (space.warp, space.centre, space.scale) == (Contraction(), place["centre"], 1 / 50)
    with pytest.raises(nerfsmith.UserError, match="not forward-facing"):
        nerfsmith.train(tmp_path, tmp_path / "other", space="forward-facing", device="cpu", quiet=True)
    with pytest.raises(nerfsmith.UserError, match="both --centre"):
        nerfsmith.train(tmp_path, tmp_path / "other", radius=1.0)


def test_a_walk_forward_is_not_taken_for_a_forward_facing_scene(balls, tmp_path):
    write(balls, tmp_path, np.linspace([0.1, -8, 0.2], [0, -2, 0], 10), "room")
    nerfsmith.train(tmp_path, tmp_path / "run", steps=40, device="cpu", quiet=True)
    assert Run.open(tmp_path / "run").config.space.warp == Contraction()


@pytest.mark.parametrize("floor_points", [0, 60])
def test_the_ground_is_found_under_a_subject_if_it_has_points(floor_points):
    random = np.random.default_rng(0)
    ball = random.normal(size=(1000, 3))
    ball *= 0.8 / np.linalg.norm(ball, axis=1, keepdims=True)
    x, y = random.uniform(-3, 3, (2, floor_points))
    cameras = [Camera.from_angle(look_at(np.abs(eye) * [1, -1, 1], np.zeros(3)), 8, 8, 1.0) for eye in around()]
    ground = find_ground(cameras, np.vstack([ball, np.column_stack([x, y, 0.05 * x - 0.85])]), np.eye(3)[2])
    if floor_points:
        np.testing.assert_allclose(ground, [-0.05, 0, 1, 0.85], atol=0.02)
    else:
        assert ground is None


def test_only_the_grid_trains_on_large_photos_at_a_smaller_size(tmp_path):
    views, fast = [View(Camera.from_angle(np.eye(4), 4000, 3000, 1.0), tmp_path)], TrainSettings()
    choices = [
        (fast, "cpu"),
        (fast, "cuda"),
        (replace(fast, downscale=3), "cpu"),
        (replace(fast, preset="nerf"), "cpu"),
    ]
    downscales = [useful_downscales(settings, views, Hardware(arch, "")) for settings, arch in choices]
    assert downscales == [[2], [1], [3], [1]]
