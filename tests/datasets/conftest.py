"""Fixtures that write datasets as other programs do, and project points by OpenCV's formulas.

They use none of nerfsmith's code, so they give the tests an independent answer.
"""

import json
import struct

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

MODEL_IDS = {"SIMPLE_PINHOLE": 0, "PINHOLE": 1, "SIMPLE_RADIAL": 2, "RADIAL": 3, "OPENCV": 4, "OPENCV_FISHEYE": 5}
MODEL_IDS |= {"FULL_OPENCV": 6, "FOV": 7}


class PhotoSet:
    """Photos from known cameras around an asymmetric set of points, which can be written in any format.

    There are ten photos by default. Intrinsics are tuples of width, height, fx, fy, cx, cy, k1, k2, p1, p2.
    """

    POINTS = np.array([[0.5, 0.1, -0.2], [-0.3, 0.6, 0.1], [0.1, -0.2, 0.7], [0.0, 0.0, 0.0], [-0.6, -0.5, -0.3]])
    COLOURS = np.array([[255, 0, 0], [0, 200, 0], [0, 0, 150], [9, 8, 7], [100, 110, 120]])
    PINHOLE = (32, 24, 40, 40, 16, 12, 0, 0, 0, 0)
    MIXED = ((32, 24, 40, 43, 17, 11, 0.1, -0.03, 0.002, -0.004), (24, 32, 35, 35, 12, 16, 0, 0, 0, 0))

    def __init__(self, intrinsics=(PINHOLE,), names=None):
        self.names = names or [f"{number:02d}.png" for number in range(10)]
        self.intrinsics = [intrinsics[number % len(intrinsics)] for number in range(len(self.names))]
        euler_angles = [
            [100 + 7 * (number % 3), 3 * (number % 4), 360 * number / len(self.names)]
            for number in range(len(self.names))
        ]
        self.rotations = Rotation.from_euler("xyz", euler_angles, degrees=True).inv()  # world-to-camera, OpenCV's axes
        self.translations = np.array([[0.1, -0.05, 4 + 0.1 * number] for number in range(len(self.names))])

    @classmethod
    def project(cls, rotation, translation, intrinsics):
        _, _, fx, fy, cx, cy, k1, k2, p1, p2 = intrinsics
        x, y, z = (cls.POINTS @ rotation.T + translation).T
        x, y = x / z, y / z
        r2 = x**2 + y**2
        u = x * (1 + k1 * r2 + k2 * r2**2) + 2 * p1 * x * y + p2 * (r2 + 2 * x**2)
        v = y * (1 + k1 * r2 + k2 * r2**2) + p1 * (r2 + 2 * y**2) + 2 * p2 * x * y
        return np.stack([fx * u + cx, fy * v + cy], 1)

    def pixels(self, number):
        """Return where the points appear in one photo."""
        return self.project(self.rotations[number].as_matrix(), self.translations[number], self.intrinsics[number])

    def camera_to_world(self, number):
        """Return one photo's camera-to-world, with OpenGL's axes."""
        inverse = self.rotations[number].as_matrix().T
        return np.vstack([np.column_stack([inverse * [1, -1, -1], -inverse @ self.translations[number]]), [0, 0, 0, 1]])

    @staticmethod
    def number_in(image):
        """Read a photo's number from its red channel, which identifies it even after it has been renamed."""
        with Image.open(image) as opened:
            return round(opened.convert("RGB").getpixel((0, 0))[0] / 20)

    def assert_matches(self, dataset):
        """Assert that the dataset has every photo once, with a camera that projects the points to the right pixels."""
        assert sorted(self.number_in(view.image) for view in dataset.views) == list(range(len(self.names)))
        for view in dataset.views:
            pixels = view.camera.transformed(dataset.dataset_to_scene).project(self.POINTS)
            assert pixels == pytest.approx(self.pixels(self.number_in(view.image)), abs=1e-6)

    def write_images(self, folder):
        for number, (name, intrinsics) in enumerate(zip(self.names, self.intrinsics, strict=True)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            image = Image.new("RGB", intrinsics[:2], (20 * number, 50, 90))
            image.putpixel((20, 20), (255, 255, 255))
            image.save(folder / name)

    def frames(self, with_intrinsics=True):
        keys = ["w", "h", "fl_x", "fl_y", "cx", "cy", "k1", "k2", "p1", "p2"]
        return [
            {"file_path": f"images/{name}", "transform_matrix": self.camera_to_world(number).tolist()}
            | (dict(zip(keys, self.intrinsics[number], strict=True)) if with_intrinsics else {})
            for number, name in enumerate(self.names)
        ]

    def write_json(self, folder, name="transforms.json", **content):
        self.write_images(folder / "images")
        (folder / name).write_text(json.dumps({"frames": self.frames()} | content))
        return folder

    def write_colmap(self, folder, binary=True, model_folder="sparse/0", camera=None):
        """Write a COLMAP project whose ids have gaps and whose records are in reverse order of name.

        `camera` is a camera model and its parameters, to use for every photo.
        """
        self.write_images(folder / "images")
        (model := folder / model_folder).mkdir(parents=True, exist_ok=True)
        count = len(self.names)
        text, packed = ({part: [] for part in ("cameras", "images", "points3D")} for _ in range(2))
        for number in reversed(range(count)):
            camera_model, parameters = camera or ("OPENCV", self.intrinsics[number][2:])
            size, camera_id, image_id = self.intrinsics[number][:2], 7 + 2 * number, 3 * (count - number)
            text["cameras"].append(" ".join(map(str, [camera_id, camera_model, *size, *parameters])))
            packed["cameras"].append(
                struct.pack(f"<IiQQ{len(parameters)}d", camera_id, MODEL_IDS[camera_model], *size, *parameters)
            )
            pose, num_points2d = [*np.roll(self.rotations[number].as_quat(), 1), *self.translations[number]], number % 3
            head = " ".join(map(str, [image_id, *pose, camera_id, self.names[number]]))
            text["images"].append(head + "\n" + " ".join(["1.5 2.5 -1"] * num_points2d))
            packed["images"].append(
                struct.pack("<I7dI", image_id, *pose, camera_id)
                + self.names[number].encode()
                + struct.pack("<xQ" + "ddq" * num_points2d, num_points2d, *[1.5, 2.5, -1] * num_points2d)
            )
        for number, (point, colour) in enumerate(zip(self.POINTS, self.COLOURS, strict=True)):
            text["points3D"].append(" ".join(map(str, [number, *point, *colour, 0.5, *[3, 0] * number])))
            packed["points3D"].append(struct.pack("<Q3d3BdQ", number, *point, *colour, 0.5, number) + bytes(8 * number))
        for part, records in (packed if binary else text).items():
            if binary:
                (model / f"{part}.bin").write_bytes(struct.pack("<Q", len(records)) + b"".join(records))
            else:
                lines = [f"# Number of {part.removesuffix('3D')}: {len(records)}", *records, ""]
                (model / f"{part}.txt").write_text("\n".join(lines), encoding="utf-8")
        return folder

    def write_llff(self, folder):
        self.write_images(folder / "images")
        rows = []
        for number, (width, height, focal, *_) in enumerate(self.intrinsics):
            right, up, back, eye = self.camera_to_world(number)[:3].T
            rows.append([*np.stack([-up, right, back, eye, [height, width, focal]], 1).flat, 2.5, 7])
        np.save(folder / "poses_bounds.npy", rows)
        return folder

    def write_deepvoxels(self, folder):
        self.write_images(folder / "rgb")
        (folder / "pose").mkdir()
        for number, name in enumerate(self.names):
            np.savetxt((folder / "pose" / name).with_suffix(".txt"), self.camera_to_world(number) * [1, -1, -1, 1])
        (folder / "intrinsics.txt").write_text("40. 16. 12. 0.\n0. 0. 0.\n1.\n24 32\n")
        return folder

    def write(self, folder, fmt):
        folder.mkdir(exist_ok=True)
        return {
            "blender": lambda: self.write_json(folder, "transforms_train.json"),
            "nerfstudio": lambda: self.write_json(folder, camera_model="OPENCV"),
            "instant-ngp": lambda: self.write_json(folder, aabb_scale=4, scale=0.1, offset=[1, 2, 3]),
            "colmap": lambda: self.write_colmap(folder),
            "colmap text": lambda: self.write_colmap(folder, binary=False),
            "llff": lambda: self.write_llff(folder),
            "deepvoxels": lambda: self.write_deepvoxels(folder),
        }[fmt]()


@pytest.fixture(scope="session")
def photo_set():
    return PhotoSet


@pytest.fixture(params=["blender", "nerfstudio", "instant-ngp", "colmap", "colmap text", "llff", "deepvoxels"])
def fmt(request):
    """Each format that `PhotoSet.write` can write."""
    return request.param
