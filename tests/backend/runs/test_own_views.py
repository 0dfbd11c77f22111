"""A run and its dataset, after either has been changed, copied or moved."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nerfsmith
from nerfsmith.backend.runs import fingerprints
from nerfsmith.backend.runs.dataset_path import find_dataset, path_to_store
from nerfsmith.backend.runs.own_views import read_own_views
from nerfsmith.backend.runs.run import Run
from nerfsmith.backend.train import job as training

FIXTURES = Path(__file__).parents[2] / "fixtures"
TINY = {"preset": "paper", "steps": 1, "width": 16, "layers": 2, "rays": 16, "coarse_samples": 4, "fine_samples": 4}


@pytest.fixture
def data(balls_dataset, tmp_path):
    return shutil.copytree(balls_dataset, tmp_path / "data")


@pytest.fixture
def loaded(monkeypatch):
    """The names of the images that each training loads."""
    names, load = [], training.load_training_images

    def watched(views, *rest, **options):
        names.append([view.image.name for view in views])
        return load(views, *rest, **options)

    monkeypatch.setattr(training, "load_training_images", watched)
    return names


def edit(path, change):
    content = json.loads(path.read_text())
    change(content)
    path.write_text(json.dumps(content))


def recolour(paths):
    for path in paths:
        Image.fromarray(np.asarray(Image.open(path))[..., [1, 2, 0, 3]]).save(path)


def scores(run, **options):
    return {view["image"]: view["psnr"] for view in nerfsmith.evaluate(run, **options)["per_view"]}


def test_a_run_that_began_during_a_capture_keeps_its_views_and_scores_the_later_ones(
    balls_dataset, data, tmp_path, loaded, capsys
):
    for path in [*data.glob("[vt][ae]*/*.png"), *data.glob("train/r_2?.png")]:
        path.unlink()
    nerfsmith.train(data, tmp_path / "run", **TINY)
    held_out = scores(tmp_path / "run")
    assert list(held_out) == ["r_0.png", "r_8.png", "r_16.png"]
    shutil.copytree(balls_dataset, data, dirs_exist_ok=True)
    assert list(scores(tmp_path / "run")) == ["r_0.png", "r_1.png", "r_2.png"]
    nerfsmith.train(data, tmp_path / "run", resume=True, steps=2)
    assert len(loaded[0]) == 17 and loaded[1] == loaded[0]
    assert "10 training views were added" in capsys.readouterr().err


def test_a_test_split_that_is_added_later_is_scored_without_the_views_that_were_trained_on(data, tmp_path):
    test = json.loads((data / "transforms_test.json").read_text())
    for split in ("val", "test"):
        (data / f"transforms_{split}.json").unlink()
    nerfsmith.train(data, tmp_path / "run", **TINY)
    test["frames"].append(json.loads((data / "transforms_train.json").read_text())["frames"][5])
    (data / "transforms_test.json").write_text(json.dumps(test))
    assert list(scores(tmp_path / "run")) == ["r_0.png", "r_1.png", "r_2.png"]
    compared = read_own_views(Run.open(tmp_path / "run"), data).splits["test"]
    assert [view.image for view in compared] == [data / "train" / f"r_{number}.png" for number in (0, 8, 16, 24)]


@pytest.mark.parametrize("split", ["train", "test"])
@pytest.mark.parametrize("change", ["images", "cx", "k1", "poses"])
def test_other_images_or_cameras_are_refused(balls_run, data, split, change):
    def shift_poses(content):
        for frame in content["frames"]:
            frame["transform_matrix"][0][3] += 0.1

    if change == "images":
        recolour(data.glob(f"{split}/*.png"))
    else:
        edit(data / f"transforms_{split}.json", shift_poses if change == "poses" else lambda c: c.update({change: 0.1}))
    with pytest.raises(nerfsmith.UserError, match=f"not the dataset.* {split} views, it lacks 0, and 30? have another"):
        nerfsmith.evaluate(balls_run, dataset=data)


def test_a_few_lost_or_changed_views_are_named_and_left_out(balls_run, data, tmp_path, loaded, capsys):
    run, before = shutil.copytree(balls_run, tmp_path / "run"), scores(balls_run)
    (data / "train" / "r_3.png").unlink()
    recolour([data / "train" / "r_4.png", data / "test" / "r_1.png"])
    edit(data / "transforms_train.json", lambda content: content["frames"].reverse())
    assert scores(run, dataset=data) == {name: before[name] for name in ("r_0.png", "r_2.png")}
    nerfsmith.train(data, run, resume=True, steps=301)
    assert loaded == [[f"r_{number}.png" for number in range(30) if number not in (3, 4)]]
    said = capsys.readouterr().err
    assert "gone, and are left out: r_3.png" in said and "now, and are left out: r_4.png" in said


def test_images_that_are_saved_again_are_the_same_even_without_a_thumbnail_each(data, tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "MAX_THUMBNAILS", 3)
    nerfsmith.train(data, tmp_path / "run", **TINY)
    for path in data.rglob("*.png"):
        Image.open(path).copy().save(path, compress_level=0)
    found = read_own_views(Run.open(tmp_path / "run"), data)
    assert not found.notes and all(view.image.is_file() for view in found.splits["train"])


def test_a_forward_facing_dataset_may_lose_a_view_although_that_moves_its_centre(balls, tmp_path):
    balls.write_llff(data := tmp_path / "data")
    nerfsmith.train(data, tmp_path / "run", downscale=1, **TINY)
    before = scores(tmp_path / "run")
    np.save(data / "poses_bounds.npy", np.delete(np.load(data / "poses_bounds.npy"), 3, 0))
    (data / "images_8" / "03.png").unlink()
    assert len(before) == 3 and scores(tmp_path / "run") == before


def test_a_copied_project_uses_its_own_dataset_and_names_no_folder_above_it(balls_dataset, tmp_path):
    shutil.copytree(balls_dataset, tmp_path / "original" / "data")
    nerfsmith.train(tmp_path / "original" / "data", tmp_path / "original" / "runs" / "a", **TINY)
    copy = shutil.copytree(tmp_path / "original", tmp_path / "copy")
    assert Run.open(copy / "runs" / "a").config.dataset == copy / "data"
    assert not any(tmp_path.name.encode() in path.read_bytes() for path in (copy / "runs").rglob("*.*"))
    assert Run.open((copy / "runs" / "a").rename(copy / "a")).config.dataset == copy / "data"


def test_a_path_through_the_home_folder_does_not_name_the_user(tmp_path, monkeypatch):
    monkeypatch.setattr(Path, "home", lambda: tmp_path / "alice")
    (data := tmp_path / "alice" / "data").mkdir(parents=True)
    assert path_to_store(data, tmp_path / "scratch" / "run") == "../../<user>/data"
    assert find_dataset("../../<user>/data", tmp_path / "scratch" / "run", lambda _: False) == data


def test_an_older_run_follows_its_copied_project_and_learns_its_images_when_it_trains_on(tmp_path):
    original = tmp_path / "original"
    for name in ("dataset", "paper"):
        shutil.copytree(FIXTURES / "version_2" / name, original / name)
    edit(original / "paper" / "config.json", lambda content: content.update(dataset=str(original / "dataset")))
    copy = shutil.copytree(original, tmp_path / "copy")
    assert [Run.open(each / "paper").config.dataset for each in (original, copy)] == [
        original / "dataset",
        copy / "dataset",
    ]
    shutil.rmtree(original / "paper")  # a folder of the same name is now only that
    assert Run.open(copy / "paper").config.dataset == original / "dataset"
    steps = Run.open(copy / "paper").read_position().step + 1
    nerfsmith.train(copy / "dataset", copy / "paper", resume=True, steps=steps, quiet=True)
    recolour((copy / "dataset").rglob("*.png"))
    with pytest.raises(nerfsmith.UserError, match="not the dataset"):
        nerfsmith.evaluate(copy / "paper")
