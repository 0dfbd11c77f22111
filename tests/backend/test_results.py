"""render, eval and export, on one trained run."""

import json
import shutil

import imageio_ffmpeg
import numpy as np
import pytest
import torch
import trimesh
from PIL import Image

import nerfsmith
from nerfsmith.backend.images import on_white, read_rgba
from nerfsmith.backend.metrics import psnr, ssim
from nerfsmith.datasets.transforms import read_transforms


def test_a_moved_run_renders_what_eval_scores(balls_dataset, balls_run, tmp_path):
    run = shutil.copytree(balls_run, tmp_path / "-moved 'run' 走")
    config = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(json.dumps(config | {"dataset": str(tmp_path / "gone")}))
    (run / "resume.safetensors").unlink()
    nerfsmith.render(run, tmp_path / "out", split="test", quiet=True)
    with pytest.raises(nerfsmith.UserError, match="--dataset"):
        nerfsmith.evaluate(run)
    scores = nerfsmith.evaluate(run, dataset=balls_dataset, quiet=True)
    pairs = [(tmp_path / "out" / "rgb" / f"000{n}.png", balls_dataset / "test" / f"r_{n}.png") for n in range(3)]
    errors = [np.square(on_white(read_rgba(ours)) - on_white(read_rgba(truth))).mean() for ours, truth in pairs]
    assert scores["psnr"] == pytest.approx(np.mean(-10 * np.log10(errors)), abs=1e-3)
    assert scores["psnr"] > 32


def test_an_orbit_matches_the_scene_from_its_written_cameras_with_straight_alpha(balls, balls_run, tmp_path):
    nerfsmith.render(balls_run, tmp_path, orbit=4, video=True, quiet=True)
    views, to_scene = read_transforms(tmp_path / "transforms.json")
    assert to_scene[0].tolist() == [2, 0, 0, 10]
    edge_errors = []
    for view in views:
        ours, truth = read_rgba(view.image) / 255, balls.trace(view.camera.camera_to_world, 48, 48)[0]
        assert np.abs(ours[..., 3] - truth[..., 3]).mean() < 0.02
        edge = (ours[..., 3] > 0.5) & (ours[..., 3] < 0.8) & (truth[..., 3] > 0)
        edge_errors.append((ours - truth)[edge, :3])
    assert abs(np.concatenate(edge_errors).mean()) < 0.05  # premultiplied, these would be a third darker
    assert imageio_ffmpeg.count_frames_and_secs(tmp_path / "video.mp4")[0] == 4


def test_depth_is_camera_z_in_scene_units_and_empty_rays_give_zero(balls, balls_run, tmp_path):
    nerfsmith.render(balls_run, tmp_path, orbit=1, passes=("depth", "disparity"), quiet=True)
    truth, expected = balls.trace(read_transforms(tmp_path / "transforms.json")[0][0].camera.camera_to_world, 48, 48)
    depth, disparity = (np.asarray(Image.open(tmp_path / name / "0000.tiff")) for name in ("depth", "disparity"))
    assert np.median(np.abs(depth - 2 * expected)[truth[..., 3] > 0]) < 0.15
    assert (depth * disparity)[depth > 0] == pytest.approx(1)
    assert depth[0, 0] == disparity[0, 0] == 0


def test_error_images_show_four_times_each_views_error(balls_run, tmp_path):
    scores = nerfsmith.evaluate(balls_run, errors=tmp_path, every=2, quiet=True)["per_view"]
    assert [score["image"] for score in scores] == ["r_0.png", "r_2.png"]
    error = read_rgba(tmp_path / "error" / "0001.png")[..., :3] / 255 / 4
    assert -10 * np.log10(np.square(error).mean()) == pytest.approx(scores[1]["psnr"], abs=0.3)


def test_a_render_replaces_only_its_own_files(balls_dataset, balls_run, tmp_path):
    nerfsmith.render(balls_run, tmp_path, orbit=5, quiet=True)
    (tmp_path / "rgb" / "0007.png").write_text("mine")
    with pytest.raises(nerfsmith.UserError, match="--overwrite"):
        nerfsmith.render(balls_run, tmp_path, orbit=2)
    with pytest.raises(nerfsmith.UserError, match=r"0007\.png"):
        nerfsmith.render(balls_run, tmp_path, orbit=8, overwrite=True)
    with pytest.raises(nerfsmith.UserError, match="not a render"):
        nerfsmith.render(balls_run, balls_dataset, orbit=2, overwrite=True)
    nerfsmith.render(balls_run, tmp_path, cameras=balls_dataset / "transforms_val.json", downscale=2, overwrite=True)
    assert sorted(path.name for path in (tmp_path / "rgb").iterdir()) == ["0000.png", "0001.png", "0007.png"]
    assert read_rgba(tmp_path / "rgb" / "0000.png").shape == (24, 24, 4)


@pytest.mark.parametrize("suffix", ["ply", "obj", "glb"])
def test_the_mesh_lies_on_the_subject_in_scene_units_facing_out_in_its_colours(balls, balls_run, tmp_path, suffix):
    nerfsmith.export(balls_run, tmp_path / f"mesh.{suffix}", resolution=48, quiet=True)
    mesh = trimesh.load(tmp_path / f"mesh.{suffix}", force="mesh", process=False)
    x, y, z = mesh.vertices.T
    points = ((mesh.vertices if suffix == "ply" else np.stack([x, -z, y], 1)) - [10, 0, 0]) / 2
    assert np.quantile(np.abs(balls.distance(points)), 0.95) < 0.08
    assert mesh.volume / 8 == pytest.approx((4 / 3 * np.pi * balls.RADII**3).sum(), rel=0.25)
    colours = mesh.visual.vertex_colors[:, :3] / 255
    assert np.abs((colours ** (1 / 2.2) if suffix == "glb" else colours) - balls.colour(points)).mean() < 0.07
    with pytest.raises(nerfsmith.UserError, match="--overwrite"):
        nerfsmith.export(balls_run, tmp_path / f"mesh.{suffix}")


def test_a_newer_run_is_refused_by_name(balls_run, tmp_path):
    config = json.loads((balls_run / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"version": 99}))
    with pytest.raises(nerfsmith.UserError, match="format version 99"):
        nerfsmith.evaluate(tmp_path)


def test_metrics_match_their_definitions():
    random = np.random.default_rng(0)
    truth = random.random((20, 24, 3), np.float32)
    image = (truth + random.normal(0, 0.2, truth.shape)).astype(np.float32)
    assert psnr(truth + 0.1, truth) == pytest.approx(20, abs=1e-4)

    taps = torch.exp(-((torch.arange(11.0) - 5) ** 2) / (2 * 1.5**2))
    window = (taps[:, None] * taps / taps.sum() ** 2)[None, None]
    a, b = (torch.from_numpy(values).permute(2, 0, 1)[:, None] for values in (image, truth))
    ma, mb, aa, bb, ab = (torch.conv2d(values, window) for values in (a, b, a * a, b * b, a * b))
    luminance = (2 * ma * mb + 1e-4) / (ma**2 + mb**2 + 1e-4)
    structure = (2 * (ab - ma * mb) + 9e-4) / (aa - ma**2 + bb - mb**2 + 9e-4)
    assert ssim(image, truth) == pytest.approx((luminance * structure).mean().item(), abs=1e-4)
