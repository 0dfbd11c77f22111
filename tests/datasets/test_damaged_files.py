"""A damaged or oversized dataset is refused with a message that names the file and the cause. No reader crashes."""

import json
import os
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nerfsmith.backend.io.dataset_loader import read_dataset
from nerfsmith.datasets.cameras import Camera
from nerfsmith.datasets.dataset import PointCloud
from nerfsmith.datasets.errors import UserError
from nerfsmith.datasets.formats.colmap.records import pose_from_colmap, pose_to_colmap
from nerfsmith.datasets.formats.ply import write_ply

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")
seeded = settings(derandomize=True, database=None, deadline=None, max_examples=60)

FILES = [
    ("blender", "transforms_train.json"),
    ("blender", "points3d.ply"),
    ("nerfstudio", "transforms.json"),
    *(("colmap", f"sparse/0/{part}.bin") for part in ("cameras", "images", "points3D")),
    *(("colmap text", f"sparse/0/{part}.txt") for part in ("cameras", "images", "points3D")),
    ("llff", "poses_bounds.npy"),
    ("deepvoxels", "intrinsics.txt"),
    ("deepvoxels", "pose/1.txt"),
]


@pytest.fixture(params=FILES, ids=lambda entry: entry[1])
def target(request, photo_set, tmp_path):
    """Write a valid dataset in `tmp_path`, and return the path of one of its files for the test to damage."""
    write_ply(tmp_path / "points3d.ply", PointCloud(photo_set.POINTS, photo_set.COLOURS))
    return photo_set(names=["0.png", "1.png", "2.png"]).write(tmp_path, request.param[0]) / request.param[1]


def assert_valid_or_refused(folder):
    try:
        dataset = read_dataset(folder)
    except UserError as error:
        assert str(folder) in str(error)
        return
    for camera in (view.camera for views in dataset.splits.values() for view in views):
        rotation = camera.camera_to_world[:3, :3]
        assert np.abs(rotation.T @ rotation - np.eye(3)).max() < 0.02 and np.linalg.det(rotation) > 0
        assert np.isfinite([*camera.position, camera.centre_x, camera.centre_y, *camera.distortion]).all()
        assert 0 < camera.focal_x < np.inf and 0 < camera.focal_y < np.inf
    assert dataset.points is None or np.isfinite(dataset.points.positions).all()


@pytest.mark.parametrize("fraction", [0, 0.55])
def test_an_empty_or_truncated_file_is_refused_by_name(target, tmp_path, fraction):
    target.write_bytes(target.read_bytes()[: int(target.stat().st_size * fraction)])
    if (target.name, fraction) == ("points3D.txt", 0):  # COLMAP's manual says to leave this file empty for known poses.
        assert read_dataset(tmp_path).points is None
        return
    with pytest.raises(UserError, match=target.name):
        read_dataset(tmp_path)


def test_any_damage_to_a_file_gives_valid_cameras_or_a_refusal(target, tmp_path):
    whole = target.read_bytes()
    words = st.sampled_from([b"nan", b"-", b"e99", b"0", b" ", b"\n", b"\xff" * 8, bytes(8)])

    @seeded
    @given(st.integers(0, len(whole)), words | st.binary(max_size=8), st.none() | st.integers(0, 200))
    def check(offset, inserted, removed):
        target.write_bytes(
            whole[:offset] + inserted + whole[offset + (len(inserted) if removed is None else removed) :]
        )
        assert_valid_or_refused(tmp_path)

    check()


@pytest.mark.parametrize("fmt", ["blender", "nerfstudio", "instant-ngp"])
def test_any_value_of_any_key_gives_valid_cameras_or_a_refusal(photo_set, fmt, tmp_path):
    path = next(photo_set(names=["0.png"]).write(tmp_path, fmt).glob("*.json"))
    content = json.loads(path.read_text())
    others = "frames dataset_to_scene camera_model x_fov camera_angle_y mask_path ply_file_path test_filenames k3"
    keys = st.sampled_from([*content["frames"][0], *others.split(), "distortion_params"])
    odd = st.sampled_from([10**400, 1e-320, "", "/", "..", "a\0b", "\ud800", "x" * 300])
    leaves = st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5) | odd
    values = leaves | st.lists(leaves, max_size=6) | st.lists(st.lists(st.floats(), min_size=4, max_size=4), max_size=4)

    @settings(seeded, max_examples=200)
    @given(keys, values, st.booleans())
    def check(key, value, at_top):
        change = {key: value} if at_top else {"frames": [content["frames"][0] | {key: value}]}
        path.write_text(json.dumps(content | change))
        assert_valid_or_refused(tmp_path)

    check()


@seeded
@given(st.tuples(*[st.sampled_from([0, 1, -1]) | st.floats(-1, 1)] * 4).filter(lambda q: np.linalg.norm(q) > 0.1))
def test_any_rotation_survives_colmaps_quaternion(quaternion):
    pose = pose_from_colmap((*quaternion / np.linalg.norm(quaternion), 1, 2, 3))
    assert pose_from_colmap(pose_to_colmap(Camera.from_angle(pose, 8, 8, 1))) == pytest.approx(pose, abs=1e-9)


@pytest.mark.parametrize(("pose", "cause"), [("0 0 0 0 1 2 3", "singular"), ("1 0 0 0 nan 2 3", "not finite")])
def test_a_bad_colmap_pose_is_refused_with_its_photo(photo_set, tmp_path, pose, cause):
    (photo_set().write(tmp_path, "colmap text") / "sparse/0/images.txt").write_text(f"1 {pose} 7 00.png\n")
    with pytest.raises(UserError, match=rf"images\.txt: 00\.png is not usable: .*{cause}"):
        read_dataset(tmp_path)


def test_many_bad_llff_poses_are_refused_with_the_first_photo(photo_set, tmp_path):
    table = np.load(path := photo_set().write(tmp_path, "llff") / "poses_bounds.npy")
    table[3:7, :3] = 0
    np.save(path, table)
    with pytest.raises(UserError, match=r"poses_bounds\.npy: the camera of 03\.png .*singular"):
        read_dataset(tmp_path)


@pytest.mark.parametrize(("kept", "cause"), [(0, "empty"), (10, "damaged|Truncated"), (70, "truncated")])
def test_a_truncated_test_image_is_refused_before_training(photo_set, tmp_path, kept, cause):
    image = photo_set().write_json(tmp_path, test_filenames=["images/08.png"]) / "images/08.png"
    image.write_bytes(image.read_bytes()[:kept])
    with pytest.raises(UserError, match=rf"08\.png cannot be read .*({cause})"):
        read_dataset(tmp_path)


READ_WITH_RESOURCE_LIMITS = """
import resource, sys
from pathlib import Path
from nerfsmith.backend.io.dataset_loader import read_dataset
from nerfsmith.datasets.errors import UserError
used = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (used + 2**27,) * 2)
resource.setrlimit(resource.RLIMIT_CPU, (20, 20))
for folder in sys.argv[1:]:
    try:
        print("accepted", read_dataset(Path(folder)).format)
    except UserError as error:
        print(error)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")
def test_inputs_past_the_limits_are_refused_in_little_memory(photo_set, tmp_path):
    def png(width, height):
        header = b"IHDR" + struct.pack(">II5B", width, height, 8, 6, 0, 0, 0)
        return b"\x89PNG\r\n\x1a\n\0\0\0\r" + header + struct.pack(">I", zlib.crc32(header)) + b"\0\0\0\0IDAT"

    npy = b"{'descr': '<f8', 'fortran_order': False, 'shape': (1000000000, 17)}\n"
    ply = b"ply\nformat binary_little_endian 1.0\nelement vertex %d\nproperty float x\nend_header\n"
    cases = [  # format, file, its content or the size of a file of zeros, and the expected cause
        ("colmap", "sparse/0/cameras.bin", struct.pack("<Q", 2**63), "over the limit of 50,000"),
        ("colmap", "sparse/0/images.bin", struct.pack("<Q", 50_001), "over the limit of 50,000"),
        ("colmap", "sparse/0/points3D.bin", struct.pack("<Q", 2**40), "over the limit of 50,000,000"),
        ("colmap", "sparse/0/points3D.bin", struct.pack("<Q", 50_000_000), "cut short"),
        ("colmap", "sparse/0/images.bin", 2**32 + 1, "over the limit of 4,096 MB"),
        ("colmap", "images/0.png", png(30_000, 30_000), "30000×30000 is over the limit"),
        ("colmap", "images/0.png", 2**32 + 1, "over the limit of 4,096 MB"),
        ("colmap text", "sparse/0/images.txt", 2**31, "not a line of UTF-8 text"),
        ("colmap text", "sparse/0/cameras.txt", b"7 PINHOLE 99999 9 1 1 1 1\n", "99999×9 is over the limit"),
        ("blender", "transforms_train.json", 2**27 + 1, "over the limit of 128 MB"),
        ("blender", "transforms_train.json", json.dumps({"frames": [0] * 50_001}).encode(), "limit of 50,000"),
        ("blender", "points3d.ply", ply % 10**12, "over the limit of 50,000,000"),
        ("blender", "points3d.ply", ply % 50_000_000, "ends after 0"),
        ("llff", "poses_bounds.npy", b"\x93NUMPY\1\0" + struct.pack("<H", len(npy)) + npy, "cannot be read"),
        ("deepvoxels", "pose/0.txt", 2**30, "over the limit of 1 MB"),
    ]
    folders = [tmp_path / str(number) for number in range(len(cases))]
    for folder, (fmt, name, content, _) in zip(folders, cases, strict=True):
        with (photo_set(names=["0.png"]).write(folder, fmt) / name).open("wb") as file:
            file.truncate(content) if isinstance(content, int) else file.write(content)
    command, variables = [sys.executable, "-c", READ_WITH_RESOURCE_LIMITS, *folders], os.environ | {"PYTHONUTF8": "1"}
    done = subprocess.run(command, capture_output=True, encoding="utf-8", env=variables)
    assert done.returncode == 0, done.stderr
    for line, folder, (_, name, _, cause) in zip(done.stdout.splitlines(), folders, cases, strict=True):
        assert str(folder / name) in line and cause in line
        (folder / name).unlink()


def assert_left_out(photo_set, folder, *names):
    dataset = read_dataset(folder, train_on_all=True)
    assert [note.partition(". ")[0] for note in dataset.notes] == [
        f"Unusable views are left out ({len(names)}): {', '.join(names)}"
    ]
    assert [view.image.name for view in dataset.views] == [name for name in photo_set().names if name not in names]
    for view in dataset.views:
        pixels = view.camera.transformed(dataset.dataset_to_scene).project(photo_set.POINTS)
        assert pixels == pytest.approx(photo_set().pixels(photo_set.number_in(view.image)))


def test_one_unusable_camera_is_named_and_left_out(photo_set, fmt, tmp_path):
    photos = photo_set()
    photos.translations[3] = np.nan
    assert_left_out(photo_set, photos.write(tmp_path, fmt), "03.png")
    photos.translations[3:] = np.nan
    with pytest.raises(UserError, match="Of 10 views, 7 are unusable"):
        read_dataset(photos.write(tmp_path / "worse", fmt))


@pytest.mark.parametrize("word", ["-nan(ind)", "1.#INF00", "0"])
def test_a_focal_length_that_windows_printed_as_no_number_loses_one_view(photo_set, tmp_path, word):
    path = photo_set().write(tmp_path, "colmap text") / "sparse/0/cameras.txt"
    path.write_text(path.read_text().replace("\n11 OPENCV 32 24 40", f"\n11 OPENCV 32 24 {word}"))
    assert_left_out(photo_set, tmp_path, "02.png")


def test_damaged_training_images_are_named_and_left_out(photo_set, fmt, tmp_path):
    photo_set().write(tmp_path, fmt)
    for name, kept in {"00.png": 0, "05.png": 70}.items():
        (image := next(tmp_path.rglob(name))).write_bytes(image.read_bytes()[:kept])
    assert_left_out(photo_set, tmp_path, "00.png", "05.png")
