"""Splats from each kind of run, drawn by the plain torch rasteriser and compared with the run's own render."""

import shutil
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from scipy.ndimage import gaussian_filter

import nerfsmith
from nerfsmith.backend.config.results import ExportSettings
from nerfsmith.backend.core.rays import RenderOutput
from nerfsmith.backend.fields.splats.gaussians import PIXEL_VARIANCE
from nerfsmith.backend.fields.splats.torch_rasteriser import rasterise
from nerfsmith.backend.io.srgb import linear_to_srgb
from nerfsmith.backend.jobs.export.splats import fitting
from nerfsmith.backend.protocol.requests import Train
from nerfsmith.backend.render.renderer import Renderer
from nerfsmith.backend.runs.run import Run
from nerfsmith.backend.runtime.devices import select_hardware
from nerfsmith.backend.runtime.events import run_to_end
from nerfsmith.backend.train.job import train

STORED = Path(__file__).parents[4] / "fixtures" / "version_2"


@pytest.fixture(autouse=True)
def ticking_clock(monkeypatch):
    """Each reading is a millisecond after the last, so a fit takes the same steps on a busy machine."""
    ticks = count(step=1e-3)
    monkeypatch.setattr(fitting, "time", SimpleNamespace(monotonic=ticks.__next__, perf_counter=ticks.__next__))


def fit(folder, **settings):
    run = Run.open(folder)
    field = Renderer.from_run(run, select_hardware("cpu")).field
    gaussians = run_to_end(fitting.splats_of(run, field, ExportSettings(splats=True, seconds=0.5, **settings)))
    return gaussians, field, run.read_cameras().splits["test"][0].camera


def agreement(gaussians, field, camera, as_cycles=False):
    """Return the PSNR between the splats and the field, on white."""
    size = [(3 if as_cycles else 1) * side for side in (camera.width, camera.height)]
    drawn = rasterise(gaussians, field.space.to_field(camera.resized(*size)), 0.0, as_cycles, as_cycles)
    if as_cycles:  # Blender filters the blended picture, and writes sRGB with straight alpha
        sigma = 3 * (PIXEL_VARIANCE * 8 / 9) ** 0.5
        channels = (gaussian_filter(each, sigma, axes=(0, 1))[1::3, 1::3] for each in vars(drawn).values())
        drawn = RenderOutput(*map(torch.tensor, channels))
        alpha = drawn.opacity[..., None].clamp_min(1e-6)
        drawn = RenderOutput(
            alpha * torch.tensor(linear_to_srgb((drawn.colour / alpha).numpy())), alpha[..., 0], drawn.depth
        )
    ours, theirs = (image.colour + 1 - image.opacity[..., None] for image in (drawn, field.render(camera)))
    assert (1 - theirs).square().mean() > 0.01  # an empty image would score under 20 dB
    return float(-10 * (ours - theirs).square().mean().log10())


def test_splats_are_fitted_to_a_grid(balls_run):
    gaussians, *run = fit(balls_run, max_splats=800)
    assert 100 < len(gaussians) <= 800 and agreement(gaussians, *run) > 28


@pytest.mark.parametrize("preset", ["fast", "nerf", "paper"])
def test_splats_are_fitted_to_a_stored_run_without_its_dataset(tmp_path, preset):
    gaussians, *run = fit(shutil.copytree(STORED / preset, tmp_path / "alone" / "run"), max_splats=500)
    assert len(gaussians) <= 500 and agreement(gaussians, *run) > 25


def test_a_run_of_splats_gives_its_own_unless_they_are_too_many(balls_splats_run):
    own, field, camera = fit(balls_splats_run)
    assert torch.equal(own.positions, field.rasteriser.tables.gaussians().positions)
    assert agreement(own, field, camera) > 40
    fewer, field, _ = fit(balls_splats_run, max_splats=len(own) // 2)
    assert len(fewer) <= len(own) // 2 and agreement(fewer, field, camera) > 28
    assert torch.equal(own.positions, field.rasteriser.tables.gaussians().positions)  # a viewport may still show it


def test_splats_for_blender_are_right_in_linear_light(balls_splats_run):
    (own, field, camera), (fitted, *_) = fit(balls_splats_run), fit(balls_splats_run, viewer="blender")
    before, after = (agreement(gaussians, field, camera, as_cycles=True) for gaussians in (own, fitted))
    assert after > max(30, before + 1)


def test_a_run_that_stopped_with_its_grid_gives_a_web_page(balls_dataset, tmp_path):
    calls, settings = count(), nerfsmith.TrainSettings("splats", steps=1000, device="cpu")
    run_to_end(train(Train(balls_dataset, tmp_path / "run", settings), lambda: next(calls) >= 25))
    result = nerfsmith.export(tmp_path / "run", tmp_path / "page.html", seconds=0.1, max_splats=300, quiet=True)
    assert 100 < result["splats"] <= 300 and (tmp_path / "page.html").stat().st_size > 300 * 10
