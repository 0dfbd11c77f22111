import json
import os

import numpy as np
import pytest
from PIL import Image

from nerfsmith.backend.jobs import capture
from nerfsmith.backend.runtime.environment import prepare_environment

prepare_environment()

gpu = pytest.mark.gpu


@pytest.fixture(scope="session")
def bpy_python():
    """A Python that has the bpy module."""
    python = os.environ.get("NERFSMITH_TEST_BPY") or capture.bpy_python()
    if not python:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("needs the bpy module")
    return python


@pytest.fixture(scope="module", params=["cpu", pytest.param("vulkan", marks=gpu), pytest.param("cuda", marks=gpu)])
def arch(request):
    import torch

    if request.param == "cuda" and not torch.cuda.is_available():
        pytest.skip("needs CUDA")
    return request.param


@pytest.fixture(scope="module")
def checks_bounds():
    return True


@pytest.fixture(scope="module")
def hardware(arch, checks_bounds):
    """The kernels started on each architecture in turn, with bounds checks where it has them."""
    from nerfsmith.backend.runtime.devices import start_kernels

    try:
        yield start_kernels(arch, check_out_of_bound=checks_bounds and arch != "vulkan")
    except RuntimeError:
        if arch != "vulkan" or os.environ.get("CI"):
            raise
        pytest.skip("needs a Vulkan driver, such as Debian's mesa-vulkan-drivers")
    start_kernels("cpu")


class Balls:
    """Two striped balls, ray-traced here so that no test trusts the product's own rays."""

    CENTRES = np.array([[0.35, 0.0, 0.0], [-0.55, 0.2, 0.35]])
    RADII = np.array([0.6, 0.35])
    ANGLE = 0.6911

    @classmethod
    def distance(cls, points):
        return (np.linalg.norm(points[:, None] - cls.CENTRES, axis=2) - cls.RADII).min(1)

    @staticmethod
    def colour(points):
        return 0.5 + 0.4 * np.sin(4 * points + [0, 2, 4])

    @classmethod
    def directions(cls, pose, width, height):
        x, y = np.meshgrid(np.arange(width) + 0.5 - width / 2, height / 2 - 0.5 - np.arange(height))
        focal = width / 2 / np.tan(cls.ANGLE / 2)
        return np.stack([x / focal, y / focal, -np.ones_like(x)], -1) @ pose[:3, :3].T

    @classmethod
    def trace(cls, pose, width, height):
        """Straight RGBA in [0, 1] and camera z, at pixel centres."""
        directions = cls.directions(pose, width, height)
        depth = np.full((height, width), np.inf)
        for centre, radius in zip(cls.CENTRES, cls.RADII, strict=True):
            offset = pose[:3, 3] - centre
            a, b, c = (directions**2).sum(-1), directions @ offset, offset @ offset - radius**2
            reach = b * b - a * c
            depth = np.minimum(depth, np.where(reach > 0, (-b - np.sqrt(np.abs(reach))) / a, np.inf))
        hit = np.isfinite(depth)
        depth = np.where(hit, depth, 0)
        return np.dstack([cls.colour(pose[:3, 3] + depth[..., None] * directions), hit]), depth

    @classmethod
    def write(cls, folder, size=(48, 48), distance=4.0, scale=1.0, shift=(0, 0, 0), **top):
        """A dataset as the paper's own files have it. `scale` and `shift` move the whole world."""
        random = np.random.default_rng(0)
        for split, count in (("train", 30), ("val", 2), ("test", 3)):
            (folder / split).mkdir(parents=True)
            frames = []
            for number in range(count):
                back = random.normal(size=3)
                back /= np.linalg.norm(back)
                right = np.cross([0, 0, 1], back) / np.linalg.norm(back[:2])
                pose = np.eye(4)
                pose[:3] = np.stack([right, np.cross(back, right), back, distance * back], 1)
                fine, _ = cls.trace(pose, size[0] * 3, size[1] * 3)
                image = Image.fromarray((fine * 255).round().astype(np.uint8)).resize(size, Image.Resampling.BOX)
                image.save(folder / split / f"r_{number}.png")
                pose[:3, 3] = pose[:3, 3] * scale + shift
                frames.append({"file_path": f"./{split}/r_{number}", "transform_matrix": pose.tolist()})
            content = {"camera_angle_x": cls.ANGLE, "frames": frames, **top}
            (folder / f"transforms_{split}.json").write_text(json.dumps(content))
        return folder

    @classmethod
    def write_llff(cls, folder):
        """Seventeen photos before a wall, at an eighth of their stated size. Returns the poses and focal length."""
        (folder / "images_8").mkdir(parents=True)
        focal, poses, table = 24 / np.tan(cls.ANGLE / 2), [], []
        for number, (x, z) in enumerate(np.random.default_rng(0).uniform(-0.9, 0.9, (17, 2))):
            back = np.array([x, -6, z]) / np.linalg.norm([x, -6, z])
            right = np.cross([0, 0, 1], back) / np.linalg.norm(back[:2])
            up, eye = np.cross(back, right), np.array([x, -4, z])
            poses.append(np.vstack([np.stack([right, up, back, eye], 1), [0, 0, 0, 1]]))
            table.append([*np.stack([-up, right, back, eye, [36 * 8, 48 * 8, focal * 8]], 1).flat, 3, 6])
            rgba, _ = cls.trace(poses[-1], 48 * 3, 36 * 3)
            directions = cls.directions(poses[-1], 48 * 3, 36 * 3)
            wall = eye + directions * (1.2 - eye[1]) / directions[..., 1:2]
            photo = Image.fromarray(
                (np.where(rgba[..., 3:], rgba[..., :3], cls.colour(wall)) * 255).round().astype(np.uint8)
            )
            photo.resize((48, 36), Image.Resampling.BOX).save(folder / "images_8" / f"{number:02d}.png")
        np.save(folder / "poses_bounds.npy", table)
        return poses, focal


@pytest.fixture(scope="session")
def balls():
    return Balls


@pytest.fixture(scope="session")
def balls_dataset(tmp_path_factory):
    """In the scene, the balls are twice this size and 10 along x."""
    to_scene = [[2, 0, 0, 10], [0, 2, 0, 0], [0, 0, 2, 0], [0, 0, 0, 1]]
    return Balls.write(tmp_path_factory.mktemp("balls"), dataset_to_scene=to_scene)


@pytest.fixture(scope="session")
def balls_run(balls_dataset, tmp_path_factory):
    import nerfsmith

    run = tmp_path_factory.mktemp("run")
    nerfsmith.train(balls_dataset, run, steps=300, device="cpu", quiet=True)
    return run


@pytest.fixture(scope="session")
def balls_splats_run(balls_dataset, tmp_path_factory):
    import nerfsmith

    run = tmp_path_factory.mktemp("splats")
    nerfsmith.train(balls_dataset, run, preset="splats", steps=300, device="cpu", quiet=True)
    return run
