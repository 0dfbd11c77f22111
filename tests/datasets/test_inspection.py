import json
import os
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import nerfsmith
from nerfsmith.datasets.errors import UserError

FLIP = np.diag([1, -1, -1, 1])


def problems(shoot, folder, change, numbers=range(10)):
    frames = shoot().frames()
    for number in numbers:
        frames[number]["transform_matrix"] = change(shoot().matrix(number)).tolist()
    return nerfsmith.inspect(shoot().write_json(folder, frames=frames), train_on_all=True, quiet=True)["problems"]


def moved(pose, position):
    return np.column_stack([pose[:, :3], [*position, 1]])


def test_the_command_prints_one_object_draws_the_cameras_and_loads_no_torch(shoot, tmp_path):
    folder = shoot(shoot.MIXED).write(tmp_path / "set", "colmap")
    (folder / "images/09.png").unlink()
    command = [sys.executable, "-m", "nerfsmith", "inspect", folder, "--json", "--picture", tmp_path / "cameras.png"]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPROFILEIMPORTTIME": "1"})
    report = json.loads(done.stdout)
    assert (report["format"], report["splits"], report["points"]) == ("colmap", {"train": 7, "test": 2}, 5)
    assert (report["sizes"], report["missing"]) == ({"32x24": 5, "24x32": 4}, [str(folder / "images/09.png")])
    assert " numpy\n" in done.stderr and " torch\n" not in done.stderr
    with Image.open(tmp_path / "cameras.png") as picture:
        red, _, blue = np.asarray(picture, int).T
    assert (blue - red > 60).sum() > (red - blue > 60).sum() > 300  # the blue of train and the orange of test
    with pytest.raises(UserError, match="--overwrite"):
        nerfsmith.inspect(folder, picture=tmp_path / "cameras.png")
    with pytest.raises(UserError, match="one of the dataset's images"):
        nerfsmith.inspect(folder, picture=folder / "images/01.png", overwrite=True)


def test_sound_datasets_have_no_problems(shoot, balls, tmp_path):
    balls.write_llff(tmp_path / "forward")
    assert nerfsmith.inspect(tmp_path / "forward", quiet=True)["problems"] == []
    assert nerfsmith.inspect(shoot(shoot.MIXED).write(tmp_path / "round", "colmap"), quiet=True)["problems"] == []


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (lambda pose: pose @ FLIP, "face away from the place that they surround"),
        (np.linalg.inv, "world-to-camera: invert"),
        (lambda pose: np.linalg.inv(pose @ FLIP), "world-to-camera with OpenCV's axes"),
        (lambda pose: moved(pose, [0, 0, 0]), "at one place"),
    ],
)
def test_a_wrong_convention_is_named(shoot, tmp_path, change, finding):
    [problem] = problems(shoot, tmp_path, change)
    assert finding in problem


@pytest.mark.parametrize(
    ("change", "finding"),
    [
        (lambda pose: pose @ FLIP, "face away from the subject (1): 04.png."),
        (lambda pose: moved(np.eye(4), [0, 0, -30]), "no overlap with any other (1): 04.png."),
        (lambda pose: moved(pose, pose[:3, 3] * 100), "far from all the others (1): 04.png."),
    ],
)
def test_a_single_wrong_camera_is_named(shoot, tmp_path, change, finding):
    assert finding in " ".join(problems(shoot, tmp_path, change, [4]))


def test_blank_images_repeated_poses_and_folding_lenses_are_named(shoot, tmp_path):
    frames = shoot().frames()
    frames[0]["transform_matrix"], frames[3]["k1"] = frames[1]["transform_matrix"], -0.9
    shoot().write_json(tmp_path, frames=frames)
    Image.new("RGBA", (32, 24)).save(tmp_path / "images/05.png")
    Image.new("RGB", (32, 24)).save(tmp_path / "images/06.png")
    found = " ".join(nerfsmith.inspect(tmp_path, quiet=True)["problems"])
    for finding in ("training camera (1): 00", "corners (1): 03", "transparent (1): 05", "flat colour (1): 06"):
        assert finding in found
