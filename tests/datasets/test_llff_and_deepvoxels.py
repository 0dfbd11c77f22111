"""Tests of the LLFF and DeepVoxels readers, on folders that are written from known cameras."""

import numpy as np
import pytest
from PIL import Image

from nerfsmith.backend.io.dataset_loader import read_dataset
from nerfsmith.datasets.cameras import look_at
from nerfsmith.datasets.errors import UserError

POINTS = np.array([[0.3, 0.1, -0.2], [-0.5, 0.4, 0.6]])


def project_pinhole(pose, focal, width, height):
    local = (POINTS - pose[:3, 3]) @ pose[:3, :3]
    return np.stack([width / 2 - focal * local[:, 0] / local[:, 2], height / 2 + focal * local[:, 1] / local[:, 2]], 1)


def test_llff_cameras_see_the_same_pixels_after_scaling_and_recentring(balls, tmp_path):
    poses, focal = balls.write_llff(tmp_path)
    dataset = read_dataset(tmp_path)
    assert [view.image.stem for view in dataset.splits["test"]] == ["00", "08", "16"]
    assert (len(dataset.splits["train"]), dataset.family, dataset.reduction) == (14, "llff", 8)
    views = sorted(dataset.splits["train"] + dataset.splits["test"], key=lambda view: view.image)
    for view, pose in zip(views, poses, strict=True):
        assert view.camera.transformed(dataset.dataset_to_scene).project(POINTS) == pytest.approx(
            project_pinhole(pose, focal, 48, 36)
        )
    assert np.mean([view.camera.position for view in views], 0) == pytest.approx(0, abs=1e-9)
    assert np.sum([view.camera.forward for view in views], 0)[:2] == pytest.approx(0, abs=1e-9)
    assert dataset.bounds == pytest.approx((0.9 / 0.75, 6 / 3 / 0.75))


def test_the_llff_spiral_makes_two_turns_looking_at_one_point(balls, tmp_path):
    balls.write_llff(tmp_path)
    cameras = [view.camera for view in read_dataset(tmp_path).splits["spiral"]]
    focus = np.array([0, 0, -1 / (0.25 / 1.2 + 0.75 / (5 * 8 / 3))])
    assert np.array([camera.project(focus) for camera in cameras]) == pytest.approx(np.tile([24, 18], (120, 1)))
    assert cameras[60].position == pytest.approx(cameras[0].position, abs=1e-9)
    assert cameras[15].position[1] < 0 and cameras[30].position[0] == pytest.approx(-cameras[0].position[0])


def test_llff_says_when_it_passes_over_larger_photos(balls, tmp_path):
    balls.write_llff(tmp_path)
    for name, size in (("images_4", (96, 72)), ("images", (384, 288))):
        assert not any("larger" in note for note in read_dataset(tmp_path).notes)
        (tmp_path / name).mkdir()
        for photo in (tmp_path / "images_8").iterdir():
            Image.open(photo).resize(size).save(tmp_path / name / photo.name)
    dataset = read_dataset(tmp_path)
    assert dataset.reduction == 4
    assert any("come from images_4" in note and "although images has larger" in note for note in dataset.notes)


def test_llff_with_a_photo_missing_is_refused(balls, tmp_path):
    balls.write_llff(tmp_path)
    (tmp_path / "images_8" / "03.png").rename(tmp_path / "images_8" / "._03.png")
    with pytest.raises(UserError, match=r"16 images, but poses_bounds\.npy has 17"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(
    ("intrinsics", "inverted"), [("0 0 0\n0.8\n1.\n64 64\n", False), ("0 0 0\r\n1.\r\n64 64\r\n1\r\n", True)]
)
def test_deepvoxels_cameras_and_bounds(tmp_path, intrinsics, inverted):
    poses = {name: look_at(np.array(at), np.zeros(3)) for name, at in (("train", [3.0, 0, 0]), ("test", [0, 3.0, 4]))}
    for name, pose in poses.items():
        for part in ("rgb", "pose"):
            (tmp_path / name / "vase" / part).mkdir(parents=True)
        Image.new("RGB", (32, 32)).save(tmp_path / name / "vase" / "rgb" / "0.png")
        opencv = pose * [1, -1, -1, 1]
        np.savetxt(
            tmp_path / name / "vase" / "pose" / "0.txt", (np.linalg.inv(opencv) if inverted else opencv).reshape(1, 16)
        )
    (tmp_path / "train" / "vase" / "intrinsics.txt").write_text("100. 32. 32. 0.\n" + intrinsics)
    for folder in (tmp_path, tmp_path / "train" / "vase"):
        dataset = read_dataset(folder)
        assert (dataset.family, dataset.bounds) == ("deepvoxels", pytest.approx((3, 5)))
        for name, pose in poses.items():
            assert dataset.splits[name][0].camera.project(POINTS) == pytest.approx(project_pinhole(pose, 50, 32, 32))
