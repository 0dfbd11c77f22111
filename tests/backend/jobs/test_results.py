"""The `render` and `eval` jobs, on one trained run."""

import json
import shutil

import imageio_ffmpeg
import numpy as np
import pytest
from PIL import Image
from scipy.spatial.transform import Rotation

import nerfsmith
from nerfsmith.backend.io.images import on_background, read_rgba
from nerfsmith.datasets.formats.transforms_file import read_transforms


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
    errors = [
        np.square(on_background(read_rgba(rendered)) - on_background(read_rgba(truth))).mean()
        for rendered, truth in pairs
    ]
    assert scores["psnr"] == pytest.approx(np.mean(-10 * np.log10(errors)), abs=1e-3)
    assert scores["psnr"] > 32


def test_an_orbit_matches_the_scene_from_its_written_cameras_with_straight_alpha(balls, balls_run, tmp_path):
    nerfsmith.render(balls_run, tmp_path, orbit=4, video=True, quiet=True)
    views, to_scene = read_transforms(tmp_path / "transforms.json")
    assert to_scene[0].tolist() == [2, 0, 0, 10]
    edge_errors = []
    for view in views:
        rendered, truth = read_rgba(view.image) / 255, balls.trace(view.camera.camera_to_world, 48, 48)[0]
        assert np.abs(rendered[..., 3] - truth[..., 3]).mean() < 0.02
        edge = (rendered[..., 3] > 0.5) & (rendered[..., 3] < 0.8) & (truth[..., 3] > 0)
        edge_errors.append((rendered - truth)[edge, :3])
    assert abs(np.concatenate(edge_errors).mean()) < 0.05  # premultiplied edges would be a third darker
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


def test_normals_point_out_of_the_subject(balls, balls_run, tmp_path):
    nerfsmith.render(balls_run, tmp_path, orbit=1, passes=("normal",), quiet=True)
    pose = read_transforms(tmp_path / "transforms.json")[0][0].camera.camera_to_world
    _, depth = balls.trace(pose, 48, 48)
    outward = pose[:3, 3] + depth[..., None] * balls.directions(pose, 48, 48) - balls.CENTRES[0]
    on_the_large_ball = np.isclose(np.linalg.norm(outward, axis=2), balls.RADII[0])
    normals = read_rgba(tmp_path / "normal" / "0000.png")[..., :3] / 127.5 - 1
    assert np.median((normals * outward).sum(2)[on_the_large_ball]) / balls.RADII[0] > 0.9


def test_a_smaller_render_has_the_same_framing(balls_run, tmp_path):
    for downscale in (1, 5):  # 5 does not divide the image's size
        nerfsmith.render(balls_run, tmp_path / str(downscale), orbit=1, downscale=downscale, quiet=True)
    full, small = (Image.open(tmp_path / name / "rgb" / "0000.png").getchannel("A") for name in "15")
    assert np.abs(np.asarray(full.resize(small.size, Image.Resampling.BOX), float) - small).mean() < 0.06 * 255


@pytest.mark.parametrize("size", [4, 400], ids=["fitting in the pipe", "breaking it"])
def test_without_h264_the_frames_are_kept_and_the_user_is_told(balls_run, tmp_path, monkeypatch, capsys, size):
    encoder = imageio_ffmpeg.write_frames
    monkeypatch.setattr(
        imageio_ffmpeg, "write_frames", lambda *args, **options: encoder(*args, **options | {"codec": "absent"})
    )
    nerfsmith.render(balls_run, tmp_path / "out", cameras=write_camera_path(tmp_path, size, size), video=True)
    assert "It needs H.264" in capsys.readouterr().err
    assert sorted(path.name for path in (tmp_path / "out").rglob("*.*")) == [
        "0000.png",
        "0001.png",
        "render.record",
        "transforms.json",
    ]


def write_camera_path(folder, width, height, fov=40):
    pose = [1, 0, 0, 0, 0, 0, -1, -4, 0, 1, 0, 0, 0, 0, 0, 1]
    content = {"render_width": width, "render_height": height, "seconds": 1}
    content["camera_path"] = [{"camera_to_world": pose, "fov": fov}] * 2
    (folder / "path.json").write_text(json.dumps(content))
    return folder / "path.json"


def test_a_camera_path_sets_the_videos_length_and_warns_of_a_fov_in_radians(balls_run, tmp_path, capsys):
    nerfsmith.render(balls_run, tmp_path / "out", cameras=write_camera_path(tmp_path, 32, 16, fov=0.69), video=True)
    assert "vertical degrees" in capsys.readouterr().err
    assert next(imageio_ffmpeg.read_frames(tmp_path / "out" / "video.mp4"))["fps"] == 2


def test_a_path_from_nerfstudios_viewer_is_rendered_from_where_it_was_made(balls_dataset, balls_run, tmp_path, capsys):
    run, dataset = shutil.copytree(balls_run, tmp_path / "run"), tmp_path / "dataset"
    config = json.loads((run / "config.json").read_text())
    (run / "config.json").write_text(json.dumps(config | {"dataset": "../dataset"}))
    nerfsmith.convert(balls_dataset, dataset, to="nerfstudio", quiet=True)
    frames = json.loads((dataset / "transforms.json").read_text())["frames"]
    poses = np.array([frame["transform_matrix"] for frame in frames])
    turn = Rotation.align_vectors([[0, 0, 1]], [poses[:, :3, 1].mean(0)])[0].as_matrix()
    in_viewer = poses.copy()
    in_viewer[:, :3, 3] -= poses[:, :3, 3].mean(0)
    in_viewer[:, :3] = turn @ in_viewer[:, :3]
    in_viewer[:, :3, 3] /= np.abs(in_viewer[:, :3, 3]).max()
    cameras = [{"camera_to_world": pose.ravel().tolist(), "fov": 40} for pose in in_viewer[:2]]
    path = tmp_path / "path.json"
    path.write_text(json.dumps({"keyframes": [], "render_width": 8, "render_height": 8, "camera_path": cameras}))

    nerfsmith.render(run, tmp_path / "out", cameras=path)
    rendered = json.loads((tmp_path / "out" / "transforms.json").read_text())["frames"]
    assert np.array([frame["transform_matrix"] for frame in rendered]) == pytest.approx(poses[:2], abs=1e-6)
    assert "is from nerfstudio's viewer" in capsys.readouterr().err
    (dataset / "transforms.json").unlink()
    with pytest.raises(nerfsmith.UserError, match=r"nerfstudio's viewer.*transforms\.json, which is missing"):
        nerfsmith.render(run, tmp_path / "other", cameras=path)


def test_renders_past_the_limits_are_refused_before_anything_is_written(balls_run, tmp_path):
    with pytest.raises(nerfsmith.UserError, match="1 to 100,000"):
        nerfsmith.render(balls_run, tmp_path / "out", orbit=10**9)
    with pytest.raises(nerfsmith.UserError, match=r"path\.json has a view of 9000×9000"):
        nerfsmith.render(balls_run, tmp_path / "out", cameras=write_camera_path(tmp_path, 9000, 9000))
    assert not (tmp_path / "out").exists()


def test_a_comparison_holds_the_true_images_and_evals_score(balls_dataset, balls_run, tmp_path):
    result = nerfsmith.render(balls_run, tmp_path, split="test", compare=True, quiet=True)
    assert result["psnr"] == pytest.approx(nerfsmith.evaluate(balls_run, quiet=True)["psnr"])
    assert (read_rgba(tmp_path / "truth" / "0002.png") == read_rgba(balls_dataset / "test" / "r_2.png")).all()
    assert (tmp_path / "error" / "0002.png").is_file()


def test_eval_leaves_out_masked_pixels_and_names_missing_images(balls_dataset, balls_run, tmp_path, capsys):
    dataset = shutil.copytree(balls_dataset, tmp_path / "dataset")
    content = json.loads((dataset / "transforms_test.json").read_text())
    content["frames"][0]["mask_path"] = "mask.png"
    (dataset / "transforms_test.json").write_text(json.dumps(content))
    (dataset / "test" / "r_1.png").unlink()
    truth, mask = read_rgba(dataset / "test" / "r_0.png").copy(), np.ones((48, 48), bool)
    truth[:20], mask[:20] = (255, 0, 0, 255), False
    Image.fromarray(truth).save(dataset / "test" / "r_0.png")
    Image.fromarray(mask).save(dataset / "mask.png")

    scores = nerfsmith.evaluate(balls_run, dataset=dataset)
    assert (scores["views"], scores["missing"]) == (2, ["r_1.png"])
    assert "r_1.png" in capsys.readouterr().err
    nerfsmith.render(balls_run, tmp_path / "out", split="test", quiet=True)
    error = np.square(on_background(read_rgba(tmp_path / "out" / "rgb" / "0000.png")) - on_background(truth))[
        20:
    ].mean()
    assert scores["per_view"][0]["psnr"] == pytest.approx(-10 * np.log10(error), abs=1e-3)
    assert scores["per_view"][0]["ssim"] > 0.95


def test_eval_holds_out_no_view_that_was_trained_on(balls_dataset, tmp_path):
    dataset = shutil.copytree(balls_dataset, tmp_path / "dataset")
    for split in ("val", "test"):
        (dataset / f"transforms_{split}.json").unlink()
    nerfsmith.train(dataset, tmp_path / "run", steps=20, train_on_all=True, device="cpu", quiet=True)
    with pytest.raises(nerfsmith.UserError, match="--split train"):
        nerfsmith.evaluate(tmp_path / "run")
    assert nerfsmith.evaluate(tmp_path / "run", split="train", quiet=True)["views"] == 30


def test_a_newer_run_is_refused_by_name(balls_run, tmp_path):
    config = json.loads((balls_run / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"version": 99}))
    with pytest.raises(nerfsmith.UserError, match="format version 99"):
        nerfsmith.evaluate(tmp_path)
