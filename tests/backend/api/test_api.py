import ast
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image
from torch.utils.data import DataLoader

import nerfsmith
from nerfsmith.backend.io.images import read_rgba


def test_type_checkers_are_shown_the_names_that_the_package_has():
    tree = ast.parse(Path(nerfsmith.__file__).read_text("utf-8"))
    shown = {name.asname: node.module for node in ast.walk(tree) for name in getattr(node, "names", []) if name.asname}
    assert shown == {name: getattr(nerfsmith, name).__module__.removeprefix("nerfsmith.") for name in nerfsmith.__all__}


def test_keywords_change_a_settings_object(balls_run):
    settings = nerfsmith.EvalSettings(split="train", every=10)
    scores = nerfsmith.evaluate(balls_run, settings, every=15, quiet=True)
    assert (scores["split"], scores["views"]) == ("train", 2)


def test_a_loaded_run_renders_what_the_command_writes(balls_run, tmp_path):
    run = nerfsmith.load_run(balls_run)
    nerfsmith.render(balls_run, tmp_path, split="test", quiet=True)
    np.testing.assert_array_equal(run.render(run.cameras["test"][1]).rgba, read_rgba(tmp_path / "rgb/0001.png"))


def test_a_paper_run_is_not_clipped_for_a_distant_camera(tmp_path):
    stored = Path(__file__).parents[2] / "fixtures" / "version_1" / "paper"
    camera = nerfsmith.load_run(stored).cameras["val"][0]
    pose = nerfsmith.look_at(3 * camera.position, np.zeros(3))
    frames = [{"file_path": "far", "transform_matrix": pose.tolist()}]
    (tmp_path / "far.json").write_text(json.dumps({"camera_angle_x": camera.angle_x / 3, "frames": frames}))
    nerfsmith.render(stored, tmp_path / "out", cameras=tmp_path / "far.json", quiet=True)
    near, far = nerfsmith.load_run(stored).render(camera).rgba, read_rgba(tmp_path / "out/rgb/0000.png")
    assert far[..., 3].mean() == pytest.approx(near[..., 3].mean(), rel=0.4)


def test_a_views_rays_meet_the_surface_that_its_image_shows(balls, balls_dataset):
    view = nerfsmith.ViewDataset(balls_dataset, "test", downscale=2, background=(0, 0, 1))[1]
    rgba, depth = balls.trace(view["camera_to_world"].double().numpy(), 24, 24)
    solid = (view["alpha"] == 1).numpy()
    points = (view["origins"] + view["directions"] * torch.from_numpy(depth)[..., None]).numpy()
    assert solid.sum() > 50 and np.abs(balls.distance(points[solid])).max() < 1e-5
    assert np.abs(view["rgb"].numpy() - rgba[..., :3])[solid].mean() < 0.02  # a pixel is an average over its area
    assert view["rgb"][0, 0].tolist() == [0, 0, 1] and view["mask"].all()
    assert view["intrinsics"][0].tolist() == pytest.approx([12 / np.tan(balls.ANGLE / 2), 0, 12])


def test_ray_dataset_matches_view_dataset_with_mixed_intrinsics_sizes_and_masks(balls_dataset, tmp_path):
    folder = shutil.copytree(balls_dataset, tmp_path / "data")
    content = json.loads((folder / "transforms_train.json").read_text())
    content["frames"] = frames = content["frames"][:4]
    frames[1] |= {"fl_x": 50, "fl_y": 60, "cx": 20, "cy": 16, "w": 48, "h": 30, "k1": 0.1, "p2": 0.01}
    Image.open(folder / "train/r_1.png").crop((0, 0, 48, 30)).save(folder / "train/r_1.png")
    Image.fromarray(np.tri(48, dtype=np.uint8) * 255).save(folder / "mask.png")
    frames[2]["mask_path"] = "mask.png"
    (folder / "transforms_train.json").write_text(json.dumps(content))
    views = nerfsmith.ViewDataset(folder)
    rays = nerfsmith.RayDataset(views)
    everything = rays[torch.arange(len(rays))]
    for name, values in everything.items():
        torch.testing.assert_close(values, torch.cat([view[name].flatten(0, 1) for view in views]))
        torch.testing.assert_close(rays[-5][name], values[-5])
    assert views[2]["mask"].tolist() == np.tri(48, dtype=bool).tolist()
    seen = views.cameras[1].project((views[1]["origins"] + 3 * views[1]["directions"]).double().numpy())
    np.testing.assert_allclose(seen, np.dstack(np.meshgrid(range(48), range(30))) + 0.5, atol=1e-3)


def test_view_dataset_works_in_data_loader_workers(balls_dataset):
    views = nerfsmith.ViewDataset(balls_dataset, "val")
    (batch,) = DataLoader(views, batch_size=2, num_workers=1, multiprocessing_context="spawn")
    torch.testing.assert_close(batch["rgb"][1], views[1]["rgb"])
