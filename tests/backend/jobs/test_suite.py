"""The `suite` and `ablate` jobs."""

import itertools
import json
import shutil
import sys

import pytest
from PIL import Image
from pydantic import TypeAdapter
from safetensors.torch import load_file

import nerfsmith
from nerfsmith.backend.cli import training as cli
from nerfsmith.backend.fields.nerf.recipes import Recipe
from nerfsmith.backend.jobs.suite import Experiment
from nerfsmith.backend.runtime.events import Notice
from nerfsmith.backend.runtime.process_group import SINGLE_PROCESS
from nerfsmith.backend.train import job as training


def test_all_nine_rows_train_their_own_networks_and_are_not_trained_twice(balls_dataset, tmp_path, monkeypatch):
    counts, load = [], training.load_training_images
    monkeypatch.setattr(
        training, "load_training_images", lambda views, *rest: counts.append(len(views)) or load(views, *rest)
    )
    options = {"steps": 2, "downscale": 3, "every": 3, "method": nerfsmith.Method(width=16, rays=16), "quiet": True}
    rows = nerfsmith.ablate(balls_dataset, tmp_path, **options)
    assert [row["paper_lego_psnr"] for row in rows] == [26.38, 27.75, 29.93, 31.42, 27.97, 31.53, 30.77, 32.5, 32.54]
    assert counts == [30, 30, 30, 30, 25, 30, 30, 30, 30]
    found = []
    for row in rows:
        state = load_file(tmp_path / row["ablation"] / "field.safetensors")
        recipe = TypeAdapter(Recipe).validate_json(state["recipe"].numpy().tobytes())
        direction = state["model.coarse.view.weight"].shape[1] - 16 if "model.coarse.view.weight" in state else 0
        position = state["model.coarse.trunk.0.weight"].shape[1]
        found.append((position, direction, recipe.coarse_samples, "model.fine.colour.bias" in state))
    complete = (63, 27, 64, True)
    assert found[:4] == [(3, 0, 256, False), (3, 3, 64, True), (63, 0, 64, True), (63, 27, 256, False)]
    assert found[4:] == [complete, complete, (33, 15, 64, True), (93, 39, 64, True), complete]
    assert [row["psnr"] for row in nerfsmith.ablate(balls_dataset, tmp_path, **options)] == [
        row["psnr"] for row in rows
    ]
    assert len(counts) == 9


def test_a_suite_prints_its_scores_beside_the_papers_and_names_what_failed(balls_dataset, tmp_path, capsys):
    folders = [shutil.copytree(balls_dataset, tmp_path / name) for name in ("a/lego", "b/Ship", "b/lego.v2")]
    out, settings = tmp_path / "out", nerfsmith.TrainSettings(steps=40, downscale=2)
    cli.suite(tuple(folders[:2]), out, settings)
    scores = [nerfsmith.evaluate(out / name, quiet=True)["psnr"] for name in ("lego", "Ship")]
    _, lego, ship, mean = (line.split() for line in capsys.readouterr().out.splitlines()[:4])
    assert lego[:4] + lego[5:6] + lego[7:] == ["lego", "3", "24×24", "40", f"{scores[0]:.2f}", "32.54", "0.961"]
    assert ship[-2:] == ["28.65", "0.856"]
    assert (float(mean[2]), float(mean[4])) == pytest.approx((sum(scores) / 2, 30.595), abs=0.006)

    trained = (out / "lego" / "field.safetensors").read_bytes()
    (folders[2] / "transforms_train.json").write_text("{")
    with pytest.raises(nerfsmith.UserError, match=r"1 of 3 rows failed.\n  lego.v2: .*not valid JSON"):
        cli.suite(tuple(folders), out, settings)
    assert "Mean" not in capsys.readouterr().out and (out / "lego" / "field.safetensors").read_bytes() == trained
    with pytest.raises(nerfsmith.UserError, match=r"trained with the preset fast\. Give that --preset"):
        nerfsmith.suite(folders[:1], out, preset="nerf")


def test_a_mistyped_dataset_is_refused_before_any_is_trained(balls_dataset, tmp_path):
    with pytest.raises(nerfsmith.UserError, match="nowhere is not a folder"):
        nerfsmith.suite([balls_dataset, tmp_path / "nowhere"], tmp_path / "out")
    assert not (tmp_path / "out").exists()


SMALL = {"preset": "paper", "steps": 2, "downscale": 3, "every": 3, "width": 16, "layers": 2, "rays": 16}


def test_a_suite_keeps_its_earlier_scores_and_never_replaces_another_file(balls_dataset, tmp_path, monkeypatch):
    out, other = tmp_path / "out", shutil.copytree(balls_dataset, tmp_path / "other")
    rows = nerfsmith.suite([balls_dataset], out, **SMALL)
    written = (out / "suite.json").read_bytes()
    with pytest.raises(nerfsmith.UserError, match="preset paper"):
        nerfsmith.suite([balls_dataset], out, preset="nerf")
    monkeypatch.setattr(sys, "argv", ["nerfsmith", "suite", "--downscale=1"])
    with pytest.raises(nerfsmith.UserError, match="trained with downscale 3"):
        cli.suite((balls_dataset,), out, nerfsmith.TrainSettings("paper"))
    assert (out / "suite.json").read_bytes() == written
    rows += nerfsmith.suite([other], out, **SMALL)
    assert json.loads((out / "suite.json").read_text()) == rows and rows[0]["psnr"] > 3

    (other / "suite.json").write_text('[{"dataset": "mine", "psnr": 30}]')
    with pytest.raises(nerfsmith.UserError, match="not written by nerfsmith"):
        nerfsmith.suite([balls_dataset], other, **SMALL)
    assert (other / "suite.json").read_text() == '[{"dataset": "mine", "psnr": 30}]'


def test_an_interrupted_suite_gives_one_way_to_carry_on(balls_dataset, tmp_path):
    settings = nerfsmith.TrainSettings("paper", steps=9, method=nerfsmith.Method(width=16, rays=16))
    experiment, calls = Experiment(tmp_path, settings, nerfsmith.EvalSettings(), None), itertools.count()
    events = experiment.suite([balls_dataset], lambda: next(calls) > 1, SINGLE_PROCESS)
    notices = [event.text for event in events if isinstance(event, Notice)]
    assert notices[-2:] == ["Stopped at 22% and saved.", "The same command carries on with this suite."]


def test_a_row_keeps_its_trainings_warnings_when_it_is_scored_again(balls_dataset, tmp_path, monkeypatch, capsys):
    dataset, out = shutil.copytree(balls_dataset, tmp_path / "balls"), tmp_path / "out"
    Image.new("RGBA", (48, 48)).save(dataset / "train" / "r_4.png")
    monkeypatch.setattr(training.CollapseMonitor, "fits", property(lambda _: True, lambda *_: None), raising=False)
    monkeypatch.setattr(training.ViewCheck, "final_warnings", lambda *_: ["The field is not right."])
    for _ in range(2):
        (row,) = nerfsmith.suite([dataset], out, **SMALL)
        assert (row["left_out"], row["warnings"]) == (["r_4.png"], ["The field is not right."])
        assert json.loads((out / "suite.json").read_text()) == [row]
    cli.suite((dataset,), out, nerfsmith.TrainSettings("paper"))
    printed = capsys.readouterr().out.splitlines()
    assert printed[-2:] == ["balls: Views left out of training: r_4.png.", "balls: The field is not right."]
