import json
import shutil
import signal
import subprocess
import sys
from dataclasses import replace

import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import nerfsmith
from nerfsmith.backend import budget, presets, trainer, training
from nerfsmith.backend.console import follow
from nerfsmith.backend.grid.field import GridField
from nerfsmith.backend.messages import Train
from nerfsmith.backend.settings import TrainSettings

needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def train_part(dataset, out, stop_after, **settings):
    calls = iter(range(10**6))
    job = training.train(Train(dataset, out, TrainSettings(**settings)), lambda: next(calls) >= stop_after)
    return follow(job, quiet=True)


def position(run):
    step, _, progress, _ = load_file(run / "resume.safetensors")["position"].tolist()
    return step, progress


def test_a_resumed_paper_run_ends_with_the_weights_of_an_unbroken_one(balls_dataset, tmp_path, monkeypatch):
    monkeypatch.setitem(presets.RELEASED, "synthetic", presets.Recipe(rays=16))
    nerfsmith.train(balls_dataset, tmp_path / "whole", preset="paper", steps=5, device="cpu", quiet=True)
    assert not train_part(balls_dataset, tmp_path / "parts", 2, preset="paper", steps=5, device="cpu")["finished"]
    assert position(tmp_path / "parts") == (2, 0.4)
    assert nerfsmith.train(balls_dataset, tmp_path / "parts", resume=True, device="cpu", quiet=True)["steps"] == 5
    whole, parts = (load_file(tmp_path / name / "field.safetensors") for name in ("whole", "parts"))
    torch.testing.assert_close(parts, whole, rtol=0, atol=0)


@pytest.mark.parametrize(
    "devices",
    [
        ("cpu", "cpu"),
        pytest.param(("cpu", "cuda"), marks=[pytest.mark.gpu, needs_cuda]),
        pytest.param(("cuda", "cpu"), marks=[pytest.mark.gpu, needs_cuda]),
    ],
    ids="-then-".join,
)
@pytest.mark.parametrize(("preset", "steps"), [("fast", 200), ("nerf", 100), ("paper", 6)])
def test_a_stopped_run_carries_on_from_where_it_was(balls_dataset, tmp_path, monkeypatch, preset, steps, devices):
    monkeypatch.setitem(presets.RELEASED, "synthetic", presets.Recipe(rays=16))
    monkeypatch.setattr(presets, "GUIDED_CPU", replace(presets.GUIDED_CPU, rays=64))
    train_part(balls_dataset, tmp_path, steps - 2, preset=preset, steps=steps, device=devices[0], downscale=3)
    before = nerfsmith.evaluate(tmp_path, split="val", device=devices[0], quiet=True)["psnr"]
    assert nerfsmith.evaluate(tmp_path, split="val", device=devices[1], quiet=True)["psnr"] == pytest.approx(
        before, abs=0.2
    )
    result = nerfsmith.train(balls_dataset, tmp_path, resume=True, device=devices[1], quiet=True)
    assert (result["preset"], result["steps"], result["finished"]) == (preset, steps, True)
    assert nerfsmith.evaluate(tmp_path, split="val", device=devices[1], quiet=True)["psnr"] > before - 1


def test_a_finished_run_trains_further_only_when_given_more(balls_dataset, balls_run, tmp_path):
    run = shutil.copytree(balls_run, tmp_path / "run")
    assert nerfsmith.train(balls_dataset, run, resume=True, quiet=True)["steps"] == 300
    assert nerfsmith.train(balls_dataset, run, resume=True, steps=310, quiet=True)["steps"] == 310


@pytest.mark.skipif(sys.platform == "win32", reason="sends SIGINT")
def test_ctrl_c_saves(balls_dataset, tmp_path):
    command = [sys.executable, "-m", "nerfsmith", "train", balls_dataset, "--out", tmp_path, "--steps", "1000000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        next(line for line in process.stderr if line.startswith("Training  "))
        process.send_signal(signal.SIGINT)
        rest = process.stderr.read()
    assert process.returncode == 130
    assert "--resume" in rest and "Traceback" not in rest
    assert "training PSNR" in rest
    step, progress = position(tmp_path)
    assert step > 1 and progress == step / 1_000_000


def test_a_diverged_field_is_not_saved_over_a_good_one(balls_dataset, balls_run, tmp_path, monkeypatch):
    run = shutil.copytree(balls_run, tmp_path / "run")
    monkeypatch.setattr(GridField, "fit", lambda self, batch, *_: batch.importance * float("nan"))
    monkeypatch.setattr(trainer, "CHECKPOINT_SECONDS", 0)
    with pytest.raises(nerfsmith.UserError, match="diverged"):
        nerfsmith.train(balls_dataset, run, resume=True, steps=320, quiet=True)
    assert (run / "field.safetensors").read_bytes() == (balls_run / "field.safetensors").read_bytes()


def test_a_time_budget_covers_loading_and_saving_and_the_whole_schedule(monkeypatch):
    now = [7.0]
    monkeypatch.setattr(budget.time, "monotonic", lambda: now[0])
    clock = budget.Budget(TrainSettings(seconds=100), started=0.0)
    clock.start_pace()
    clock.save_seconds = 3
    readings = []
    for now[0] in (7.0, 52.0, 97.0):
        readings.append((clock.progress(), clock.seconds_left()))
    assert readings == [(0, 93), (0.5, 48), (1, 3)]


def test_nothing_is_replaced_unasked_and_other_files_never(balls_dataset, balls_run, tmp_path):
    (tmp_path / "config.json").write_text(json.dumps({"mine": True}))
    with pytest.raises(nerfsmith.UserError, match="not a run"):
        nerfsmith.train(balls_dataset, tmp_path, overwrite=True)
    run = shutil.copytree(balls_run, tmp_path / "run")
    (run / "notes.txt").write_text("mine")
    with pytest.raises(nerfsmith.UserError, match="--resume"):
        nerfsmith.train(balls_dataset, run)
    with pytest.raises(nerfsmith.UserError, match="preset fast"):
        nerfsmith.train(balls_dataset, run, resume=True, preset="nerf")
    nerfsmith.train(balls_dataset, run, overwrite=True, steps=2, quiet=True)
    assert position(run) == (2, 1)
    assert (run / "notes.txt").read_text() == "mine"


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda path: path.unlink(), "missing"),
        (lambda path: path.write_bytes(path.read_bytes()[:200]), "cannot be read"),
    ],
)
def test_a_bad_image_is_named_before_an_earlier_run_is_touched(balls_dataset, balls_run, tmp_path, damage, cause):
    dataset, run = shutil.copytree(balls_dataset, tmp_path / "data"), shutil.copytree(balls_run, tmp_path / "run")
    damage(dataset / "train" / "r_7.png")
    with pytest.raises(nerfsmith.UserError, match=rf"r_7\.png.*{cause}"):
        nerfsmith.train(dataset, run, overwrite=True, quiet=True)
    assert position(run) == (300, 1)


def test_resuming_never_restarts_over_a_field_or_takes_another_capture(balls, balls_dataset, balls_run, tmp_path):
    run = shutil.copytree(balls_run, tmp_path / "run")
    moved = balls.write(tmp_path / "same poses, but elsewhere in the scene")
    with pytest.raises(nerfsmith.UserError, match="not the dataset"):
        nerfsmith.train(moved, run, resume=True, steps=400)
    with pytest.raises(nerfsmith.UserError, match="not the dataset"):
        nerfsmith.evaluate(run, dataset=moved)
    (run / "resume.safetensors").unlink()
    with pytest.raises(nerfsmith.UserError, match="cannot train further"):
        nerfsmith.train(balls_dataset, run, resume=True)
    assert (run / "field.safetensors").read_bytes() == (balls_run / "field.safetensors").read_bytes()


def test_stopping_while_loading_leaves_the_earlier_run(balls_dataset, balls_run, tmp_path):
    run = shutil.copytree(balls_run, tmp_path / "run")
    follow(training.train(Train(balls_dataset, run, overwrite=True), lambda: True), quiet=True)
    assert position(run) == (300, 1)


def test_running_out_of_memory_is_put_in_words(balls_dataset, tmp_path, monkeypatch):
    monkeypatch.setattr(GridField, "fit", lambda *_: torch.empty(1 << 60, dtype=torch.uint8))
    with pytest.raises(nerfsmith.UserError, match="--downscale"):
        nerfsmith.train(balls_dataset, tmp_path, device="cpu", quiet=True)


def test_opaque_images_train_too(balls_dataset, tmp_path):
    dataset = shutil.copytree(balls_dataset, tmp_path / "data")
    for path in dataset.rglob("*.png"):
        Image.alpha_composite(Image.new("RGBA", (48, 48), "white"), Image.open(path)).convert("RGB").save(path)
    nerfsmith.train(dataset, tmp_path / "run", steps=200, quiet=True)
    assert nerfsmith.evaluate(tmp_path / "run", quiet=True)["psnr"] > 25


@pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without CUDA")
def test_without_cuda_auto_says_why_it_took_the_cpu_and_cuda_is_refused(balls_dataset, tmp_path, capsys):
    with pytest.raises(nerfsmith.UserError, match="CUDA cannot be used"):
        nerfsmith.train(balls_dataset, tmp_path, device="cuda")
    nerfsmith.train(balls_dataset, tmp_path, steps=1)
    assert "threads), as " in capsys.readouterr().err


@pytest.mark.gpu
@needs_cuda
def test_auto_takes_the_gpu_and_says_so(balls_dataset, tmp_path, capsys):
    nerfsmith.train(balls_dataset, tmp_path, steps=1)
    assert f"on CUDA ({torch.cuda.get_device_name()})" in capsys.readouterr().err
