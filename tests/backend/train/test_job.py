import json
import shutil
import signal
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
from PIL import Image
from safetensors.torch import load_file

import nerfsmith
from nerfsmith.backend.config.train import TrainSettings
from nerfsmith.backend.fields import presets
from nerfsmith.backend.io.images import on_background
from nerfsmith.backend.protocol.requests import Train
from nerfsmith.backend.render.renderer import Renderer
from nerfsmith.backend.runs.run import Run
from nerfsmith.backend.runtime.console import run_in_terminal
from nerfsmith.backend.train import job as training

TINY = nerfsmith.Method(width=16, rays=16)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs CUDA")


def train_part(dataset, out, stop_after, **settings):
    calls = iter(range(10**6))
    job = training.train(Train(dataset, out, TrainSettings(**settings)), lambda: next(calls) >= stop_after)
    return run_in_terminal(job, quiet=True)


def position(run):
    step, _, progress, _ = load_file(run / "resume.safetensors")["position"].tolist()
    return step, progress


def test_a_resumed_paper_run_ends_with_the_weights_of_an_unbroken_one(balls_dataset, tmp_path, monkeypatch):
    monkeypatch.setitem(presets.RELEASED, "synthetic", presets.Recipe(rays=16, width=32))
    nerfsmith.train(balls_dataset, tmp_path / "whole", preset="paper", steps=5, device="cpu", quiet=True)
    assert not train_part(balls_dataset, tmp_path / "parts", 2, preset="paper", steps=5, device="cpu")["finished"]
    assert position(tmp_path / "parts") == (2, 0.4)
    assert nerfsmith.train(balls_dataset, tmp_path / "parts", resume=True, device="cpu", quiet=True)["steps"] == 5
    whole, parts = ((tmp_path / name / "field.safetensors").read_bytes() for name in ("whole", "parts"))
    assert parts == whole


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
    monkeypatch.setitem(presets.RELEASED, "synthetic", presets.Recipe(rays=16, width=32))
    monkeypatch.setattr(presets, "PROPOSAL_CPU", replace(presets.PROPOSAL_CPU, rays=64, width=64))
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


def test_a_centre_may_be_an_array_or_a_list(balls_dataset, tmp_path):
    nerfsmith.train(balls_dataset, tmp_path, steps=2, centre=np.zeros(3), radius=np.float32(2), quiet=True)
    assert Run.open(tmp_path).config.settings.centre == (0, 0, 0)
    again = nerfsmith.train(balls_dataset, tmp_path, resume=True, steps=3, centre=[0, 0, 0], radius=2, quiet=True)
    assert again["steps"] == 3


@pytest.mark.skipif(sys.platform == "win32", reason="sends signals")
@pytest.mark.parametrize(("sent", "status"), [("SIGINT", 130), pytest.param("SIGTERM", -15, marks=pytest.mark.slow)])
def test_a_signal_saves_and_odd_names_work(balls_dataset, tmp_path, sent, status):
    dataset, run = '-它\'s "data" $(x)', tmp_path / "--запуск; [1] *"
    shutil.copytree(balls_dataset, tmp_path / dataset)
    command = [sys.executable, "-m", "nerfsmith", "train", f"./{dataset}", f"--out={run.name}", "--steps", "1000000"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True, cwd=tmp_path) as process:
        next(line for line in process.stderr if line.startswith("Training  "))
        process.send_signal(getattr(signal, sent))
        if sent == "SIGTERM":  # as from a scheduler, and then from torchrun
            time.sleep(0.002)
            process.send_signal(signal.SIGTERM)
        rest = process.stderr.read()
    assert process.returncode == status
    assert "--resume" in rest and "Traceback" not in rest
    assert "training PSNR" in rest
    assert nerfsmith.evaluate(run, split="val", quiet=True)["views"] == 2
    step, progress = position(run)
    assert step > 1 and progress == step / 1_000_000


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
    nerfsmith.train(balls_dataset, run, overwrite=True, steps=20, quiet=True)
    assert position(run) == (20, 1)
    assert (run / "notes.txt").read_text() == "mine"


def test_a_bad_image_is_named_before_an_earlier_run_is_touched(balls_dataset, balls_run, tmp_path):
    dataset, run = shutil.copytree(balls_dataset, tmp_path / "data"), shutil.copytree(balls_run, tmp_path / "run")
    image = dataset / "train" / "r_7.png"
    image.write_bytes(image.read_bytes()[:200] + image.read_bytes()[-12:])  # Only decoding finds this damage.
    with pytest.raises(nerfsmith.UserError, match=r"r_7\.png.*cannot be read"):
        nerfsmith.train(dataset, run, overwrite=True, steps=20, quiet=True)
    assert position(run) == (300, 1)


@pytest.mark.parametrize("train_on_all", [False, True])
def test_views_are_held_out_and_said_to_be_unless_all_are_asked_for(balls_dataset, tmp_path, capsys, train_on_all):
    dataset = shutil.copytree(balls_dataset, tmp_path / "data", ignore=shutil.ignore_patterns("*val*", "*test*"))
    nerfsmith.train(dataset, tmp_path / "run", preset="paper", method=TINY, steps=1, train_on_all=train_on_all)
    assert ("8th" in capsys.readouterr().err) != train_on_all
    assert len(Run.open(tmp_path / "run").read_cameras().splits["train"]) == (30 if train_on_all else 26)
    assert nerfsmith.train(dataset, tmp_path / "run", resume=True, steps=2, quiet=True)["steps"] == 2


@pytest.mark.filterwarnings("error")
def test_numpy_scalars_as_settings_are_stored_as_plain_values(balls_dataset, tmp_path):
    numbers = {"steps": np.int64(1), "seed": np.int64(3), "checkpoint_seconds": np.float32(2)}
    nerfsmith.train(balls_dataset, tmp_path, preset="paper", method=TINY, quiet=True, **numbers)
    stored = json.loads((tmp_path / "config.json").read_text())["settings"]
    assert [stored[name] for name in numbers] == [1, 3, 2]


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
    run_in_terminal(training.train(Train(balls_dataset, run, overwrite=True), lambda: True), quiet=True)
    assert position(run) == (300, 1)


def test_the_held_out_score_is_that_of_eval_on_fewer_rays(balls_dataset, tmp_path):
    job = training.train(Train(balls_dataset, tmp_path, TrainSettings(steps=60, device="cpu")), score_held_out=True)
    quick = run_in_terminal(job, quiet=True)["held_out_psnr"]
    assert quick == pytest.approx(nerfsmith.evaluate(tmp_path, split="val", quiet=True)["psnr"], abs=0.7)


def test_a_coarse_only_run_saves_and_resumes(balls_dataset, tmp_path):
    train_part(balls_dataset, tmp_path, 2, preset="paper", steps=4, method=replace(TINY, fine_samples=0))
    assert nerfsmith.train(balls_dataset, tmp_path, resume=True, quiet=True)["steps"] == 4
    assert not any("fine" in name for name in load_file(tmp_path / "resume.safetensors"))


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
    assert "), as " in capsys.readouterr().err


@pytest.mark.gpu
@needs_cuda
def test_auto_takes_the_gpu_and_says_so(balls_dataset, tmp_path, capsys):
    nerfsmith.train(balls_dataset, tmp_path, steps=1)
    assert f"on CUDA ({torch.cuda.get_device_name()})" in capsys.readouterr().err


def test_nerf_stopped_before_its_networks_begin_renders_the_grid_that_was_shown(balls_dataset, tmp_path):
    shown, calls = [], iter(range(10**6))
    request = Train(balls_dataset, tmp_path, TrainSettings("nerf", steps=2000, device="cpu", method=TINY))
    job = training.train(request, lambda: next(calls) >= 80, on_step=lambda run, field: shown.append(field) or 0)
    assert run_in_terminal(job, quiet=True)["steps"] == 80
    saved = nerfsmith.load_run(tmp_path, device="cpu")
    camera = saved.cameras["test"][0]
    then, now = on_background(Renderer(shown[0]).rgba(camera)), on_background(saved.render(camera).rgba)
    assert then.min() < 0.4 and np.abs(now - then).mean() < 0.003
    inside_and_outside = torch.tensor([[0.0, 0, 0], [9, 9, 9]])
    torch.testing.assert_close(shown[0].density(inside_and_outside), shown[0].proposal.density(inside_and_outside))


def test_a_resumed_grid_goes_on_with_its_mlps_adam_state(balls_dataset, balls_run, tmp_path):
    run = shutil.copytree(balls_run, tmp_path / "run")
    nerfsmith.train(balls_dataset, run, resume=True, steps=301, quiet=True)
    before, after = (load_file(each / "resume.safetensors") for each in (balls_run, run))
    assert after["field.moments.mlp.step"] == 301
    moments = [each["field.moments.mlp.exp_avg_sq"] for each in (before, after)]
    assert moments[0].sum() > 0 and (moments[1] >= 0.98 * nerfsmith.GridConfig().mlp_beta2 * moments[0]).all()


def test_a_setting_counts_on_resuming_even_if_it_equals_the_default(balls_dataset, tmp_path, capsys):
    nerfsmith.train(balls_dataset, tmp_path, preset="paper", method=TINY, steps=1, downscale=4, checkpoint_seconds=5)
    for name, default in (("downscale", 1), ("preset", "fast")):
        with pytest.raises(nerfsmith.UserError, match=f"trained with {name}"):
            nerfsmith.train(balls_dataset, tmp_path, resume=True, steps=2, **{name: default})
    nerfsmith.train(balls_dataset, tmp_path, resume=True, preset="paper", width=16, steps=2, checkpoint_seconds=60)
    assert Run.open(tmp_path).config.settings.checkpoint_seconds == 60
    assert "keeps its own downscale 4, rays 16." in capsys.readouterr().err
