"""Photos and masks are found where people leave them, and no file is taken for the wrong view."""

import json
import math
import shutil

import numpy as np
import pytest
from PIL import Image

from nerfsmith.backend.io.dataset_loader import read_dataset
from nerfsmith.backend.io.images import read_mask
from nerfsmith.datasets.errors import UserError

DOUBLE_SIZE = (64, 48, 80, 80, 32, 24, 0, 0, 0, 0)


def notes(dataset):
    return " ".join(dataset.notes)


def write_mask(path, number):
    """Write a mask that hides as many columns as its photo's number plus one."""
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(np.indices((24, 32))[1] > number).save(path)


@pytest.mark.parametrize("fmt", ["blender", "nerfstudio", "instant-ngp", "colmap"])
@pytest.mark.parametrize("place", ["", "photos", "data/toy/images"])
def test_moved_photos_are_found(photo_set, fmt, tmp_path, place):
    shutil.rmtree(photo_set().write(tmp_path, fmt) / "images")
    photo_set().write_images(tmp_path / place)
    photo_set().write_images(tmp_path / "depth")
    photo_set().assert_matches(dataset := read_dataset(tmp_path))
    assert {view.image.parent for view in dataset.views} == {tmp_path / place}
    assert "were found (10)" in notes(dataset) or (fmt, place) == ("colmap", "")


@pytest.mark.parametrize("keys", [{"fl_x": 80, "w": 64, "h": 48}, {"fl_x": 80}, {"camera_angle_x": 2 * math.atan(0.4)}])
def test_the_largest_reduced_photos_stand_in_for_the_originals(photo_set, tmp_path, keys):
    shutil.rmtree(photo_set().write_json(tmp_path, frames=photo_set().frames(False), **keys) / "images")
    photo_set().write_images(tmp_path / "images_2")
    photo_set([DOUBLE_SIZE]).write_images(tmp_path / "images_4")
    photo_set().assert_matches(read_dataset(tmp_path))


@pytest.mark.parametrize("fmt", ["nerfstudio", "colmap"])
def test_a_photo_saved_again_is_found_and_two_candidates_are_refused(photo_set, fmt, tmp_path):
    images = photo_set().write(tmp_path, fmt) / "images"
    Image.open(images / "03.png").save(images / "03.bmp")
    (images / "03.png").unlink()
    photo_set().assert_matches(read_dataset(tmp_path))
    Image.open(images / "03.bmp").save(images / "03.tif")
    with pytest.raises(UserError, match=r"could be .*03\.bmp or .*03\.tif"):
        read_dataset(tmp_path)
    shutil.copytree(images.rename(tmp_path / "raw"), tmp_path / "graded")
    with pytest.raises(UserError, match=r"both .*graded and .*raw"):
        read_dataset(tmp_path)


def test_poses_without_images_and_photos_set_aside_take_no_other_file(photo_set, tmp_path):
    bare = [frame | {"file_path": frame["file_path"].replace("images", "test")} for frame in photo_set().frames()]
    photo_set().write_json(tmp_path, "transforms_test.json", frames=bare)
    photo_set().write(tmp_path, "blender")
    photo_set().write_images(tmp_path / "renders")
    (tmp_path / "images/04.png").unlink()
    assert len(read_dataset(tmp_path).missing) == 11


def test_undistorted_photos_are_read_with_their_own_model(photo_set, tmp_path):
    shutil.rmtree(photo_set(photo_set.MIXED[:1]).write_colmap(tmp_path) / "images")
    photo_set().write_colmap(tmp_path / "dense/0", model_folder="sparse")
    photo_set().assert_matches(dataset := read_dataset(tmp_path))
    assert str(tmp_path / "dense/0") in notes(dataset)
    shutil.rmtree(tmp_path / "sparse")
    photo_set().assert_matches(read_dataset(tmp_path))


@pytest.mark.parametrize("fmt", ["nerfstudio", "colmap", "llff"])
@pytest.mark.parametrize(
    "name", ["masks/{}.png.mask.png", "Mask/{}_mask.bmp", "images/{}.png.mask.png", "masks_2/{}.png"]
)
def test_masks_are_used_as_tools_name_them_and_strays_are_named(photo_set, fmt, tmp_path, name):
    photo_set().write(tmp_path, fmt)
    for number in range(10):
        write_mask(tmp_path / name.format(f"{number:02}"), number)
    write_mask(tmp_path / "masks/other.png", 0)
    write_mask(tmp_path / "sky_masks/00.png", 20)
    dataset = read_dataset(tmp_path, train_on_all=True)
    assert [(~read_mask(view, 1)[0]).sum() for view in dataset.views] == list(range(1, 11))
    assert "not used (2): masks/other.png, sky_masks/00.png." in notes(dataset) and "photos:" not in notes(dataset)


def test_a_mask_is_never_another_cameras_or_a_copy_of_the_photo(photo_set, tmp_path):
    photos = photo_set(names=["a/1.png", "b/1.png", "mask_2.png"])
    photos.write(tmp_path, "colmap")
    photos.write_images(tmp_path / "images_2")
    write_mask(tmp_path / "masks/b/1.png", 1)
    assert [view.mask for view in read_dataset(tmp_path).views] == [None, tmp_path / "masks/b/1.png", None]


def test_files_and_frames_that_are_not_used_are_named(photo_set, tmp_path):
    photo_set().write_json(tmp_path, train_filenames=[f"images/0{number}.png" for number in range(9)])
    (tmp_path / "transforms_old.json").write_text("{}")
    assert "left out (1): 09.png." in (said := notes(read_dataset(tmp_path))) and "transforms_old.json" in said
    (tmp_path / "transforms_validation.json").write_text(json.dumps({"frames": photo_set().frames()[8:9]}))
    write_mask(tmp_path / "masks/00.png", 0)
    dataset = read_dataset(photo_set().write_json(tmp_path, "transforms_train.json", frames=photo_set().frames()[:8]))
    assert len(dataset.splits["val"]) == 1 and dataset.views[0].mask is None
    assert "1 of the 10 photos: 09.png." in notes(dataset) and "not used (1): masks/00.png." in notes(dataset)
