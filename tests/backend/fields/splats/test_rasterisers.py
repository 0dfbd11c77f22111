"""Each device's rasteriser and update, against the torch twins in double precision."""

from dataclasses import replace

import numpy as np
import pytest
import torch
from torch.nn.functional import pad

from nerfsmith.backend.fields.splats import gpu_binning
from nerfsmith.backend.fields.splats import tables as columns
from nerfsmith.backend.fields.splats.blending_gradients import UNSIGNED, WEIGHT
from nerfsmith.backend.fields.splats.field import create_rasteriser
from nerfsmith.backend.fields.splats.gaussians import MAX_OPACITY, Gaussians
from nerfsmith.backend.fields.splats.harmonics import DC, sh_basis
from nerfsmith.backend.fields.splats.photometric_loss import (
    SAMPLE_COLOUR,
    SAMPLE_ERROR,
    SAMPLE_USED,
    LossConfig,
    torch_loss,
)
from nerfsmith.backend.fields.splats.rasteriser import TrainingView
from nerfsmith.backend.fields.splats.screen_space import splat_camera
from nerfsmith.backend.fields.splats.tables import SplatTables
from nerfsmith.backend.fields.splats.torch_rasteriser import rasterise
from nerfsmith.backend.fields.splats.update import UpdateConfig
from nerfsmith.backend.runtime.errors import is_out_of_memory
from nerfsmith.datasets.cameras import Camera, look_at

NEAR, FAR = 0.1, 100.0
POSE = look_at(np.array([2.5, -1.0, 1.2]), np.zeros(3))
SHEAR = np.array([[1, 0.3, 0.1, 0], [0, 1.2, 0, 0], [0, 0, 0.9, 0], [0, 0, 0, 1]])
PINHOLE = Camera(POSE, 56, 40, 60.0, 66.0, 26.5, 21.0)
CAMERAS = {
    "pinhole": PINHOLE,
    "odd size": replace(PINHOLE, width=45, height=35),
    "under one block": Camera(POSE, 3, 2, 4.0, 4.0, 1.5, 1.0),
    "distorted": replace(PINHOLE, distortion=(-0.15, 0.05, 0.01, -0.02)),
    "orthographic": replace(PINHOLE, focal_x=20.0, focal_y=22.0, orthographic=True),
    "sheared": replace(PINHOLE, camera_to_world=SHEAR @ POSE),
}
# Arguments of `scatter`. The layers are deep enough to end early, and the haze fills many of a GPU's buckets.
SCENES = {
    "one": {"count": 1, "sizes": (2.0, 6.0), "opacities": (0.5, 0.6)},
    "opaque layers": {"count": 400, "sizes": (5.0, 12.0), "opacities": (0.9, MAX_OPACITY - 1e-3)},
    "haze": {"count": 500, "sizes": (4.0, 12.0), "opacities": (0.02, 0.05)},
    "huge": {"count": 3, "sizes": (300.0, 3000.0), "opacities": (0.3, 0.6)},
    "under a pixel": {"count": 320, "sizes": (0.15, 0.5), "opacities": (0.6, 0.95)},
}


@pytest.fixture(scope="module", params=["unchecked", pytest.param("checked", marks=pytest.mark.slow)])
def checks_bounds(request, arch):
    """With bounds checks, the CPU's rasteriser takes many times as long to compile."""
    if request.param == "checked" and arch == "vulkan":
        pytest.skip("Vulkan has no bounds checks")
    return request.param == "checked"


def converted(gaussians, *to):
    return Gaussians(*(values.to(*to) for values in vars(gaussians).values()))


def joined(*parts):
    return Gaussians(*map(torch.cat, zip(*(vars(part).values() for part in parts), strict=True)))


def rasteriser_of(gaussians, hardware, pixel_size=1.0):
    gaussians = converted(gaussians, hardware.device)
    ones = torch.ones_like(gaussians.opacities)
    moments = ones.new_zeros(len(ones), columns.MOMENT_COLUMNS)
    return create_rasteriser(SplatTables.from_gaussians(gaussians, pixel_size * ones, moments), hardware)


def assert_same_picture(rendered, gaussians, camera, linear_light=False):
    """A pixel on a splat's very edge may fall on either side of it, which changes its alpha by 1/255."""
    twin = rasterise(converted(gaussians, torch.float64), camera, NEAR, linear_light)
    assert twin.opacity.max() > 0.2
    # Where a ray is almost exactly half opaque after one splat, the median may be the next one's depth.
    assert ((rendered.depth.cpu() - twin.depth).abs() < 1e-3).float().mean() > 0.98
    for errors in (rendered.colour.cpu() - twin.colour, rendered.opacity.cpu() - twin.opacity):
        assert errors.abs().max() < 0.008 and errors.abs().mean() < 4e-4


@pytest.mark.parametrize("name", CAMERAS)
def test_each_camera_gives_the_twins_picture(hardware, scatter, name):
    camera = CAMERAS[name]
    gaussians = scatter(camera)
    assert_same_picture(rasteriser_of(gaussians, hardware).render(splat_camera(camera, NEAR, FAR)), gaussians, camera)


@pytest.mark.parametrize("name", SCENES)
def test_each_scene_gives_the_twins_picture(hardware, scatter, name):
    gaussians = scatter(PINHOLE, **SCENES[name])
    assert_same_picture(rasteriser_of(gaussians, hardware).render(splat_camera(PINHOLE, NEAR, FAR)), gaussians, PINHOLE)


def test_linear_light_and_colours_under_zero_give_the_twins_picture(hardware, scatter):
    gaussians = scatter(PINHOLE)
    gaussians.harmonics.mul_(3)
    for linear_light in (False, True):
        rendered = rasteriser_of(gaussians, hardware).render(splat_camera(PINHOLE, NEAR, FAR, None, linear_light))
        assert_same_picture(rendered, gaussians, PINHOLE, linear_light)


def test_a_gaussian_whose_centre_is_outside_the_image_reaches_into_it(hardware, scatter):
    gaussians = scatter(replace(PINHOLE, width=62, height=46, centre_x=29.5, centre_y=24.0), 200, (2.0, 4.0))
    assert_same_picture(rasteriser_of(gaussians, hardware).render(splat_camera(PINHOLE, NEAR, FAR)), gaussians, PINHOLE)


def test_a_crop_and_a_depth_range_leave_out_whole_gaussians(hardware, scatter):
    gaussians = scatter(PINHOLE, 200)
    crop = np.array([[1.2, 0.5, 0, 0.1], [-0.5, 1.2, 0, 0], [0, 0, 2, -0.2], [0, 0, 0, 1]])
    positions, rasteriser = gaussians.positions.numpy(), rasteriser_of(gaussians, hardware)
    in_crop = np.abs(positions @ crop[:3, :3].T + crop[:3, 3]).max(1) < 1
    in_range = np.abs((positions - PINHOLE.position) @ PINHOLE.forward - 3) < 0.4
    for kept, camera in ((in_crop, (NEAR, FAR, crop)), (in_range, (2.6, 3.4))):
        assert 0.1 < kept.mean() < 0.7
        assert_same_picture(rasteriser.render(splat_camera(PINHOLE, *camera)), gaussians[torch.tensor(kept)], PINHOLE)


def out_of_view(scatter):
    """Gaussians behind the camera, at its very centre, and beside it, where the true Jacobian is enormous."""
    places = np.array([[0, 0, 1.0], [0, 0, 0], [1, 0, -0.11], [0, -2, -0.15], [1e4, 0, -1], [0, 0, -2 * FAR]])
    positions = torch.tensor(places @ POSE[:3, :3].T + POSE[:3, 3]).float()
    return replace(scatter(PINHOLE, len(places), (1.0, 2.0), (0.8, 0.9)), positions=positions)


def test_gaussians_behind_or_beside_the_camera_do_not_show(hardware, scatter):
    gaussians, camera = scatter(PINHOLE), splat_camera(PINHOLE, NEAR, FAR)
    rendered = rasteriser_of(joined(out_of_view(scatter), gaussians), hardware).render(camera)
    assert_same_picture(rendered, gaussians, PINHOLE)


def random_image(camera, keyed=False):
    image = torch.randint(256, (camera.height, camera.width, 4), generator=torch.Generator().manual_seed(1))
    if keyed:
        image[..., 3] = torch.tensor([0, 128, 255])[image[..., 3] % 3]
    return image.byte()


def training_view(camera, image, hardware, unmasked=None, linear_light=False):
    words = pad(image.view(torch.int32)[..., 0], (0, -camera.width % 4, 0, -camera.height % 4))
    pixels = words.unfold(0, 4, 4).unfold(1, 4, 4).reshape(-1, 16)
    unmasked = torch.ones(len(pixels), dtype=torch.bool) if unmasked is None else unmasked.flatten()
    table = splat_camera(camera, NEAR, FAR, None, linear_light)
    return TrainingView(table, pixels.to(hardware.device), unmasked.to(hardware.device))


def take_step(rasteriser, view, loss, update, shift=(0, 0)):
    samples = rasteriser.backward(view, shift, loss)
    rasteriser.update(view.camera, update)
    return samples.cpu()


def first_moments(rasteriser):
    return rasteriser.tables.rows(rasteriser.tables.moments)[:, columns.MEAN : columns.MEAN + columns.NUM_GRADS].cpu()


def twin_step(gaussians, camera, image, loss, shift=(0, 0), unmasked=None, in_ray_order=False):
    """Return the 13 gradients by autograd, and images of the target over the scene's background and of the error."""
    leaves, turns = converted(gaussians, torch.float64), torch.zeros(len(gaussians), 3, dtype=torch.float64)
    for values in (*vars(leaves).values(), turns):
        values.requires_grad_()
    w, vector = leaves.rotations[:, :1], leaves.rotations[:, 1:]
    turned = [w - (vector * turns / 2).sum(1, keepdim=True), vector + w * turns / 2 + vector.cross(turns / 2, 1)]
    # The windows at the edges reach past the image, so the picture is rendered that much larger.
    margins = shift[0], -(camera.width + shift[0]) % 8, shift[1], -(camera.height + shift[1]) % 8
    used = torch.ones(image.shape[:2]) if unmasked is None else unmasked.float().kron(torch.ones(4, 4))
    used = pad(used[: camera.height, : camera.width], margins)[..., None] > 0
    centre = {"centre_x": camera.centre_x + shift[0], "centre_y": camera.centre_y + shift[1]}
    larger = replace(camera, width=used.shape[1], height=used.shape[0], **centre)
    picture = rasterise(
        replace(leaves, rotations=torch.cat(turned, 1)), larger, NEAR, bool(loss.linear_light), in_ray_order
    )

    rgb, alpha = (pad(image, (0, 0, *margins)).double() / 255).split(3, 2)
    usual = rgb.new_tensor([loss.red, loss.green, loss.blue])
    background = rgb.new_tensor([loss.random_red, loss.random_green, loss.random_blue]).expand_as(rgb)
    if loss.keyed:
        background = torch.where((alpha > 0) & (alpha < 1), usual, background)
        true_colours, target = rgb, torch.where(alpha == 0, rgb - usual + background, rgb)
    else:
        true_colours, target = (alpha * rgb + (1 - alpha) * each for each in (usual, background))
    colour, opacity = picture.colour, picture.opacity[..., None]
    if loss.linear_light:
        straight = colour / opacity.clamp_min(1e-4)
        curve = 1.055 * straight.clamp_min(1e-3) ** (1 / 2.4) - 0.055
        colour = opacity * torch.where(straight < 0.0031308, 12.92 * straight, curve)
    shown = colour + (1 - opacity) * background
    torch_loss(shown.where(used, shown.detach()), target.where(used, shown.detach()), loss).backward()

    by_logit = leaves.opacities.grad * leaves.opacities * (1 - leaves.opacities)
    grads = [leaves.positions.grad, leaves.scales.grad * leaves.scales, turns.grad, by_logit]
    errors = ((shown - target) * used).square().mean(2)
    images = [each.detach()[shift[1] :, shift[0] :] for each in (true_colours, errors, used[..., 0])]
    return torch.column_stack([*grads, leaves.harmonics.grad[:, 0] / DC]).detach(), *images


def assert_same_gradients(found, expected, tolerance=0.01, position_tolerance=0.01):
    names, sizes = ("position", "scale", "rotation", "opacity", "colour"), [3, 3, 3, 1, 3]
    for name, ours, twins in zip(names, found.split(sizes, 1), expected.split(sizes, 1), strict=True):
        limit = max(tolerance, position_tolerance * (name == "position"))
        assert (ours - twins).norm() < limit * twins.norm(), f"{name}: {(ours - twins).norm() / twins.norm():.4f}"


@pytest.mark.parametrize("name", CAMERAS)
def test_each_camera_gives_the_twins_gradients(hardware, scatter, settings, name):
    camera, loss = CAMERAS[name], settings(LossConfig)
    gaussians, image = scatter(camera), random_image(camera)
    rasteriser = rasteriser_of(gaussians, hardware)
    take_step(rasteriser, training_view(camera, image, hardware), loss, settings(UpdateConfig))
    # The kernels leave out the lens's second derivatives.
    expected, position_tolerance = twin_step(gaussians, camera, image, loss)[0], 0.05 if name == "distorted" else 0.01
    assert_same_gradients(first_moments(rasteriser), expected, position_tolerance=position_tolerance)


@pytest.mark.parametrize("name", SCENES)
def test_each_scene_gives_the_twins_gradients(hardware, scatter, settings, name):
    gaussians, image, loss = scatter(PINHOLE, **SCENES[name]), random_image(PINHOLE), settings(LossConfig)
    rasteriser = rasteriser_of(gaussians, hardware)
    take_step(rasteriser, training_view(PINHOLE, image, hardware), loss, settings(UpdateConfig))
    assert_same_gradients(first_moments(rasteriser), twin_step(gaussians, PINHOLE, image, loss)[0])


def test_dropout_gives_the_gradients_of_the_other_gaussians_alone(hardware, scatter, settings):
    gaussians, image, loss = scatter(PINHOLE, 320), random_image(PINHOLE), settings(LossConfig)
    rasteriser, random = rasteriser_of(gaussians, hardware), np.random.default_rng(0)
    view = replace(training_view(PINHOLE, image, hardware), hidden=rasteriser.random_fraction(0.25, random))
    take_step(rasteriser, view, loss, settings(UpdateConfig))
    hidden, moments = view.hidden.flatten().cpu(), first_moments(rasteriser)
    assert 0.15 < hidden.float().mean() < 0.35 and not moments[hidden].any()
    assert_same_gradients(moments[~hidden], twin_step(gaussians[~hidden], PINHOLE, image, loss)[0])
    assert (rasteriser.random_fraction(0.25, random) & view.hidden).float().mean() < 0.12  # each step chooses anew


@pytest.mark.parametrize(
    ("shift", "is_masked", "changes"),
    [
        ((4, 0), False, {"ssim_weight": 1.0}),
        ((0, 4), True, {"ssim_weight": 0.0}),
        ((4, 4), True, {}),
        ((0, 0), False, {"keyed": 1}),
        ((4, 4), False, {"linear_light": 1}),
    ],
)
def test_each_form_of_the_loss_gives_the_twins_gradients_and_samples(
    hardware, scatter, settings, shift, is_masked, changes
):
    camera, loss = replace(PINHOLE, width=61, height=30), settings(LossConfig, **changes)
    gaussians, image = scatter(camera), random_image(camera, loss.keyed)
    unmasked = torch.rand(8, 16, generator=torch.Generator().manual_seed(2)) > 0.3 * is_masked
    rasteriser, view = (
        rasteriser_of(gaussians, hardware),
        training_view(camera, image, hardware, unmasked, loss.linear_light),
    )
    samples = take_step(rasteriser, view, loss, settings(UpdateConfig), shift).view(8, 16, -1).double()
    expected, *images = twin_step(gaussians, camera, image, loss, shift, unmasked)
    assert_same_gradients(first_moments(rasteriser), expected)

    true_colours, errors, used = (each[1:32:4, 1:64:4] for each in images)
    assert torch.equal(samples[..., SAMPLE_USED], used.double()) and samples.isfinite().all()
    torch.testing.assert_close(samples[..., SAMPLE_ERROR], errors, atol=0.003, rtol=0)
    torch.testing.assert_close(
        samples[used][:, SAMPLE_COLOUR : SAMPLE_COLOUR + 3], true_colours[used], atol=1e-5, rtol=0
    )


@pytest.mark.parametrize(("count", "sizes"), [(60, (0.5, 6.0)), (400, (0.4, 2.0))])
def test_blending_in_each_pixels_own_order_gives_the_twins_gradients(hardware, scatter, settings, count, sizes):
    """The Gaussians are pressed into a thin layer, in which they pass through each other."""
    camera, loss = CAMERAS["orthographic"], settings(LossConfig, linear_light=1)
    gaussians, image = scatter(camera, count, sizes, (0.5, 0.95)), random_image(camera)
    forward, eye = (torch.tensor(each).float() for each in (camera.forward, camera.position))
    gaussians.positions.sub_(0.98 * ((gaussians.positions - eye) @ forward - 3)[:, None] * forward)
    rasteriser, view = rasteriser_of(gaussians, hardware), training_view(camera, image, hardware, linear_light=True)
    take_step(rasteriser, replace(view, in_ray_order=True), loss, settings(UpdateConfig))
    usual, expected = (twin_step(gaussians, camera, image, loss, in_ray_order=each)[0] for each in (False, True))
    assert (usual - expected).norm() > 0.1 * expected.norm()
    assert_same_gradients(first_moments(rasteriser), expected)


def test_a_splat_gets_its_blending_weight_and_its_unsigned_gradient(hardware, scatter, settings):
    camera = replace(PINHOLE, width=64, height=32)
    gaussians = scatter(replace(camera, width=32, height=8, centre_x=10.5, centre_y=9.0), 20, (1.0, 3.0))
    rasteriser = rasteriser_of(gaussians, hardware)
    rasteriser.backward(training_view(camera, random_image(camera), hardware), (0, 0), settings(LossConfig))
    sums, twin = rasteriser.splat_grads[:20].cpu(), converted(gaussians, torch.float64)
    rasterise(replace(twin, harmonics=twin.harmonics.requires_grad_()), camera).colour[..., 0].sum().backward()
    torch.testing.assert_close(sums[:, WEIGHT], twin.harmonics.grad[:, 0, 0].float() / DC, atol=0.01, rtol=0.003)
    assert (sums[:, UNSIGNED] >= sums[:, 0].abs()).all() and sums[:, UNSIGNED].sum() > 1.2 * sums[:, 0].abs().sum()


RATES = {f"{name}_lr": 0.05 for name in ("position", "scale", "rotation", "opacity", "colour", "harmonics")}


def test_an_empty_view_is_clear_and_changes_nothing(hardware, scatter, settings):
    rasteriser, image = rasteriser_of(out_of_view(scatter), hardware), random_image(PINHOLE)
    rendered, before = rasteriser.render(splat_camera(PINHOLE, NEAR, FAR)), rasteriser.tables.shapes.clone()
    assert not (rendered.colour.any() or rendered.opacity.any() or rendered.depth.any())
    view = training_view(PINHOLE, image, hardware)
    samples = take_step(rasteriser, view, settings(LossConfig), settings(UpdateConfig, **RATES))
    assert samples[:, SAMPLE_USED].all() and samples[:, SAMPLE_ERROR].mean() > 0.01
    assert torch.equal(rasteriser.tables.shapes, before) and not rasteriser.tables.moments.any()


def test_a_step_goes_down_each_gradient_and_leaves_the_unseen_alone(hardware, scatter, settings):
    unseen, seen, image = out_of_view(scatter), scatter(PINHOLE, sizes=(1.0, 4.0)), random_image(PINHOLE)
    rasteriser, loss = rasteriser_of(joined(unseen, seen), hardware), settings(LossConfig)
    take_step(rasteriser, training_view(PINHOLE, image, hardware), loss, settings(UpdateConfig, **RATES))
    after = converted(rasteriser.tables.gaussians(), "cpu")
    torch.testing.assert_close(vars(after[: len(unseen)]), vars(unseen))
    assert not rasteriser.splat_grads.any()

    after, grads = after[len(unseen) :], twin_step(seen, PINHOLE, image, loss)[0].float()
    assert (((after.positions - seen.positions) * grads[:, :3]).sum(1) < 0).all()
    (w, vector), (new_w, new_vector) = seen.rotations.split([1, 3], 1), after.rotations.split([1, 3], 1)
    moves = [
        (after.scales / seen.scales).log(),
        2 * (w * new_vector - new_w * vector - vector.cross(new_vector, 1)),
        after.opacities.logit() - seen.opacities.logit(),
        (after.harmonics - seen.harmonics)[:, 0] * DC,
    ]
    moves, is_clear = torch.column_stack(moves), grads[:, 3:].abs() > 0.02
    torch.testing.assert_close(moves[is_clear], -0.05 * grads[:, 3:].sign()[is_clear], atol=1e-3, rtol=0)
    assert is_clear.float().mean() > 0.6
    directions = torch.nn.functional.normalize(seen.positions - torch.tensor(PINHOLE.position).float())
    expected = torch.stack(sh_basis(*directions.T), 1)[..., None] * moves[:, None, -3:]
    torch.testing.assert_close((after.harmonics - seen.harmonics)[:, 1:], expected, atol=1e-4, rtol=0)


def test_a_colour_that_was_clamped_at_zero_may_rise_but_not_fall(hardware, scatter, settings):
    gaussians = scatter(PINHOLE, **SCENES["one"])
    gaussians.harmonics[:, 0] = -4
    image = torch.tensor([255, 0, 0, 255], dtype=torch.uint8).repeat(PINHOLE.height, PINHOLE.width, 1)
    rasteriser, loss = rasteriser_of(gaussians, hardware), settings(LossConfig, ssim_weight=0.0)
    take_step(rasteriser, training_view(PINHOLE, image, hardware), loss, settings(UpdateConfig))
    red, green, blue = first_moments(rasteriser)[0, columns.GRAD_COLOUR :]
    assert red < -1 and green == blue == 0


def test_no_step_makes_a_needle_or_a_scale_under_its_floor(hardware, scatter, settings):
    rasteriser, pixel_size = rasteriser_of(scatter(PINHOLE, sizes=(0.5, 1.5)), hardware, 0.05), 0.05
    update = settings(UpdateConfig, scale_lr=0.8, opacity_lr=0.8, rotation_lr=0.3, min_scale=0.3, max_elongation=4.0)
    view = training_view(PINHOLE, random_image(PINHOLE), hardware)
    for _ in range(12):
        take_step(rasteriser, view, settings(LossConfig), update)
        gaussians = rasteriser.tables.gaussians()
        least, middle, most = gaussians.scales.sort(1).values.T
        assert least.min() > 0.999 * 0.3 * pixel_size and (most / middle).max() < 4.001
        assert gaussians.opacities.min() > 0 and gaussians.opacities.max() <= MAX_OPACITY
        assert (gaussians.rotations.norm(dim=1) - 1).abs().max() < 1e-5
    assert least.min() < 1.001 * 0.3 * pixel_size and (most / middle).max() > 3.999  # both limits were met


def test_more_entries_than_a_gpu_can_index_count_as_a_lack_of_memory(hardware, scatter, monkeypatch):
    if not hardware.is_gpu:
        pytest.skip("only the GPU's rasteriser has this limit")
    monkeypatch.setattr(gpu_binning, "MAX_ENTRIES", 50)
    with pytest.raises(RuntimeError) as raised:
        rasteriser_of(scatter(PINHOLE), hardware).render(splat_camera(PINHOLE, NEAR, FAR))
    assert is_out_of_memory(raised.value)
