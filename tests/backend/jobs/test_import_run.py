"""The `import` job. The tests write checkpoints in nerf-pytorch's layout, and render them with a reference renderer."""

import json
import os

import numpy as np
import pytest
import torch
from safetensors.torch import load_file
from torch import nn

import nerfsmith
from nerfsmith.backend.core.metrics import psnr
from nerfsmith.backend.io.images import on_background, read_rgba

CONFIG = """# a comment
expname = balls
dataset_type = blender
no_batching = True
white_bkgd
use_viewdirs = {use_viewdirs}
netdepth = 2
netwidth = 16
N_samples = 96  # and another
N_rand = 32
multires = 1
multires_views = 0
half_res = True
ft_path = None
"""


def reference_network(use_viewdirs):
    """Return a network in nerf-pytorch's layout. It is solid in an octahedron around (0.2, 0, 0), of varied colour."""
    torch.manual_seed(0)
    layers = {"pts_linears": nn.ModuleList([nn.Linear(9, 16), nn.Linear(16, 16)])}
    layers["views_linears"] = nn.ModuleList([nn.Linear(16 + 3 * use_viewdirs, 8)])
    if use_viewdirs:
        layers |= {"feature_linear": nn.Linear(16, 16), "alpha_linear": nn.Linear(16, 1), "rgb_linear": nn.Linear(8, 3)}
    else:
        layers["output_linear"] = nn.Linear(16, 4)
    network = nn.ModuleDict(layers).requires_grad_(False)
    first, second = network.pts_linears
    first.weight[:6] = torch.cat([torch.eye(3, 9), -torch.eye(3, 9)])
    first.bias[:6] = torch.tensor([-0.2, 0, 0, 0.2, 0, 0])
    second.weight[0], second.bias[0] = -(torch.arange(16) < 6).float(), 1.0
    head = network.alpha_linear if use_viewdirs else network.output_linear
    head.weight[-1], head.bias[-1] = 60 * torch.eye(16)[0], -0.5
    return network.requires_grad_()


@torch.no_grad()
def reference_render(network, pose, size, angle):
    """Render on white as nerf-pytorch does, with rays through integer pixel coordinates."""
    x, y = torch.meshgrid(torch.arange(size) - size / 2, size / 2 - torch.arange(size), indexing="xy")
    focal, t = size / 2 / np.tan(angle / 2), torch.linspace(2, 6, 96)
    rays = torch.stack([x / focal, y / focal, -torch.ones_like(x)], -1) @ pose[:3, :3].T
    points = pose[:3, 3] + rays[:, :, None] * t[:, None]
    hidden = torch.cat([points, points.sin(), points.cos()], -1)
    for layer in network.pts_linears:
        hidden = layer(hidden).relu()
    if "output_linear" in network:
        colour, density = network.output_linear(hidden).split(3, -1)
    else:
        viewdirs = nn.functional.normalize(rays, dim=2)[:, :, None].expand_as(points)
        joined = torch.cat([network.feature_linear(hidden), viewdirs], -1)
        colour, density = network.rgb_linear(network.views_linears[0](joined).relu()), network.alpha_linear(hidden)
    alpha = 1 - torch.exp(-density.relu() * (4 / 95) * rays.norm(dim=2)[..., None, None])
    weights = alpha * torch.cat([torch.ones_like(alpha[:, :, :1]), 1 - alpha[:, :, :-1]], 2).cumprod(2)
    return ((weights * colour.sigmoid()).sum(2) + 1 - weights.sum(2)).numpy()


def write_log_folder(folder, use_viewdirs):
    network = reference_network(use_viewdirs)
    adam = torch.optim.Adam(network.parameters(), 0)
    sum(parameter.square().sum() for parameter in network.parameters()).backward()
    adam.step()
    content = {"network_fn_state_dict": network.state_dict(), "optimizer_state_dict": adam.state_dict()}
    torch.save(content | {"global_step": 1000}, folder / "001000.tar")
    torch.save({}, folder / "000500.tar")
    (folder / "args.txt").write_text(CONFIG.format(use_viewdirs=use_viewdirs), encoding="utf-8-sig", newline="\r\n")
    return network


@pytest.mark.parametrize(
    ("preset", "use_viewdirs", "min_psnr"), [("paper", True, 50), ("paper", False, 50), ("nerf", True, 38)]
)
def test_an_imported_run_renders_as_nerf_pytorch_does_and_can_be_resumed(
    balls_dataset, tmp_path, preset, use_viewdirs, min_psnr
):
    network, run = write_log_folder(tmp_path, use_viewdirs), tmp_path / "run"
    nerfsmith.import_run(tmp_path / "args.txt", run, dataset=balls_dataset, preset=preset, quiet=True)
    nerfsmith.render(run, tmp_path / "out", split="val", downscale=2, quiet=True)
    transforms = json.loads((balls_dataset / "transforms_val.json").read_text())
    expected = reference_render(
        network, torch.tensor(transforms["frames"][0]["transform_matrix"]), 24, transforms["camera_angle_x"]
    )
    assert expected.min() < 0.7
    assert psnr(on_background(read_rgba(tmp_path / "out" / "rgb" / "0000.png")), expected) > min_psnr

    moment = load_file(run / "resume.safetensors")["field.optimiser.coarse.density.weight.exp_avg"]
    torch.testing.assert_close(moment[0], 0.2 * 60 * torch.eye(16)[0])
    assert nerfsmith.train(balls_dataset, run, resume=True, steps=1003, quiet=True)["steps"] == 1003


def test_a_checkpoint_cannot_run_code(balls_dataset, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    write_log_folder(tmp_path, True)
    torch.save({"global_step": Payload()}, tmp_path / "002000.tar")
    with pytest.raises(nerfsmith.UserError, match="more than tensors"):
        nerfsmith.import_run(tmp_path / "args.txt", tmp_path / "run", dataset=balls_dataset)
    assert not (tmp_path / "ran").exists() and not (tmp_path / "run").exists()


@pytest.mark.parametrize("kept_fraction", [0, 0.001, 0.5, 0.999])
def test_a_truncated_checkpoint_is_refused_by_name(balls_dataset, tmp_path, kept_fraction):
    write_log_folder(tmp_path, True)
    whole = (tmp_path / "001000.tar").read_bytes()
    (tmp_path / "001000.tar").write_bytes(whole[: int(len(whole) * kept_fraction)])
    with pytest.raises(nerfsmith.UserError, match=r"001000\.tar cannot be read"):
        nerfsmith.import_run(tmp_path / "args.txt", tmp_path / "run", dataset=balls_dataset)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("spherify = True", "spherify"),
        ("netwidth = 32", "other networks"),
        ("N_rand = many", "not a config"),
        ("dataset_type = llff", "is synthetic"),
    ],
)
def test_a_config_that_cannot_be_followed_is_refused(balls_dataset, tmp_path, line, cause):
    write_log_folder(tmp_path, True)
    (tmp_path / "args.txt").write_text(CONFIG.format(use_viewdirs=True) + line)
    with pytest.raises(nerfsmith.UserError, match=cause):
        nerfsmith.import_run(tmp_path / "args.txt", tmp_path / "run", dataset=balls_dataset)
