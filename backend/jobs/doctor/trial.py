"""A self-test of one device's kernels: a short training run on a ball, checked against an analytic image.

`runtime/gpu_check.py` runs this module as a program, which prints its outcome as JSON.
"""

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
from ...runtime.console import run_in_terminal
from ...runtime.devices import Arch, Hardware, start_kernels, why_cuda_is_unusable
from ...runtime.gpu_check import TrialResult
from ...train.job import train
from .splat_trial import train_splats

IMAGE_SIDE, STEPS = 32, 200
BALL_CENTRE, BALL_RADIUS = np.array([0.2, -0.1, 0.1]), 0.9
# These limit the mean absolute error of colour and alpha, on a scale of 0 to 255.
LEARNING_TOLERANCE = 15.0  # against the true image. The error is about 25 before training, and 6 after it
AGREEMENT_TOLERANCE = 2.0  # between a GPU's render and the CPU's


def train_and_check(arch: Arch) -> TrialResult:
    """Train on `arch`, and compare a held-out render with the true image. A GPU must also agree with the CPU."""
    if arch == "cuda" and (reason := why_cuda_is_unusable()):
        return TrialResult(absent=reason)
    hardware, (*cameras, camera) = start_kernels(arch), _ball_cameras()
    with TemporaryDirectory(prefix="nerfsmith-") as temporary:
        dataset, folder = Path(temporary, "dataset"), Path(temporary, "run")
        _write_ball_dataset(dataset, cameras)
        settings = TrainSettings(steps=STEPS, device="cuda" if arch == "cuda" else "cpu")
        run_in_terminal(train(Train(dataset, folder, settings)), quiet=True)
        rendered = Renderer.from_run(Run.open(folder), hardware).rgba(camera)
        if (error := _mean_error(rendered, _trace_ball(camera))) > LEARNING_TOLERANCE:
            return TrialResult(hardware.description, f"it did not learn a plain ball, being {error:.1f}/255 off")
        if hardware.is_gpu:
            if fault := splats_fault(hardware):
                return TrialResult(hardware.description, fault)
            on_cpu = Renderer.from_run(Run.open(folder), start_kernels("cpu")).rgba(camera)
            if (error := _mean_error(rendered, on_cpu)) > AGREEMENT_TOLERANCE:
                return TrialResult(hardware.description, f"its picture is {error:.1f}/255 off the CPU's")
    return TrialResult(hardware.description)


def splats_fault(hardware: Hardware) -> str:
    """Return what is wrong with the device's Gaussian splats, or an empty string."""
    *cameras, held_out = _ball_cameras()
    rendered, by_torch = train_splats(cameras, [_trace_ball(camera) for camera in cameras], held_out, hardware)
    if (error := _mean_error(rendered, _trace_ball(held_out))) > LEARNING_TOLERANCE:
        return f"its splats did not learn a plain ball, being {error:.1f}/255 off"
    if (error := _mean_error(rendered, by_torch)) > AGREEMENT_TOLERANCE:
        return f"its picture of splats is {error:.1f}/255 off plain torch's"
    return ""


def _trace_ball(camera: Camera) -> Pixels:
    """Ray trace the ball, which is coloured by its normals. This uses none of the kernels that are under test."""
    x, y = np.meshgrid(np.arange(IMAGE_SIDE) + 0.5 - camera.centre_x, camera.centre_y - 0.5 - np.arange(IMAGE_SIDE))
    viewdirs = np.dstack([x / camera.focal_x, y / camera.focal_y, -np.ones_like(x)]) @ camera.camera_to_world[:3, :3].T
    viewdirs /= np.linalg.norm(viewdirs, axis=2, keepdims=True)
    to_centre = BALL_CENTRE - camera.position
    closest_t = viewdirs @ to_centre
    half_chord_squared = BALL_RADIUS**2 - (to_centre @ to_centre - closest_t**2)
    normals = (viewdirs * (closest_t - np.sqrt(half_chord_squared.clip(0)))[..., None] - to_centre) / BALL_RADIUS
    return (np.dstack([0.5 + 0.45 * normals.clip(-1, 1), half_chord_squared > 0]) * 255).round().astype(np.uint8)


def _ball_cameras() -> list[Camera]:
    """The last of these is held out."""
    positions = [
        4 * direction / np.linalg.norm(direction) for direction in np.random.default_rng(0).normal(size=(25, 3))
    ]
    return [Camera.from_angle(look_at(position, np.zeros(3)), IMAGE_SIDE, IMAGE_SIDE, 0.7) for position in positions]


def _write_ball_dataset(folder: Path, cameras: list[Camera]) -> None:
    views = [View(camera, image_path(folder, "train", number)) for number, camera in enumerate(cameras)]
    (folder / "train").mkdir(parents=True)
    for view in views:
        Image.fromarray(_trace_ball(view.camera)).save(view.image)
    write_synthetic(folder, Dataset({"train": views}))


def _mean_error(first: Pixels, second: Pixels) -> float:
    """Return the mean absolute difference of premultiplied RGBA, over the pixels where either alpha is above half."""
    a, b = (np.dstack([each[..., :3] * (each[..., 3:] / 255), each[..., 3]]) for each in (first, second))
    return float(np.abs(a - b)[np.maximum(a[..., 3], b[..., 3]) > 127].mean())


if __name__ == "__main__":
    print(json.dumps(asdict(train_and_check("cuda" if sys.argv[1] == "cuda" else "cpu"))))
