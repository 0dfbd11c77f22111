"""Datasets written as other programs write them, and projection by OpenCV's formulas. Neither uses the product."""

import json
import struct

import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

MODEL_IDS = {"SIMPLE_PINHOLE": 0, "PINHOLE": 1, "SIMPLE_RADIAL": 2, "RADIAL": 3, "OPENCV": 4, "OPENCV_FISHEYE": 5}
MODEL_IDS["FULL_OPENCV"] = 6


class Shoot:
    """Ten photos around points with no symmetry. A lens is width, height, fx, fy, cx, cy, k1, k2, p1, p2."""

    POINTS = np.array([[0.5, 0.1, -0.2], [-0.3, 0.6, 0.1], [0.1, -0.2, 0.7], [0.0, 0.0, 0.0], [-0.6, -0.5, -0.3]])
    COLOURS = np.array([[255, 0, 0], [0, 200, 0], [0, 0, 150], [9, 8, 7], [100, 110, 120]])
    PLAIN = (32, 24, 40, 40, 16, 12, 0, 0, 0, 0)
    MIXED = ((32, 24, 40, 43, 17, 11, 0.1, -0.03, 0.002, -0.004), (24, 32, 35, 35, 12, 16, 0, 0, 0, 0))

    def __init__(self, lenses=(PLAIN,), names=None):
        self.names = names or [f"{number:02d}.png" for number in range(10)]
        self.lenses = [lenses[number % len(lenses)] for number in range(len(self.names))]
        turns = [
            [100 + 7 * (number % 3), 3 * (number % 4), 360 * number / len(self.names)]
            for number in range(len(self.names))
        ]
        self.rotations = Rotation.from_euler("xyz", turns, degrees=True).inv()  # world-to-camera, OpenCV's axes
        self.shifts = np.array([[0.1, -0.05, 4 + 0.1 * number] for number in range(len(self.names))])

    @classmethod
    def project(cls, rotation, shift, lens):
        _, _, fx, fy, cx, cy, k1, k2, p1, p2 = lens
        x, y, z = (cls.POINTS @ rotation.T + shift).T
        x, y = x / z, y / z
        r2 = x**2 + y**2
        u = x * (1 + k1 * r2 + k2 * r2**2) + 2 * p1 * x * y + p2 * (r2 + 2 * x**2)
        v = y * (1 + k1 * r2 + k2 * r2**2) + p1 * (r2 + 2 * y**2) + 2 * p2 * x * y
        return np.stack([fx * u + cx, fy * v + cy], 1)

    def pixels(self, number):
        return self.project(self.rotations[number].as_matrix(), self.shifts[number], self.lenses[number])

    def matrix(self, number):
        """Camera-to-world with OpenGL's axes."""
        back = self.rotations[number].as_matrix().T
        return np.vstack([np.column_stack([back * [1, -1, -1], -back @ self.shifts[number]]), [0, 0, 0, 1]])

    @staticmethod
    def number_in(image):
        """Each photo shows its own number, so that it is known after it was renamed."""
        with Image.open(image) as opened:
            return round(opened.convert("RGB").getpixel((0, 0))[0] / 20)

    def assert_seen_by(self, dataset):
        assert sorted(self.number_in(view.image) for view in dataset.views) == list(range(len(self.names)))
        for view in dataset.views:
            pixels = view.camera.transformed(dataset.dataset_to_scene).project(self.POINTS)
            assert pixels == pytest.approx(self.pixels(self.number_in(view.image)), abs=1e-6)

    def write_images(self, folder):
        for number, (name, lens) in enumerate(zip(self.names, self.lenses, strict=True)):
            (folder / name).parent.mkdir(parents=True, exist_ok=True)
            image = Image.new("RGB", lens[:2], (20 * number, 50, 90))
            image.putpixel((20, 20), (255, 255, 255))
            image.save(folder / name)

    def frames(self, lenses=True):
        keys = ["w", "h", "fl_x", "fl_y", "cx", "cy", "k1", "k2", "p1", "p2"]
        return [
            {"file_path": f"images/{name}", "transform_matrix": self.matrix(number).tolist()}
            | (dict(zip(keys, self.lenses[number], strict=True)) if lenses else {})
            for number, name in enumerate(self.names)
        ]

    def write_json(self, folder, name="transforms.json", **content):
        self.write_images(folder / "images")
        (folder / name).write_text(json.dumps({"frames": self.frames()} | content))
        return folder

    def write_colmap(self, folder, binary=True, place="sparse/0", camera=None):
        """Ids have gaps and run against the names. `camera` is a model and its parameters, for every photo."""
        self.write_images(folder / "images")
        (model := folder / place).mkdir(parents=True, exist_ok=True)
        count = len(self.names)
        text, packed = ({part: [] for part in ("cameras", "images", "points3D")} for _ in range(2))
        for number in reversed(range(count)):
            kind, parameters = camera or ("OPENCV", self.lenses[number][2:])
            size, lens_id, image_id = self.lenses[number][:2], 7 + 2 * number, 3 * (count - number)
            text["cameras"].append(" ".join(map(str, [lens_id, kind, *size, *parameters])))
            packed["cameras"].append(
                struct.pack(f"<IiQQ{len(parameters)}d", lens_id, MODEL_IDS[kind], *size, *parameters)
            )
            pose, features = [*np.roll(self.rotations[number].as_quat(), 1), *self.shifts[number]], number % 3
            head = " ".join(map(str, [image_id, *pose, lens_id, self.names[number]]))
            text["images"].append(head + "\n" + " ".join(["1.5 2.5 -1"] * features))
            packed["images"].append(
                struct.pack("<I7dI", image_id, *pose, lens_id)
                + self.names[number].encode()
                + struct.pack("<xQ" + "ddq" * features, features, *[1.5, 2.5, -1] * features)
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
        for number, (width, height, focal, *_) in enumerate(self.lenses):
            right, up, back, eye = self.matrix(number)[:3].T
            rows.append([*np.stack([-up, right, back, eye, [height, width, focal]], 1).flat, 2.5, 7])
        np.save(folder / "poses_bounds.npy", rows)
        return folder

    def write_deepvoxels(self, folder):
        self.write_images(folder / "rgb")
        (folder / "pose").mkdir()
        for number, name in enumerate(self.names):
            np.savetxt((folder / "pose" / name).with_suffix(".txt"), self.matrix(number) * [1, -1, -1, 1])
        (folder / "intrinsics.txt").write_text("40. 16. 12. 0.\n0. 0. 0.\n1.\n24 32\n")
        return folder

    def write(self, folder, form):
        folder.mkdir(exist_ok=True)
        return {
            "blender": lambda: self.write_json(folder, "transforms_train.json"),
            "nerfstudio": lambda: self.write_json(folder, camera_model="OPENCV"),
            "instant-ngp": lambda: self.write_json(folder, aabb_scale=4, scale=0.1, offset=[1, 2, 3]),
            "colmap": lambda: self.write_colmap(folder),
            "colmap text": lambda: self.write_colmap(folder, binary=False),
            "llff": lambda: self.write_llff(folder),
            "deepvoxels": lambda: self.write_deepvoxels(folder),
        }[form]()


@pytest.fixture(scope="session")
def shoot():
    return Shoot


@pytest.fixture(params=["blender", "nerfstudio", "instant-ngp", "colmap", "colmap text", "llff", "deepvoxels"])
def form(request):
    return request.param
