"""Training on imperfect captures: bad views are named and do no harm, and a field that cannot be right says so."""

import json

import numpy as np
import pytest

import nerfsmith

from ..data.capture_sets import dome, look_at, photograph, write_dataset


def train_and_score(dataset, **settings):
    run = dataset.with_name(dataset.name + "_run")
    result = nerfsmith.train(dataset, run, quiet=True, device="cpu", **{"steps": 300, **settings})
    return result, nerfsmith.evaluate(run, quiet=True)["psnr"]


def views(balls, count=100, background="transparent"):
    poses = [look_at(position) for position in dome(count)]
    return poses, [photograph(balls, pose, background=background) for pose in poses]


@pytest.fixture(scope="module")
def clean_psnr(balls, tmp_path_factory):
    result, psnr = train_and_score(write_dataset(tmp_path_factory.mktemp("clean") / "data", balls, *views(balls)))
    assert result["left_out"] == [] and result["warnings"] == [] and psnr > 30
    return psnr


def spoil(kind, poses, images, view):
    if kind == "matte":
        images[view][:19, :, 3] = 0
    elif kind == "blank":
        images[view][:] = 0
    elif kind == "other pose":
        poses[view] = poses[view - 1] @ np.diag([-1, -1, 1, 1])
    elif kind == "far":
        poses[view][:3, 3] *= 300
    elif kind == "facing away":
        poses[view] = poses[view] @ np.diag([1, -1, -1, 1])
    elif kind == "no matte":
        images[view][..., 3] = 255


@pytest.mark.parametrize(
    "kinds", [("matte",) * 3, ("blank", "other pose", "no matte"), ("far", "facing away", "matte")]
)
def test_three_bad_views_of_a_hundred_cost_under_a_decibel_and_are_named(balls, tmp_path, clean_psnr, kinds):
    poses, images = views(balls)
    for kind, view in zip(kinds, (7, 40, 81), strict=True):
        spoil(kind, poses, images, view)
    result, psnr = train_and_score(write_dataset(tmp_path / "data", balls, poses, images))
    assert result["left_out"] == ["r_7.png", "r_40.png", "r_81.png"]
    assert psnr > clean_psnr - 1


def test_eight_mattes_that_cut_the_same_part_do_not_cut_the_subject(balls, tmp_path, clean_psnr):
    poses, images = views(balls)
    for view in range(0, 96, 12):
        spoil("matte", poses, images, view)
    assert train_and_score(write_dataset(tmp_path / "data", balls, poses, images))[1] > clean_psnr - 1


def test_a_bad_view_that_is_kept_is_named_after_training(balls, tmp_path):
    poses, images = views(balls)
    spoil("matte", poses, images, 12)
    result, _ = train_and_score(write_dataset(tmp_path / "data", balls, poses, images), keep_bad_views=True)
    (warning,) = result["warnings"]
    assert result["left_out"] == [] and "far worse than the rest" in warning and ": r_12.png." in warning


def test_close_ups_of_one_part_do_not_cut_away_the_rest(balls, tmp_path):
    poses, images = views(balls, 30)
    _, wide_psnr = train_and_score(write_dataset(tmp_path / "wide", balls, poses, images), steps=400)
    small_ball = balls.CENTRES[1]
    close = [look_at(position, small_ball) for position in dome(80, 1.3, small_ball, seed=1) if position[0] < -0.3][:41]
    assert len(close) == 41
    mixed = write_dataset(
        tmp_path / "mixed", balls, poses + close, images + [photograph(balls, pose) for pose in close]
    )
    result, psnr = train_and_score(mixed, steps=400)
    assert result["left_out"] == [] and psnr > wide_psnr - 0.3 > 30


def test_a_field_that_leaves_opaque_pixels_empty_is_said_to_be_wrong(balls, tmp_path):
    dataset = write_dataset(tmp_path / "data", balls, *views(balls, 30))
    result, _ = train_and_score(dataset, centre=tuple(balls.CENTRES[1]), radius=0.4)
    assert "opaque pixels empty" in result["warnings"][0] and "outside its bounds" in result["warnings"][0]


def test_poses_with_the_wrong_axes_are_named_though_an_unbounded_field_can_fit_them(balls, tmp_path):
    poses, images = views(balls, 20, "room")
    dataset = write_dataset(
        tmp_path / "data", balls, [pose @ np.diag([1, -1, -1, 1]) for pose in poses], images, "room"
    )
    assert "OpenCV's axes" in train_and_score(dataset, steps=5)[0]["warnings"][0]


def test_views_with_no_mask_do_not_add_their_background_to_a_cut_out_subject(balls, tmp_path):
    poses, images = views(balls, 30, "room")
    dataset = write_dataset(
        tmp_path / "data", balls, poses, images, masks=[photograph(balls, p)[..., 3] for p in poses]
    )
    listing = json.loads((dataset / "transforms_train.json").read_text())
    for frame in listing["frames"][::3]:
        (dataset / frame.pop("mask_path")).unlink()
    (dataset / "transforms_train.json").write_text(json.dumps(listing))
    result, psnr = train_and_score(dataset)
    assert result["warnings"] == [] and psnr > 27


def test_a_run_too_short_to_fit_its_images_says_so(balls_dataset, tmp_path):
    result = nerfsmith.train(
        balls_dataset, tmp_path / "run", preset="nerf", steps=20, rays=128, device="cpu", quiet=True
    )
    (warning,) = result["warnings"]
    assert "blur" in warning or "too short" in warning
