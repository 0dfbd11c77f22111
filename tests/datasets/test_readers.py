"""Each format is detected from the files in its folder, and read by the rules of its own tools."""

import json
import math
import shutil
import unicodedata

import numpy as np
import pytest
from PIL import Image

from nerfsmith.backend.io.dataset_loader import read_dataset, scored_views
from nerfsmith.backend.io.images import read_mask
from nerfsmith.datasets.dataset import PointCloud
from nerfsmith.datasets.errors import UserError
from nerfsmith.datasets.formats.ply import read_ply, write_ply

ANGLE = 2 * math.atan(16 / 40)


def stems(views):
    return [view.image.stem for view in views]


def test_the_format_is_detected_and_every_eighth_view_is_held_out(photo_set, fmt, tmp_path):
    dataset = read_dataset(photo_set().write(tmp_path, fmt))
    assert dataset.format == fmt.split()[0]
    photo_set().assert_matches(dataset)
    assert (stems(dataset.splits["test"]), len(dataset.splits["train"])) == (["00", "08"], 8)
    assert "held out as test: 2 of 10" in dataset.notes[-1]
    assert len(read_dataset(tmp_path, train_on_all=True).splits["train"]) == 10


@pytest.mark.parametrize("fmt", ["blender", "nerfstudio", "instant-ngp", "colmap", "colmap text"])
def test_mixed_sizes_and_intrinsics_with_odd_names(photo_set, fmt, tmp_path):
    photos = photo_set(photo_set.MIXED, ["a - b.jpeg", "-r 'x' 2.PNG", "café [1].tif", "写真/#1.png", "12.bmp"])
    photos.assert_matches(read_dataset(photos.write(tmp_path / "my [best] set", fmt)))


@pytest.mark.parametrize("fmt", ["blender", "nerfstudio", "instant-ngp", "colmap", "deepvoxels"])
def test_missing_images_are_named_and_shift_nothing(photo_set, fmt, tmp_path):
    photo_set().write(tmp_path, fmt)
    for name in ("00.png", "04.png"):
        next(tmp_path.rglob(name)).unlink()
    dataset = read_dataset(tmp_path, train_on_all=True)
    assert "2 of the 10 train images are missing and left out: 00.png, 04.png." in dataset.notes
    for view in dataset.splits["train"]:
        assert view.camera.project(photo_set.POINTS) == pytest.approx(
            photo_set().pixels(photo_set.number_in(view.image))
        )


def test_train_and_test_files_alone_say_that_there_is_no_validation_split(photo_set, tmp_path):
    photo_set().write_json(tmp_path, "transforms_train.json", frames=photo_set().frames()[:9])
    dataset = read_dataset(photo_set().write_json(tmp_path, "transforms_test.json", frames=photo_set().frames()[9:]))
    assert (len(dataset.splits["train"]), dataset.notes) == (9, ("The dataset has no validation split of its own.",))


def test_test_poses_without_images_are_kept_and_val_is_scored_instead(photo_set, tmp_path):
    frames = photo_set().frames(with_intrinsics=False)
    bare = [frame | {"file_path": f"test/{number:04d}"} for number, frame in enumerate(frames[:3])]
    photo_set().write_json(tmp_path, "transforms_train.json", camera_angle_x=ANGLE, frames=frames)
    dataset = read_dataset(photo_set().write_json(tmp_path, "transforms_test.json", camera_angle_x=ANGLE, frames=bare))
    assert dataset.splits["test"][2].camera.project(photo_set.POINTS) == pytest.approx(photo_set().pixels(2))
    name, views = scored_views(dataset, "test", tmp_path)
    assert (name, stems(views)) == ("val", ["00", "08"])
    with pytest.raises(UserError, match=r"no test views with images\. Choose one of: train\."):
        scored_views(read_dataset(tmp_path, train_on_all=True), "test", tmp_path)


FILE_VARIANTS = {
    "byte-order mark": lambda text: ("\ufeff" + text).encode(),
    "UTF-16": lambda text: text.encode("utf-16"),
    "Windows line ends": lambda text: text.replace("\n", "\r\n").encode(),
    "old Mac line ends": lambda text: text.replace("\n", "\r").encode(),
    "backslashes": lambda text: text.replace("images/", ".\\\\images\\\\").encode(),
    "a drive letter": lambda text: text.replace("images/", "C:\\\\Users\\\\Zoë\\\\set\\\\images\\\\").encode(),
    "another machine's path": lambda text: text.replace("images/", "/home/zoe/set/images/").encode(),
    "another letter case": lambda text: text.replace(".png", ".PNG").replace("images/", "Images/").encode(),
    "no suffix": lambda text: text.replace(".png", "").encode(),
    "decomposed accents": lambda text: unicodedata.normalize("NFD", text).encode(),
    "whole numbers as floats": lambda text: text.replace(": 32,", ": 32.0,").replace(": 24,", ": 2.4e1,").encode(),
    "numbers in quotes": lambda text: text.replace(": 32,", ': "32.0",').replace(": 40,", ': "40",').encode(),
    "nulls": lambda text: text.replace('"k1": 0,', '"k1": null, "mask_path": null,').encode(),
}


@pytest.mark.parametrize("fmt", ["blender", "nerfstudio", "instant-ngp"])
def test_transforms_files_as_people_save_them(photo_set, fmt, tmp_path):
    photos = photo_set(names=["vue d'été.png", "a b.1.png"])
    path = next(photos.write(tmp_path, fmt).glob("*.json"))
    clean, text = read_dataset(tmp_path), json.dumps(json.loads(path.read_text()), indent=1, ensure_ascii=False)
    path = path.rename(path.with_suffix(".JSON"))
    for variant, encode in FILE_VARIANTS.items():
        assert encode(text) != text.encode(), variant
        path.write_bytes(encode(text))
        photos.assert_matches(dataset := read_dataset(tmp_path))
        assert (dataset.format, dataset.notes) == (clean.format, clean.notes), variant


@pytest.mark.parametrize(
    ("name", "top", "frame", "focals"),
    [
        ("transforms_train.json", {"fl_x": 50}, {"fl_x": 60}, (60, 60)),
        ("transforms_train.json", {"camera_angle_x": ANGLE, "camera_angle_y": 0.2}, {}, (40, 40)),
        ("transforms.json", {"camera_model": "OPENCV", "fl_x": 50}, {"fl_x": 60, "fl_y": 70}, (60, 70)),
        ("transforms.json", {"aabb_scale": 2, "fl_x": 50, "fl_y": 55}, {"camera_angle_x": ANGLE}, (40, 40)),
        ("transforms.json", {"x_fov": 90, "fl_x": 50, "camera_angle_x": 1}, {}, (16, 16)),
        ("transforms.json", {"camera_angle_y": math.pi / 2}, {}, (12, 12)),
    ],
)
def test_each_format_has_its_own_precedence(photo_set, tmp_path, name, top, frame, focals):
    frames = [each | frame for each in photo_set().frames(with_intrinsics=False)]
    camera = read_dataset(photo_set().write_json(tmp_path, name, frames=frames, **top)).views[0].camera
    assert (camera.focal_x, camera.focal_y) == pytest.approx(focals)


def test_nerfstudio_has_lists_points_and_an_applied_transform_that_is_not_applied_again(photo_set, tmp_path):
    write_ply(tmp_path / "sparse_pc.ply", PointCloud(photo_set.POINTS, photo_set.COLOURS))
    photo_set().write_colmap(tmp_path, model_folder="colmap/sparse/0")
    swap = [[0, 1, 0, 0], [1, 0, 0, 0], [0, 0, -1, 0]]
    lists = {"test_filenames": ["./images/03.png"], "val_filenames": ["images\\05.png"]}
    dataset = read_dataset(
        photo_set().write_json(tmp_path, applied_transform=swap, ply_file_path="sparse_pc.ply", **lists)
    )
    photo_set().assert_matches(dataset)
    assert (dataset.format, len(dataset.splits["train"]), stems(dataset.splits["test"])) == ("nerfstudio", 8, ["03"])
    assert dataset.points.positions == pytest.approx(photo_set.POINTS)
    with pytest.raises(UserError, match=r'"test_filenames" is not usable: no frame has gone\.png'):
        read_dataset(photo_set().write_json(tmp_path, test_filenames=["gone.png"]))


def test_instant_ngp_reads_every_transforms_file_and_its_own_masks(photo_set, tmp_path):
    frames = photo_set().frames()
    for name, part in {"left": frames[:5], "left copy": frames[:5], "right": frames[5:9], "a_test": frames[9:]}.items():
        photo_set().write_json(tmp_path, f"{name}.json", frames=part)
    (tmp_path / "base_cam.json").write_text('{"path": []}')
    Image.new("L", (32, 24), 255).save(tmp_path / "images" / "dynamic_mask_00.png")
    photo_set().assert_matches(dataset := read_dataset(tmp_path))
    assert (len(dataset.splits["train"]), stems(dataset.splits["test"])) == (9, ["09"])
    assert not read_mask(dataset.views[0], 1).any()


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize(
    ("camera", "intrinsics"),
    [
        (("SIMPLE_PINHOLE", (40, 15, 13)), (40, 40, 15, 13, 0, 0, 0, 0)),
        (("PINHOLE", (40, 44, 15, 13)), (40, 44, 15, 13, 0, 0, 0, 0)),
        (("SIMPLE_RADIAL", (40, 15, 13, 0.1)), (40, 40, 15, 13, 0.1, 0, 0, 0)),
        (("RADIAL", (40, 15, 13, 0.1, 0.2)), (40, 40, 15, 13, 0.1, 0.2, 0, 0)),
        (("FULL_OPENCV", (40, 44, 15, 13, 0.1, 0.2, 0.3, 0.4, 0, 0, 0, 0)), (40, 44, 15, 13, 0.1, 0.2, 0.3, 0.4)),
    ],
)
def test_colmap_camera_models_and_points(photo_set, tmp_path, binary, camera, intrinsics):
    photos = photo_set([(32, 24, *intrinsics)])
    photos.assert_matches(dataset := read_dataset(photos.write_colmap(tmp_path, binary, camera=camera)))
    assert (dataset.points.positions == photo_set.POINTS).all() and (dataset.points.colours == photo_set.COLOURS).all()


@pytest.mark.parametrize("binary", [True, False])
@pytest.mark.parametrize("camera", [("OPENCV_FISHEYE", [9] * 8), ("FOV", [9] * 5)])
def test_unsupported_camera_models_are_refused_by_name(photo_set, tmp_path, binary, camera):
    with pytest.raises(UserError, match=rf"cameras\..*its model is {camera[0]}.*image_undistorter"):
        read_dataset(photo_set().write_colmap(tmp_path, binary, camera=camera))


def test_colmap_uses_its_largest_model_and_names_the_photos_that_it_skipped(photo_set, tmp_path):
    photo_set(names=["1.png", "2.png", "3.png", "4.png", "5.png"]).write_images(tmp_path / "images")
    photo_set(names=["3.png"]).write_colmap(tmp_path)
    photos = photo_set(names=["1.png", "2.png", "5.png"])
    photos.write_colmap(tmp_path, model_folder="sparse/1")
    (tmp_path / "sparse/1/cameras.txt").write_text("binary files win")
    for folder in (tmp_path / "sparse/1", tmp_path):
        photos.assert_matches(dataset := read_dataset(folder))
        assert "COLMAP did not register 2 of the 5 photos: 3.png, 4.png." in dataset.notes
    assert list(dataset.splits) == ["train"] and "too few" in dataset.notes[-1]


def test_colmap_text_as_editors_save_it(photo_set, tmp_path):
    for path in photo_set().write_colmap(tmp_path, binary=False).glob("sparse/0/*"):
        lines = [f" {line.replace(' ', chr(9))} " for line in path.read_text().splitlines() if line]
        path.write_bytes("\r\n".join(lines).replace("\t32\t", "\t32.0\t").encode("utf-8-sig"))
        path.rename(path.with_suffix(".TXT"))
    photo_set().assert_matches(read_dataset(tmp_path))


def test_cameras_are_scaled_if_all_images_were_resized_but_other_wrong_sizes_are_not_used(photo_set, tmp_path):
    photo_set([(64, 48, 80, 80, 32, 24, 0, 0, 0, 0)]).write_colmap(tmp_path)
    photo_set().write_images(tmp_path / "images_2")
    shutil.copy(tmp_path / "images_2/03.png", tmp_path / "images")
    assert read_dataset(tmp_path).unusable == (tmp_path / "images/03.png",)
    for name in ("04.png", "05.png", "06.png"):
        shutil.copy(tmp_path / "images_2" / name, tmp_path / "images")
    with pytest.raises(UserError, match=r"03\.png is 32×24, but its camera is 64×48"):
        read_dataset(tmp_path)
    shutil.rmtree(tmp_path / "images")
    photo_set().assert_matches(dataset := read_dataset(tmp_path))
    assert "0.5 times the size" in dataset.notes[0]


def test_photos_of_two_cameras_may_be_reduced_to_one_size(photo_set, tmp_path):
    photo_set([(64, 48, 80, 80, 32, 24, 0, 0, 0, 0), (96, 72, 120, 120, 48, 36, 0, 0, 0, 0)]).write_colmap(tmp_path)
    photo_set().write_images(tmp_path / "images")
    photo_set().assert_matches(dataset := read_dataset(tmp_path))
    assert "0.333, 0.5 times the size" in dataset.notes[0]


def test_colmap_is_preferred_to_llff_when_the_cameras_circle_the_subject(photo_set, balls, tmp_path):
    assert read_dataset(photo_set().write_colmap(photo_set().write_llff(tmp_path / "round"))).format == "colmap"
    balls.write_llff(tmp_path / "forward")
    shutil.copytree(tmp_path / "round/sparse", tmp_path / "forward/sparse")
    assert read_dataset(tmp_path / "forward").format == "llff"


def test_points_in_text_with_float_colours_and_faces(tmp_path):
    properties = "".join(f"property float32 {name}\r\n" for name in ("z", "y", "x", "red", "green", "blue"))
    header = f"ply\r\nformat ascii 1.0\r\ncomment é\r\nelement vertex 2\r\n{properties}element face 1\r\n"
    rest = "property list uchar int vertex_indices\r\nend_header\r\n3 2 1 1 0 0.2\r\nnan 0 0 0 0 0\r\n3 0 1 1\r\n"
    (tmp_path / "a.ply").write_bytes((header + rest).encode())
    points = read_ply(tmp_path / "a.ply")
    assert (points.positions.tolist(), points.colours.tolist()) == ([[1, 2, 3]], [[255, 0, 51]])


def test_the_random_points_that_gaussian_splatting_leaves_are_not_taken_for_the_scene(photo_set, tmp_path):
    noise = PointCloud(np.random.default_rng(0).uniform(-1.3, 1.3, (100_000, 3)), np.full((100_000, 3), 127))
    write_ply(tmp_path / "points3d.ply", noise)
    assert read_dataset(photo_set().write(tmp_path, "blender")).points is None


@pytest.mark.parametrize("blank_lines", [True, False])
def test_colmap_text_names_may_end_in_a_number(photo_set, tmp_path, blank_lines):
    photos = photo_set(names=["1 2 3.png", "a.png", "0002.png", "b.png", "c.png", "my shot 2.png", "d.png"])
    path = photos.write_colmap(tmp_path, binary=False) / "sparse/0/images.txt"
    text = path.read_text().replace(".png", "").replace("1.5 2.5 -1", "", 3)
    path.write_text(text if blank_lines else text.replace("\n\n", "\n"))
    photos.assert_matches(read_dataset(tmp_path))


def test_look_at_axes_that_are_not_unit_are_normalised_with_one_note(photo_set, tmp_path):
    frames = photo_set().frames()
    for number, frame in enumerate(frames):
        frame["transform_matrix"] = (photo_set().camera_to_world(number) * [*[0.9 - number / 20] * 2, 1, 1]).tolist()
    photo_set().assert_matches(dataset := read_dataset(photo_set().write_json(tmp_path, frames=frames), True))
    assert len(dataset.notes) == 1 and "normalised" in dataset.notes[0]


@pytest.mark.parametrize(
    "keys",
    [
        {"fl_x": 80, "camera_angle_x": ANGLE},
        {"fl_x": 160, "fl_y": 160, "cx": 64, "cy": 48},
        {"fl_x": 80, "cx": 32, "cy": 24, "w": 32, "h": 24, "camera_angle_x": ANGLE},
    ],
)
def test_intrinsics_left_over_from_larger_images_are_rescaled(photo_set, tmp_path, keys):
    dataset = read_dataset(photo_set().write_json(tmp_path, frames=photo_set().frames(False), **keys))
    photo_set().assert_matches(dataset)
    assert "rescaled" in dataset.notes[0]
