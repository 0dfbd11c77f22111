"""A short training on one device, judged by pictures that no kernel made. Run as a program, it prints its outcome."""

import json
import sys
from dataclasses import asdict
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from PIL import Image

from ....datasets.cameras import Camera, look_at
from ....datasets.dataset import Dataset, View
from ....datasets.formats.nerf_synthetic import image_path, write_synthetic
from ...config.train import TrainSettings
from ...io.images import Pixels
from ...protocol.requests import Train
from ...render.renderer import Renderer
from ...runs.run import Run
from ...runtime.console import follow
from ...runtime.devices import Arch, cuda_obstacle, start_kernels
from ...runtime.gpu_check import Outcome
from ...train.job import train

SIDE, STEPS = 32, 200
CENTRE, RADIUS = np.array([0.2, -0.1, 0.1]), 0.9
# Mean errors of colour and alpha, in 255ths. The ball is about 6 off once learnt, and 25 off before.
LEARNING_TOLERANCE, AGREEMENT_TOLERANCE = 15.0, 2.0


def try_kernels(arch: Arch) -> Outcome:
    if arch == "cuda" and (obstacle := cuda_obstacle()):
        return Outcome(absent=obstacle)
    hardware = start_kernels(arch)
    with TemporaryDirectory(prefix="nerfsmith-") as temporary:
        dataset, folder = Path(temporary, "dataset"), Path(temporary, "run")
        camera = _write_ball(dataset)
        settings = TrainSettings(steps=STEPS, device="cuda" if arch == "cuda" else "cpu")
        follow(train(Train(dataset, folder, settings)), quiet=True)
        picture = Renderer.from_run(Run.open(folder), hardware).rgba(camera)
        if (error := _difference(picture, ball_seen_by(camera))) > LEARNING_TOLERANCE:
            return Outcome(hardware.description, f"it did not learn a plain ball, being {error:.1f}/255 off")
        if hardware.is_gpu:
            on_cpu = Renderer.from_run(Run.open(folder), start_kernels("cpu")).rgba(camera)
            if (error := _difference(picture, on_cpu)) > AGREEMENT_TOLERANCE:
                return Outcome(hardware.description, f"its picture is {error:.1f}/255 off the CPU's")
    return Outcome(hardware.description)


def ball_seen_by(camera: Camera) -> Pixels:
    """A ball that is coloured by its normals."""
    x, y = np.meshgrid(np.arange(SIDE) + 0.5 - camera.centre_x, camera.centre_y - 0.5 - np.arange(SIDE))
    sight = np.dstack([x / camera.focal_x, y / camera.focal_y, -np.ones_like(x)]) @ camera.camera_to_world[:3, :3].T
    sight /= np.linalg.norm(sight, axis=2, keepdims=True)
    to_centre = CENTRE - camera.position
    along = sight @ to_centre
    half_chord_squared = RADIUS**2 - (to_centre @ to_centre - along**2)
    normals = (sight * (along - np.sqrt(half_chord_squared.clip(0)))[..., None] - to_centre) / RADIUS
    return (np.dstack([0.5 + 0.45 * normals.clip(-1, 1), half_chord_squared > 0]) * 255).round().astype(np.uint8)


def _write_ball(folder: Path) -> Camera:
    """Returns a camera that the dataset lacks."""
    places = [4 * way / np.linalg.norm(way) for way in np.random.default_rng(0).normal(size=(25, 3))]
    *cameras, held_out = (Camera.from_angle(look_at(place, np.zeros(3)), SIDE, SIDE, 0.7) for place in places)
    views = [View(camera, image_path(folder, "train", number)) for number, camera in enumerate(cameras)]
    (folder / "train").mkdir(parents=True)
    for view in views:
        Image.fromarray(ball_seen_by(view.camera)).save(view.image)
    write_synthetic(folder, Dataset({"train": views}))
    return held_out


def _difference(first: Pixels, second: Pixels) -> float:
    """The mean over the pixels in which either shows much of anything."""
    a, b = (np.dstack([each[..., :3] * (each[..., 3:] / 255), each[..., 3]]) for each in (first, second))
    return float(np.abs(a - b)[np.maximum(a[..., 3], b[..., 3]) > 127].mean())


if __name__ == "__main__":
    print(json.dumps(asdict(try_kernels("cuda" if sys.argv[1] == "cuda" else "cpu"))))
