"""Points from a dataset's depth images."""

import numpy as np
import pytest
from PIL import Image

from nerfsmith.backend.data.surface_points import known_surface_points
from nerfsmith.backend.runtime.console import run_in_terminal
from nerfsmith.datasets.cameras import Camera
from nerfsmith.datasets.dataset import Dataset, View

from .capture_sets import look_at, photograph

POSE = look_at([1, -3, 2])


def points_from(balls, depth_file):
    image = depth_file.with_name("image.png")
    Image.fromarray(photograph(balls, POSE, 60)).save(image)
    views = [View(Camera.from_angle(POSE, 60, 60, balls.ANGLE), image, None, depth_file)]
    return run_in_terminal(known_surface_points(Dataset({"train": views}, np.eye(4)), views), quiet=False)


@pytest.mark.parametrize(("name", "side"), [("depth.png", 60), ("depth.npy", 20), ("depth.tiff", 60)])
def test_each_known_depth_gives_a_coloured_point_on_the_surface(balls, tmp_path, name, side):
    depth = balls.trace(POSE, side, side)[1].astype(np.float32)
    if name == "depth.npy":
        np.save(tmp_path / name, np.where(depth > 0, depth, np.nan))
    else:
        Image.fromarray((depth * 1000).round().astype(np.uint16) if name == "depth.png" else depth).save(
            tmp_path / name
        )
    points = points_from(balls, tmp_path / name)
    assert len(points.positions) == np.count_nonzero(depth) > 30
    assert np.abs(balls.distance(points.positions)).max() < 0.002
    assert np.median(np.abs(points.colours / 255 - balls.colour(points.positions))) < 0.02


@pytest.mark.parametrize("name", ["missing.png", "text.png", "text.npy", "bytes.png", "archive.npy", "cut.npy"])
def test_an_unusable_depth_image_is_named_and_passed_over(balls, tmp_path, capsys, name):
    for each in ("text.png", "text.npy"):
        (tmp_path / each).write_text("not an image")
    Image.new("L", (60, 60), 9).save(tmp_path / "bytes.png")
    with (tmp_path / "archive.npy").open("wb") as file:
        np.savez(file, depth=np.ones((60, 60)))
    np.save(tmp_path / "whole.npy", np.ones((60, 60)))
    (tmp_path / "cut.npy").write_bytes((tmp_path / "whole.npy").read_bytes()[:500])
    assert points_from(balls, tmp_path / name) is None
    assert f"cannot be read: {name}" in capsys.readouterr().err
