import json
import shutil
from dataclasses import astuple, replace
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import nerfsmith
from nerfsmith.backend.data.scene_description import describe_scene
from nerfsmith.backend.io.dataset_loader import read_dataset
from nerfsmith.backend.io.images import on_background, read_rgba
from nerfsmith.backend.runs.run import Run
from nerfsmith.backend.runs.stored_scene import stored_scene
from nerfsmith.backend.runs.upgrade import FORMAT_VERSION
from nerfsmith.backend.runtime.devices import select_hardware
from nerfsmith.datasets.dataset import NO_MATTE

FIXTURES = Path(__file__).parents[2] / "fixtures"


STORED_RUNS = [
    *(f"version_{version}/{preset}" for version in (1, 2) for preset in ("fast", "nerf", "paper")),
    *("version_1/forward-facing/paper", "version_2/forward-facing/fast", "version_2/unbounded/fast"),
]


def version_of(run):
    return json.loads((run / "config.json").read_text())["version"]


@pytest.mark.parametrize("name", STORED_RUNS)
def test_a_stored_run_renders_as_it_did_and_trains_on(tmp_path, name):
    stored = FIXTURES / name
    run, dataset = shutil.copytree(stored, tmp_path / "run"), stored.parent / "dataset"
    assert name.startswith(f"version_{version_of(run)}")
    nerfsmith.render(run, tmp_path / "out", split="val", passes=("depth",), device="cpu", quiet=True)
    then, now = (on_background(read_rgba(path)) for path in (stored.with_suffix(".png"), tmp_path / "out/rgb/0000.png"))
    assert then.min() < 0.6
    np.testing.assert_allclose(now, then, atol=2.01 / 255)
    if name.count("/") == 2:  # the runs in a warped space have their depth stored too
        then, now = (np.asarray(Image.open(path)) for path in (f"{stored}.tiff", tmp_path / "out/depth/0000.tiff"))
        assert np.median(then) > 1
        np.testing.assert_allclose(now, then, rtol=1e-2)

    before = nerfsmith.evaluate(run, dataset=dataset, device="cpu", quiet=True)["psnr"]
    steps = Run.open(run).read_position().step + 10
    result = nerfsmith.train(dataset, run, resume=True, steps=steps, device="cpu", quiet=True)
    assert (result["preset"], result["steps"], result["finished"]) == (stored.name, steps, True)
    assert version_of(run) == FORMAT_VERSION
    assert nerfsmith.evaluate(run, device="cpu", quiet=True)["psnr"] > before - 1


def test_numbers_that_were_stored_by_position_get_the_right_names():
    run = Run.open(FIXTURES / "version_2" / "unbounded" / "fast")
    field, trainer_state = run.read_training(select_hardware("cpu"))
    schedule = field.schedule
    assert (schedule.has_hull, schedule.subject_pixels, schedule.rays_trained) == (0, 16 * 20 * 20, 150 * 2048)
    assert (schedule.useful_ray_fraction, schedule.error_exponent) == (1, 1.5)
    assert schedule.progress_at_refinement == pytest.approx(0.45, abs=0.01)
    assert schedule.rays_at_refinement == pytest.approx(schedule.progress_at_refinement * schedule.rays_trained)
    assert astuple(field.march) == pytest.approx((0.8, 0.01, 0.016, 1))
    assert field.grid.accumulated_weight.sum() > 100 and trainer_state["monitor.last_fitting_step"] == 150
    assert len(field._sampler_state["errors"]) == 16 * 5 * 5


def test_an_opaque_run_stays_opaque_although_its_masks_outline_an_object(tmp_path):
    project = shutil.copytree(FIXTURES / "version_2/unbounded", tmp_path / "project")
    run, dataset = project / "fast", project / "dataset"
    content = json.loads((dataset / "transforms_train.json").read_text())
    for number, frame in enumerate(content["frames"]):
        mask = np.zeros((20, 20), np.uint8)
        mask[3 + number % 4 : 13 + number % 4, 3:17] = 255
        frame["mask_path"] = f"mask_{number}.png"
        Image.fromarray(mask).save(dataset / frame["mask_path"])
    (dataset / "transforms_train.json").write_text(json.dumps(content))
    assert describe_scene(read_dataset(dataset), nerfsmith.TrainSettings()).background == "masks"
    nerfsmith.train(dataset, run, resume=True, steps=Run.open(run).read_position().step + 2, device="cpu", quiet=True)
    scene = Run.open(run).config.scene
    assert (scene.space, scene.background, scene.matte) == ("unbounded", "scene", NO_MATTE)


@pytest.mark.parametrize(
    ("behind", "stored", "expected"),
    [
        (None, (1, 1, 1), "transparent"),
        ("white", (1, 1, 1), "white"),
        ("#00c800", (0, 200 / 255, 0), "#00c800"),
        ("#00c800", (0.11, 0.62, 0.13), "scene"),  # the photos' mean colour, so nothing was keyed out
        ("#00c800", (1, 1, 1), "scene"),
    ],
)
def test_an_older_runs_background_follows_from_its_stored_colour(tmp_path, behind, stored, expected):
    dataset = shutil.copytree(FIXTURES / "version_2/dataset", tmp_path / "dataset")
    for path in (dataset / "train").glob("*.png") if behind else ():
        image = Image.open(path)
        Image.alpha_composite(Image.new("RGBA", image.size, behind), image).convert("RGB").save(path)
    config = Run.open(FIXTURES / "version_2/fast").config
    scene = stored_scene(replace(config, space=replace(config.space, background=stored)), read_dataset(dataset))
    assert (scene.space, scene.background_option, scene.up) == ("bounded", expected, (0, 0, 1))
