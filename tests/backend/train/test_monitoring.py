"""Fields that diverge, collapse or run out of memory."""

import shutil
from pathlib import Path

import pytest
import torch
from PIL import Image

import nerfsmith
from nerfsmith.backend.fields.grid.field import GridField
from nerfsmith.backend.fields.nerf.field import NerfField
from nerfsmith.backend.runs.run import Run
from nerfsmith.backend.train import monitoring

STORED = Path(__file__).parents[2] / "fixtures" / "version_1"
DATASET = STORED / "dataset"
TINY = nerfsmith.Method(width=16, layers=2, rays=128, coarse_samples=8, fine_samples=0, crop_steps=0)


def contents(run):
    return {path: path.read_bytes() for path in run.rglob("*") if path.is_file()}


def after_each_step(monkeypatch, harm):
    fit = NerfField.fit_batch

    def harmed(self, *arguments):
        errors = fit(self, *arguments)
        with torch.no_grad():
            harm(self)
        return errors

    monkeypatch.setattr(NerfField, "fit_batch", harmed)


def empty(field):
    for network in field.model.networks:
        network.density.bias.data.fill_(-1e3)


@pytest.fixture
def run(tmp_path):
    return shutil.copytree(STORED / "paper", tmp_path / "run")


@pytest.mark.parametrize(
    ("harm", "steps", "cause"),
    [
        (lambda field: field.model.fine.colour.bias.fill_(torch.nan), 405, "diverged.*the loss"),
        (lambda field: field.model.fine.colour.bias.fill_(torch.nan), 401, "diverged.*the field"),
        (lambda field: field.optimiser.state()["fine.colour.bias.exp_avg_sq"].fill_(torch.inf), 401, "exp_avg_sq"),
        (empty, 410, "collapsed"),
    ],
)
def test_a_field_gone_bad_is_an_error_and_the_checkpoint_stays(run, monkeypatch, harm, steps, cause):
    before = contents(run)
    after_each_step(monkeypatch, harm)
    with pytest.raises(nerfsmith.UserError, match=cause):
        nerfsmith.train(DATASET, run, resume=True, steps=steps, quiet=True)
    assert contents(run) == before


def test_a_collapse_ends_a_long_run_early_and_is_saved_at_no_interval(run, monkeypatch):
    monkeypatch.setattr(monitoring, "COLLAPSED_STEPS", 40)
    monkeypatch.setattr(monitoring, "MIN_PIXELS", 128)  # one step of this run
    steps, size = iter(range(1000)), NerfField.batch_size

    def emptied_before_the_sixth_step(field, progress):
        if next(steps) == 5:
            empty(field)
        return size(field, progress)

    monkeypatch.setattr(NerfField, "batch_size", emptied_before_the_sixth_step)
    with pytest.raises(nerfsmith.UserError, match=r"collapsed.*keeps its checkpoint of step 405"):
        nerfsmith.train(DATASET, run, resume=True, steps=10**6, checkpoint_seconds=1e-6, quiet=True)
    assert nerfsmith.evaluate(run, quiet=True)["psnr"] > 16


def test_a_run_that_never_learns_is_no_success_and_replaces_no_other(run, tmp_path, monkeypatch):
    before = contents(run)
    after_each_step(monkeypatch, empty)
    options = {"preset": "paper", "method": TINY, "quiet": True}
    with pytest.raises(nerfsmith.UserError, match="collapsed"):
        nerfsmith.train(DATASET, tmp_path / "new", steps=210, **options)
    assert Run.open(tmp_path / "new").read_position().progress < 1
    with pytest.raises(nerfsmith.UserError, match=r"too short.*as it was"):
        nerfsmith.train(DATASET, run, overwrite=True, steps=10, **options)
    assert contents(run) == before


def test_a_white_subject_on_white_is_no_collapse(tmp_path):
    dataset = shutil.copytree(DATASET, tmp_path / "white")
    for path in dataset.rglob("*.png"):
        white = Image.new("RGBA", (20, 20), "white")
        white.putalpha(Image.open(path).getchannel("A"))
        white.save(path)
    assert nerfsmith.train(dataset, tmp_path / "run", preset="paper", method=TINY, steps=210, quiet=True)["finished"]


def test_running_out_of_memory_shrinks_the_batch_and_says_so(tmp_path, monkeypatch, capsys):
    fit, room = GridField.fit_batch, [1024]

    def cramped(self, batch, *rest):
        if len(batch.rays) > room[0]:
            torch.empty(1 << 60, dtype=torch.uint8)
        return fit(self, batch, *rest)

    monkeypatch.setattr(GridField, "fit_batch", cramped)
    assert nerfsmith.train(DATASET, tmp_path, steps=40, device="cpu")["psnr"] > 15
    assert "Out of memory. The grid" in capsys.readouterr().err
    before, room[0] = contents(tmp_path), 0
    with pytest.raises(nerfsmith.UserError, match=r"Out of memory.*--downscale"):
        nerfsmith.train(DATASET, tmp_path, resume=True, steps=50, quiet=True)
    assert contents(tmp_path) == before
