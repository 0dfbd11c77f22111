"""Each preset, trained and rendered on every architecture."""

from dataclasses import replace

import numpy as np
import pytest
import torch

from nerfsmith.backend.config.grid import GridConfig
from nerfsmith.backend.config.train import TrainSettings
from nerfsmith.backend.core.metrics import psnr
from nerfsmith.backend.data.scene_description import describe_scene
from nerfsmith.backend.fields import presets
from nerfsmith.backend.fields.nerf import recipes
from nerfsmith.backend.io.dataset_loader import read_dataset
from nerfsmith.backend.io.images import on_background, read_rgba
from nerfsmith.backend.render.renderer import Renderer
from nerfsmith.backend.runtime.console import run_in_terminal
from nerfsmith.backend.runtime.devices import start_kernels
from nerfsmith.backend.train.job import load_images


@pytest.fixture(autouse=True)
def small_batches(monkeypatch, arch):
    """The real recipes on fewer rays and narrower layers, so that two CPU cores can run them."""
    monkeypatch.setitem(recipes.RELEASED, "synthetic", recipes.Recipe(rays=32, coarse_samples=16, fine_samples=16))
    narrow = replace(recipes.PROPOSAL_CPU, rays=128, width=128, proposal_fraction=0.4)
    monkeypatch.setattr(presets, "PROPOSAL_CPU", narrow)
    rays = 1024 if arch == "cuda" else 64  # with Vulkan, the networks run on the CPU
    monkeypatch.setattr(presets, "PROPOSAL_GPU", replace(recipes.PROPOSAL_GPU, rays=rays, proposal_fraction=0.4))


@pytest.fixture
def quick_compilation(hardware, preset):
    """With bounds checks, the CPU's splat kernels take many times as long to compile. A slow test runs them so."""
    if restarts := (hardware.arch, preset) == ("cpu", "splats"):
        start_kernels("cpu")
    yield
    if restarts:
        start_kernels("cpu", check_out_of_bound=True)


def fit(hardware, folder, steps, **options):
    settings, generator = TrainSettings(**options), torch.Generator(hardware.device).manual_seed(0)
    dataset = read_dataset(folder)
    scene = describe_scene(dataset, settings)
    images = run_in_terminal(load_images(settings, dataset, scene, hardware), quiet=True)
    sizes = {name: replace(getattr(GridConfig, name), max_batch_size=1024) for name in ("cpu", "cuda")}
    field = presets.create_field(settings, GridConfig(**sizes), dataset, scene, images, hardware, generator)
    field.start_training(images)
    for step in range(steps):
        generator.manual_seed(step)
        field.train_step(step, step / steps, generator)
    return Renderer(field), dataset.splits["test"][0], settings


def score(renderer, view):
    return psnr(on_background(renderer.rgba(view.camera)), on_background(read_rgba(view.image)))


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize(("preset", "steps", "floor"), [("fast", 400, 30), ("nerf", 500, 25), ("splats", 150, 33)])
def test_learns_colour_and_depth_at_any_scale_and_place(hardware, balls, tmp_path, monkeypatch, preset, steps, floor):
    if hardware.arch == "vulkan":  # a GPU's samples would take minutes on the CPU, so only the short test has them
        monkeypatch.setattr(presets, "PROPOSAL_GPU", presets.PROPOSAL_CPU)
    shift = np.array([300.0, -50.0, 20.0])
    renderer, view, _ = fit(hardware, balls.write(tmp_path, (96, 96), scale=100.0, shift=shift), steps, preset=preset)
    assert score(renderer, view) > floor

    pose = view.camera.camera_to_world.copy()
    pose[:3, 3] = (pose[:3, 3] - shift) / 100
    truth, depth = balls.trace(pose, 96, 96)
    rendered = renderer.field.render(view.camera)
    error = rendered.depth.cpu().numpy() / 100 - depth
    assert np.median(np.abs(error[truth[..., 3] > 0])) < 0.1  # the larger ball's radius is 0.6
    assert rendered.depth.isfinite().all()


def test_paper_learns(hardware, balls_dataset):
    if hardware.arch == "vulkan":
        pytest.skip("paper runs no kernel but the one that casts rays")
    assert score(*fit(hardware, balls_dataset, 400, preset="paper")[:2]) > 15


@pytest.mark.usefixtures("quick_compilation")
@pytest.mark.parametrize(("preset", "steps"), [("fast", 12), ("nerf", 12), ("paper", 12), ("splats", 150)])
def test_no_tensor_is_made_without_its_device(hardware, balls_dataset, preset, steps):
    """A tensor that takes the default device would be on the wrong one for a GPU. Here it has no data, and fails."""
    with torch.device("meta"):
        renderer, view, settings = fit(hardware, balls_dataset, steps, preset=preset)
        camera = view.camera.downscaled(3)
        picture = renderer.rgba(camera)
        for resumable in (False, True):
            state = {name: value.cpu() for name, value in renderer.field.state(resumable).items()}
            restored = Renderer(presets.restore_field(settings, GridConfig(), renderer.field.space, state, hardware))
            assert psnr(on_background(restored.rgba(camera)), on_background(picture)) > 45
        if preset == "splats":
            assert restored.field.schedule.steps_at_densify > 0  # so Gaussians were seeded, trained and split
        else:
            assert restored.field.density(torch.zeros(4, 3, device=hardware.device)).isfinite().all()
