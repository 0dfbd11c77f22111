"""A run of `splats` is an ordinary run: it takes any dataset and budget, resumes, and gives every kind of result."""

import json
import shutil
from unittest.mock import patch

import numpy as np
import pytest
import trimesh
from PIL import Image
from safetensors.torch import load_file, save_file

import nerfsmith
from nerfsmith.backend.config.splats import SplatConfig
from nerfsmith.backend.config.train import TrainSettings
from nerfsmith.backend.protocol.frame import Frame
from nerfsmith.backend.protocol.requests import RenderViewport, Train
from nerfsmith.backend.render.renderer import Renderer
from nerfsmith.backend.render.viewport import ViewportRenderer
from nerfsmith.backend.runs.run import Run
from nerfsmith.backend.runtime.devices import select_hardware
from nerfsmith.backend.runtime.events import run_to_end
from nerfsmith.backend.train.job import train
from nerfsmith.datasets.dataset import PointCloud
from nerfsmith.datasets.formats.ply import write_ply

from ..data.capture_sets import dome, look_at, photograph, write_dataset

STEPS = 150
OPTIONS = {"device": "cpu", "quiet": True}
POSES = [look_at(position) for position in dome(30)]


def train_splats(dataset, run, **settings):
    return nerfsmith.train(dataset, run, **{"preset": "splats", "steps": STEPS, **OPTIONS, **settings})


def psnr(run):
    return nerfsmith.evaluate(run, **OPTIONS)["psnr"]


def count(run):
    """Return the number of Gaussians, which is 0 while the run has its grid."""
    return len(load_file(run / "field.safetensors").get("gaussians.positions", ()))


def depth_error(balls, run):
    """Return the median error on the balls, in a test view. The larger ball's radius is 0.6."""
    loaded = nerfsmith.load_run(run, device="cpu")
    camera = loaded.cameras["test"][0]
    _, truth = balls.trace(camera.camera_to_world, camera.width, camera.height)
    return np.median(np.abs(loaded.render(camera).depth - truth)[truth > 0])


def photographs(balls, background="transparent"):
    return [photograph(balls, pose, background=background) for pose in POSES]


def test_a_bounded_scene_is_learnt_in_colour_and_depth(balls, balls_splats_run):
    scores = nerfsmith.evaluate(balls_splats_run, **OPTIONS)
    assert scores["preset"] == "splats" and scores["psnr"] > 30 and scores["ssim"] > 0.95
    assert count(balls_splats_run) > 100 and depth_error(balls, balls_splats_run) < 0.1


def test_an_unbounded_scene_is_learnt_in_colour_and_depth(balls, tmp_path):
    dataset = write_dataset(tmp_path / "data", balls, POSES, photographs(balls, "room"), "room")
    train_splats(dataset, tmp_path / "run", steps=300)
    assert Run.open(tmp_path / "run").config.scene.space == "unbounded" and count(tmp_path / "run")
    assert psnr(tmp_path / "run") > 22 and depth_error(balls, tmp_path / "run") < 0.2


def test_a_forward_facing_scene_is_learnt_in_colour_and_depth(balls, tmp_path):
    poses, _ = balls.write_llff(tmp_path / "data")
    train_splats(tmp_path / "data", tmp_path / "run", steps=300)
    assert Run.open(tmp_path / "run").config.scene.space == "forward-facing" and count(tmp_path / "run")
    assert psnr(tmp_path / "run") > 25
    loaded, truth = nerfsmith.load_run(tmp_path / "run", device="cpu"), balls.trace(poses[0], 48, 36)[1]
    depth = loaded.render(loaded.cameras["test"][0]).depth * 3 * 0.75  # LLFF puts the near bound, 3, at 1 / 0.75
    assert np.median(np.abs(depth - truth)[truth > 0]) < 0.25


@pytest.mark.parametrize("length", [{"steps": 1}, {"steps": 5}, {"steps": 20}, {"steps": None, "seconds": 1.5}])
def test_a_very_short_run_finishes_and_can_be_scored_and_trained_further(balls_dataset, tmp_path, length):
    result = train_splats(balls_dataset, tmp_path, **length)
    assert result["finished"] and result["saved"] and length["steps"] in (None, result["steps"])
    assert 5 < psnr(tmp_path) < 60
    further = result["steps"] + 10
    assert nerfsmith.train(balls_dataset, tmp_path, resume=True, steps=further, **OPTIONS)["steps"] == further


def test_a_run_resumes_in_each_stage_and_with_a_larger_budget_and_keeps_to_its_cap(balls_dataset, tmp_path):
    counts, settings = [], TrainSettings("splats", steps=STEPS, device="cpu", max_splats=400)

    def note_count(run, field):
        counts.append(field.rasteriser.tables.count if field.rasteriser else 0)
        return 0.0

    def train_until(calls, request):
        return run_to_end(train(request, lambda: len(counts) >= calls, on_step=note_count))

    assert not train_until(5, Train(balls_dataset, tmp_path, settings))["finished"]
    assert count(tmp_path) == 0 and psnr(tmp_path) > 22
    assert not train_until(STEPS - 20, Train(balls_dataset, tmp_path, resume=True))["finished"]
    assert count(tmp_path) == counts[-1] > 100
    stopped = psnr(tmp_path)
    assert train_until(10**6, Train(balls_dataset, tmp_path, resume=True))["steps"] == STEPS
    finished = psnr(tmp_path)
    longer = train_until(10**6, Train(balls_dataset, tmp_path, TrainSettings(steps=3 * STEPS), resume=True))
    assert longer["finished"] and longer["steps"] == 3 * STEPS
    assert 28 < stopped < finished + 1 and psnr(tmp_path) > finished
    assert 300 < max(counts) <= 400


def test_masks_that_outline_the_subject_cut_it_out(balls, tmp_path):
    masks = [image[..., 3] for image in photographs(balls)]
    train_splats(
        write_dataset(tmp_path / "data", balls, POSES, photographs(balls, "room"), masks=masks), tmp_path / "r"
    )
    assert psnr(tmp_path / "r") > 24


def test_masked_pixels_are_not_learnt(balls, tmp_path):
    images, mask = photographs(balls), np.full((40, 40), 255, np.uint8)
    mask[16:24, 12:20] = 0
    for image in images:
        image[16:24, 12:20] = 255, 0, 255, 255
    train_splats(write_dataset(tmp_path / "data", balls, POSES, images, masks=[mask] * 30), tmp_path / "run")
    assert psnr(tmp_path / "run") > 27


def test_a_view_that_is_wholly_masked_does_not_end_the_run(balls, tmp_path):
    masks = [np.full((40, 40), 255 * (number % 3 > 0), np.uint8) for number in range(30)]
    dataset = write_dataset(tmp_path / "data", balls, POSES, photographs(balls), masks=masks)
    reports = []
    request = Train(dataset, tmp_path / "run", TrainSettings("splats", steps=STEPS, device="cpu"))
    with patch("nerfsmith.backend.train.trainer.REPORT_SECONDS", 0):  # so every step is judged
        run_to_end(train(request), reports.append)
    assert len(reports) > STEPS and psnr(tmp_path / "run") > 25


def test_bad_views_are_found_even_if_the_grid_ends_before_the_first_check_is_due(balls, tmp_path):
    images = photographs(balls)
    images[7][:19, :, 3] = 0
    dataset = write_dataset(tmp_path / "data", balls, POSES, images)
    request, steps = (
        Train(dataset, tmp_path / "run", TrainSettings("splats", steps=10**6, device="cpu")),
        iter(range(40)),
    )
    with patch("nerfsmith.backend.fields.presets.SplatConfig", lambda: SplatConfig(max_grid_rays=3e5)):
        result = run_to_end(train(request, stop_requested=lambda: next(steps, None) is None))
    assert count(tmp_path / "run") > 0 and result["left_out"] == ["r_7.png"]


def test_a_flat_background_becomes_transparent(balls, tmp_path):
    train_splats(write_dataset(tmp_path / "data", balls, POSES, photographs(balls, "white"), "white"), tmp_path / "run")
    loaded = nerfsmith.load_run(tmp_path / "run", device="cpu")
    camera = loaded.cameras["test"][0]
    alpha, truth = loaded.render(camera).rgba[..., 3], photograph(balls, camera.camera_to_world)[..., 3]
    assert psnr(tmp_path / "run") > 27 and alpha[truth == 0].mean() < 10 and alpha[truth == 255].mean() > 220


def test_images_of_mixed_sizes_train_together_and_a_bad_one_is_left_out(balls, tmp_path):
    images = [photograph(balls, pose, (40, 37, 50)[number % 3]) for number, pose in enumerate(POSES)]
    images[7][:19, :, 3] = 0
    result = train_splats(write_dataset(tmp_path / "data", balls, POSES, images), tmp_path / "run")
    assert result["left_out"] == ["r_7.png"] and psnr(tmp_path / "run") > 27


def test_a_distorted_lens_gives_a_scene_that_is_right_through_a_plain_one(balls, tmp_path):
    k1 = -0.6

    class ThroughLens(balls):
        @classmethod
        def directions(cls, pose, width, height):
            seen = true = balls.directions(np.eye(4), width, height)[..., :2]
            for _ in range(30):
                true = seen / (1 + k1 * (true**2).sum(-1, keepdims=True))
            return np.dstack([true, -np.ones((height, width))]) @ pose[:3, :3].T

    # These cameras look past the balls, since a lens distorts little at its centre.
    targets = np.random.default_rng(0).uniform(-0.7, 0.7, (30, 3))
    poses = [look_at(position, target) for position, target in zip(dome(30), targets, strict=True)]
    dataset = write_dataset(tmp_path / "data", balls, poses, [photograph(ThroughLens, pose) for pose in poses])
    train_splats(dataset, tmp_path / "ignored")
    ignored, listing = psnr(tmp_path / "ignored"), dataset / "transforms_train.json"
    listing.write_text(json.dumps(json.loads(listing.read_text()) | {"k1": k1}))
    train_splats(dataset, tmp_path / "run")
    assert psnr(tmp_path / "run") > max(27, ignored + 1)


def test_a_datasets_points_and_depth_images_seed_gaussians_and_a_damaged_one_is_named(balls, tmp_path, capsys):
    """Both sources tell of a surface that the images lack, so the grid cannot have found it."""
    dataset = write_dataset(tmp_path / "data", balls, POSES, photographs(balls))
    cloud = np.random.default_rng(0).uniform(-0.2, 0.2, (200, 3)) + np.array([0, 0, -9])
    write_ply(dataset / "points3d.ply", PointCloud(cloud, np.full((200, 3), 128, np.uint8)))
    Image.fromarray(np.full((10, 10), 20_000, np.uint16)).save(dataset / "far.png")
    (dataset / "cut.png").write_bytes((dataset / "far.png").read_bytes()[:45])
    listing = json.loads((dataset / "transforms_train.json").read_text())
    listing["frames"][0]["depth_file_path"], listing["frames"][1]["depth_file_path"] = "far.png", "cut.png"
    (dataset / "transforms_train.json").write_text(json.dumps(listing))
    train_splats(dataset, tmp_path / "run", steps=30, quiet=False)
    assert "depth images that cannot be read: cut.png" in capsys.readouterr().err

    to_dataset = np.linalg.inv(Run.open(tmp_path / "run").config.space.dataset_to_field)
    positions = load_file(tmp_path / "run" / "field.safetensors")["gaussians.positions"].numpy()
    positions = positions @ to_dataset[:3, :3].T + to_dataset[:3, 3]
    assert (np.linalg.norm(positions - [0, 0, -9], axis=1) < 0.5).any()
    assert (np.abs((POSES[0][:3, 3] - positions) @ POSES[0][:3, 2] - 20) < 0.5).sum() > 10


def test_render_writes_passes_in_the_scenes_units(balls, balls_splats_run, tmp_path):
    options = {"split": "test", "passes": ("depth", "normal"), "compare": True}
    assert nerfsmith.render(balls_splats_run, tmp_path, **options, **OPTIONS)["psnr"] > 30
    pose = nerfsmith.load_run(balls_splats_run, device="cpu").cameras["test"][0].camera_to_world
    truth = balls.trace(pose, 48, 48)[1]
    depth = np.asarray(Image.open(tmp_path / "depth" / "0000.tiff"))
    assert np.median(np.abs(depth / 2 - truth)[truth > 0]) < 0.1 and depth[0, 0] == 0
    points = (pose[:3, 3] + truth[..., None] * balls.directions(pose, 48, 48))[truth > 0]
    outward = (points[:, None] - balls.CENTRES) / balls.RADII[:, None]
    outward = outward[np.arange(len(points)), np.linalg.norm(outward, axis=2).argmin(1)]
    normals = np.asarray(Image.open(tmp_path / "normal" / "0000.png"))[truth > 0, :3] / 127.5 - 1
    assert np.median((normals * outward).sum(1)) > 0.7


def test_a_mesh_lies_on_the_surface_and_has_its_colours(balls, balls_splats_run, tmp_path):
    assert nerfsmith.export(balls_splats_run, tmp_path / "mesh.ply", resolution=48, **OPTIONS)["faces"] > 500
    mesh = trimesh.load(tmp_path / "mesh.ply")
    vertices = (mesh.vertices - [10, 0, 0]) / 2
    assert np.median(np.abs(balls.distance(vertices))) < 0.08
    assert np.median(np.abs(mesh.visual.vertex_colors[:, :3] / 255 - balls.colour(vertices))) < 0.1


def test_the_viewport_shows_only_what_is_in_its_crop(balls, balls_splats_run, tmp_path):
    run = Run.open(balls_splats_run)
    viewport = ViewportRenderer(run, Renderer.from_run(run, select_hardware("cpu")))
    to_object, pose = np.linalg.inv(viewport.transform.to_dataset), look_at([0, -4, 0])
    focal = 24 / np.tan(balls.ANGLE / 2)

    def opaque(crop):
        view = (to_object @ pose).tolist(), (48, 48), (focal, focal, 24, 24)
        run_to_end(viewport.render_request(RenderViewport(run.folder, tmp_path / "frame", *view, crop=crop)))
        return Frame.read_and_delete(tmp_path / "frame").rgba[..., 3] > 127

    truth = balls.trace(pose, 48, 48)[1] > 0
    assert (opaque(None) != truth).sum() < 0.15 * truth.sum()
    right = opaque(tuple(tuple((to_object @ corner)[:3]) for corner in ([0, -2, -2, 1], [2, 2, 2, 1])))
    assert not right[:, :21].any() and truth[:, :21].sum() > 50 and right[:, 27:][truth[:, 27:]].mean() > 0.85


def test_a_suite_trains_and_scores_splats(balls_dataset, tmp_path):
    (row,) = nerfsmith.suite([balls_dataset], tmp_path, preset="splats", steps=60, max_splats=300, **OPTIONS)
    assert row["preset"] == "splats" and row["psnr"] > 18
    assert 0 < count(next(tmp_path.glob("*/field.safetensors")).parent) <= 300


DAMAGE = {
    "missing": lambda state: state.pop("gaussians.scales"),
    "short": lambda state: state.update({"gaussians.opacities": state["gaussians.opacities"][:-20]}),
    "few harmonics": lambda state: state.update({"gaussians.harmonics": state["gaussians.harmonics"][:20]}),
    "narrow": lambda state: state.update({"gaussians.scales": state["gaussians.scales"][:, :2].clone()}),
    "not finite": lambda state: state["gaussians.positions"][3].fill_(np.nan),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_field_is_named(balls_splats_run, tmp_path, damage):
    path = shutil.copytree(balls_splats_run, tmp_path / "run") / "field.safetensors"
    state = load_file(balls_splats_run / path.name)
    state = {name: tensor.clone() for name, tensor in state.items()}
    DAMAGE[damage](state)
    save_file(state, path)
    with pytest.raises(nerfsmith.UserError, match=r"field\.safetensors.*Restore"):
        nerfsmith.export(path.parent, tmp_path / "splats.spz", **OPTIONS)
