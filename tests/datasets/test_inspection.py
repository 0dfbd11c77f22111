import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import nerfsmith
from nerfsmith.datasets.errors import UserError

OPENCV_TO_OPENGL = np.diag([1, -1, -1, 1])


def problems_after(photo_set, folder, change, numbers=range(10)):
    frames = photo_set().frames()
    for number in numbers:
        frames[number]["transform_matrix"] = change(photo_set().camera_to_world(number)).tolist()
    return nerfsmith.inspect(photo_set().write_json(folder, frames=frames), train_on_all=True, quiet=True)["problems"]


def with_position(pose, position):
    return np.column_stack([pose[:, :3], [*position, 1]])


def test_the_command_prints_one_object_draws_the_cameras_and_loads_no_torch(photo_set, tmp_path):
    folder = photo_set(photo_set.MIXED).write(tmp_path / "set", "colmap")
    (folder / "images/09.png").unlink()
    command = [sys.executable, "-m", "nerfsmith", "inspect", folder, "--json", "--picture", tmp_path / "cameras.png"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    report = json.loads(done.stdout)
    assert (report["format"], report["splits"], report["points"]) == ("colmap", {"train": 7, "test": 2}, 5)
    assert (report["sizes"], report["missing"]) == ({"32x24": 5, "24x32": 4}, [str(folder / "images/09.png")])
    assert " numpy\n" in done.stderr and " torch\n" not in done.stderr
    with Image.open(tmp_path / "cameras.png") as picture:
        red, _, blue = np.asarray(picture, int).T
    assert (
        (blue - red > 60).sum() > (red - blue > 60).sum() > 300
    )  # Training cameras are blue, and test cameras orange.
    with pytest.raises(UserError, match="--overwrite"):
        nerfsmith.inspect(folder, picture=tmp_path / "cameras.png")
    with pytest.raises(UserError, match="one of the dataset's images"):
        nerfsmith.inspect(folder, picture=folder / "images/01.png", overwrite=True)


def test_valid_datasets_have_no_problems(photo_set, balls, tmp_path):
    balls.write_llff(tmp_path / "forward")
    assert nerfsmith.inspect(tmp_path / "forward", quiet=True)["problems"] == []
    assert (
        nerfsmith.inspect(photo_set(photo_set.MIXED).write(tmp_path / "round", "colmap"), quiet=True)["problems"] == []
    )


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (lambda pose: pose @ OPENCV_TO_OPENGL, "face away from the place that they surround"),
        (np.linalg.inv, "world-to-camera: invert"),
        (lambda pose: np.linalg.inv(pose @ OPENCV_TO_OPENGL), "world-to-camera with OpenCV's axes"),
        (lambda pose: with_position(pose, [0, 0, 0]), "at one place"),
    ],
)
def test_a_wrong_convention_is_named(photo_set, tmp_path, change, finding):
    [problem] = problems_after(photo_set, tmp_path, change)
    assert finding in problem


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (lambda pose: pose @ OPENCV_TO_OPENGL, "face away from the subject (1): 04.png."),
        (lambda pose: with_position(np.eye(4), [0, 0, -30]), "no overlap with any other (1): 04.png."),
        (lambda pose: with_position(pose, pose[:3, 3] * 100), "far from all the others (1): 04.png."),
    ],
)
def test_a_single_wrong_camera_is_named(photo_set, tmp_path, change, finding):
    assert finding in " ".join(problems_after(photo_set, tmp_path, change, [4]))


def test_blank_images_repeated_poses_and_folding_distortion_are_named(photo_set, tmp_path):
    frames = photo_set().frames()
    frames[0]["transform_matrix"], frames[3]["k1"] = frames[1]["transform_matrix"], -0.9
    photo_set().write_json(tmp_path, frames=frames)
    Image.new("RGBA", (32, 24)).save(tmp_path / "images/05.png")
    Image.new("RGB", (32, 24)).save(tmp_path / "images/06.png")
    found = " ".join(nerfsmith.inspect(tmp_path, quiet=True)["problems"])
    for finding in ("training camera (1): 00", "corners (1): 03", "transparent (1): 05", "flat colour (1): 06"):
        assert finding in found
