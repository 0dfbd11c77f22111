import json

import numpy as np
import pytest

from nerfsmith.datasets.cameras import Camera, look_at, similarity_from
from nerfsmith.datasets.dataset import View
from nerfsmith.datasets.errors import UserError
from nerfsmith.datasets.formats.transforms_file import read_transforms, write_transforms

POSE = look_at(np.array([1.0, -4.0, 2.0]), np.zeros(3))
POINTS = np.array([[0.3, 0.1, -0.2], [-0.5, 0.4, 0.6]])


def read(tmp_path, encoding="utf-8", angle=0.69, **frame):
    frame = {"file_path": "./train/r_0", "transform_matrix": POSE.tolist()} | frame
    path = tmp_path / "transforms.json"
    path.write_text(json.dumps({"camera_angle_x": angle, "frames": [frame]}), encoding=encoding)
    return read_transforms(path, lambda _: (80, 60))[0][0]


def test_mixed_cameras_survive_a_round_trip(tmp_path):
    cameras = [
        Camera(POSE, 80, 60, 90, 95, 41, 28, (0.1, -0.02, 0.003, 0.001)),
        Camera(POSE, 30, 50, 20, 20, 15, 25, orthographic=True),
    ]
    views = [View(camera, tmp_path / "a b" / f"v.{number}.png") for number, camera in enumerate(cameras)]
    to_scene = similarity_from(3.0, np.array([1.0, 2.0, 3.0]))
    write_transforms(tmp_path / "t.json", views, to_scene)
    again, read_to_scene = read_transforms(tmp_path / "t.json")
    assert read_to_scene == pytest.approx(to_scene)
    for view, other in zip(views, again, strict=True):
        assert other.image == view.image
        assert other.camera.project(POINTS) == pytest.approx(view.camera.project(POINTS))


def test_the_papers_loaders_find_what_they_need(tmp_path):
    write_transforms(
        tmp_path / "t.json", [View(Camera.from_angle(POSE, 8, 8, 0.69), tmp_path / "train/r_0.png")], np.eye(4)
    )
    content = json.loads((tmp_path / "t.json").read_text())
    assert content["camera_angle_x"] == pytest.approx(0.69)
    assert content["frames"][0]["file_path"] == "./train/r_0"


@pytest.mark.parametrize("file_path", ["./train/r_0", "train/r_0.png", "train\\r_0.png"])
def test_paths_as_other_tools_write_them(tmp_path, file_path):
    assert read(tmp_path, file_path=file_path).image == tmp_path / "train" / "r_0.png"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_as_windows_editors_save_them(tmp_path, encoding):
    assert read(tmp_path, encoding).camera.focal_x == pytest.approx(40 / np.tan(0.345))


def test_a_scaled_camera_object_takes_the_same_picture(tmp_path):
    camera = read(tmp_path, transform_matrix=(POSE @ np.diag([3, 3, 3, 1])).tolist()).camera
    assert camera.camera_to_world == pytest.approx(POSE)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"transform_matrix": np.diag([1, 1, 0, 1]).tolist()}, "singular"),
        ({"transform_matrix": np.full((4, 4), np.nan).tolist()}, "finite"),
        ({"transform_matrix": POSE.T.tolist()}, "row by row"),
        ({"angle": 39.6}, "radians"),
        ({"camera_model": "OPENCV_FISHEYE"}, "pinhole"),
        ({"w": 80}, "has no 'h'"),
    ],
)
def test_a_bad_frame_is_refused_with_its_location_and_cause(tmp_path, change, cause):
    with pytest.raises(UserError, match=rf"transforms\.json: frame 0.*{cause}"):
        read(tmp_path, **change)
