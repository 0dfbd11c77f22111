import numpy as np
import pytest
import torch
from PIL import Image

import nerfsmith
from nerfsmith.backend.core.rays import Rays
from nerfsmith.backend.core.scene_space import Ndc, SceneSpace
from nerfsmith.backend.runs.run import Run


def test_ndc_rays_pass_through_the_projections_of_their_points():
    torch.manual_seed(0)
    space = SceneSpace(warp=Ndc((1.6, 2.1)))
    sideways = torch.randn(50, 3).double() * 0.3
    rays = Rays.between(torch.randn(50, 3).double() * 0.2, sideways * torch.tensor([1, 1, 0.3]) - torch.eye(3)[2], 0, 1)
    depth = 2 + 30 * torch.rand(50).double()
    x, y, z = rays.at(depth[:, None])[:, 0].unbind(1)
    warped, t = space.warp_rays(rays), 1 + 1 / z  # t is linear in disparity, from the near plane to infinity
    torch.testing.assert_close(warped.at(t[:, None])[:, 0], torch.stack([-1.6 * x / z, -2.1 * y / z, 1 + 2 / z], 1))
    torch.testing.assert_close(space.camera_depth(rays, t), depth)
    assert torch.equal(warped.viewdirs, rays.viewdirs)


def test_a_forward_facing_scene_is_learnt_through_ndc_with_true_depth(balls, tmp_path):
    poses, _ = balls.write_llff(tmp_path / "data")
    nerfsmith.train(tmp_path / "data", tmp_path / "run", steps=250, device="cpu", quiet=True)
    assert isinstance(Run.open(tmp_path / "run").config.space.warp, Ndc)
    assert nerfsmith.evaluate(tmp_path / "run", quiet=True)["psnr"] > 25
    nerfsmith.render(tmp_path / "run", tmp_path / "out", split="test", passes=("depth",), quiet=True)
    truth, depth = balls.trace(poses[8], 48, 36)
    error = np.asarray(Image.open(tmp_path / "out" / "depth" / "0001.tiff")) - depth
    assert np.median(np.abs(error[truth[..., 3] > 0])) < 0.3
    assert nerfsmith.render(tmp_path / "run", tmp_path / "spiral", split="spiral", quiet=True)["views"] == 120
    assert nerfsmith.render(tmp_path / "run", tmp_path / "orbit", orbit=4, quiet=True)["views"] == 4


def test_ndc_is_refused_for_a_scene_seen_from_all_sides(balls_dataset, tmp_path):
    with pytest.raises(nerfsmith.UserError, match="forward-facing"):
        nerfsmith.train(balls_dataset, tmp_path, preset="paper", method=nerfsmith.Method(ndc=True), quiet=True)
