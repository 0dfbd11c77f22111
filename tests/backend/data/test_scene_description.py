"""What a scene is taken to be must not depend on a few pixels, a few views, or where and how the cameras stand."""

import numpy as np
import pytest
import tifffile
import torch

import nerfsmith
from nerfsmith.backend.config.train import TrainSettings
from nerfsmith.backend.data.scene_bounds import estimate_scene
from nerfsmith.backend.data.scene_description import describe_scene
from nerfsmith.backend.data.training_images import load_training_images
from nerfsmith.backend.io.dataset_loader import read_dataset
from nerfsmith.backend.runs.own_views import read_own_views
from nerfsmith.backend.runs.run import Run
from nerfsmith.backend.runtime.devices import start_kernels

from .capture_sets import dome, look_at, photograph, write_dataset, write_split

DECISIONS = {
    "transparent": ("bounded", "transparent"),
    "white": ("bounded", "white"),
    "room": ("unbounded", "scene"),
}


def decide(folder, **options):
    """Return the description, the loaded images and the estimate of the bounds."""
    start_kernels("cpu")
    dataset, settings = read_dataset(folder), TrainSettings(**options)
    description = describe_scene(dataset, settings)
    dataset = description.applied_to(dataset)
    views = dataset.splits["train"]
    loading = load_training_images(views, [1] * len(views), description, torch.device("cpu"))
    try:
        while True:
            next(loading)
    except StopIteration as finished:
        images = finished.value
    return description, images, estimate_scene(settings, dataset, description, images)


def with_frame(image, width, colour):
    framed = np.full_like(image, (colour, colour, colour, 255))
    framed[width:-width, width:-width] = image[width:-width, width:-width]
    return framed


def perturbed_views(balls, background, random):
    """A hundred views with rolled cameras, stray pixels, three outliers, maybe a frame, and a far origin."""
    poses = [look_at(position, roll=random.uniform(-np.pi, np.pi) * random.integers(2)) for position in dome(100)]
    images = [photograph(balls, pose, background=background) for pose in poses]
    for image in images:
        if background == "transparent":
            image[..., 3] = np.maximum(image[..., 3], random.integers(2, size=image.shape[:2]))
    for view in random.choice(100, 10):
        rows, columns = random.integers(40, size=(2, 2))
        images[view][rows, columns] = [*random.integers(256, size=3), random.choice([0, 255])]
    for view in random.choice(100, 3, replace=False):
        match random.integers(5):
            case 0:
                images[view][:] = random.choice([0, 255])
            case 1:
                images[view][:20, :, 3] = 0
            case 2:
                poses[view] = poses[view] @ np.diag([1, -1, -1, 1])
            case 3:
                poses[view][:3, 3] *= 10 ** random.uniform(1, 4)
            case 4:
                images[view] = images[view - 50].copy()
    if random.integers(2):
        width, colour = random.integers(1, 4), random.choice([0, 128])
        images = [with_frame(image, width, colour) for image in images]
    offset = random.choice([-1, 1], 3) * 10 ** random.uniform(0, 7, 3)
    for pose in poses:
        pose[:3, 3] += offset
    return poses, images, offset


@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("background", DECISIONS)
def test_a_perturbed_dataset_gets_the_decisions_of_the_clean_one(balls, tmp_path, background, seed):
    random = np.random.default_rng([seed, len(background)])
    poses, images, offset = perturbed_views(balls, background, random)
    description, _, scene = decide(write_split(tmp_path, "train", poses, images, balls.ANGLE))

    assert (description.space, description.background_option) == DECISIONS[background]
    assert description.up[2] > np.cos(np.radians(10))
    centre = np.array(scene.space.centre) - offset
    if background == "room":  # the cube is centred where the cameras aim
        assert np.abs(centre).max() < 0.05 and 1 < 1 / scene.space.scale < 2
        return
    directions = random.normal(size=(2, 200, 3))
    directions /= np.linalg.norm(directions, axis=2, keepdims=True)
    surface = (balls.CENTRES[:, None] + 0.98 * balls.RADII[:, None, None] * directions).reshape(-1, 3)
    hull = scene.occupancy
    voxels = np.floor(((surface - centre) * scene.space.scale - hull.low) / hull.voxel_size).astype(int)
    assert scene.has_hull and voxels.min() >= 0 and hull.occupied.numpy()[tuple(voxels.T)].all()
    assert np.abs(centre).max() < 0.5 and 1 / scene.space.scale < 1.7  # the balls reach 0.95 from the origin


@pytest.mark.parametrize("width", [1, 2, 7])
def test_a_black_frame_around_photos_is_masked_and_is_not_a_background(balls, tmp_path, width):
    poses = [look_at(position) for position in dome(20)]
    images = [with_frame(photograph(balls, pose, 64, "room"), width, 0) for pose in poses]
    description, loaded, _ = decide(write_split(tmp_path, "train", poses, images, balls.ANGLE))
    assert (description.space, description.background) == ("unbounded", "scene")
    assert description.matte.frame == (width,) * 4 and f"frame of up to {width} px" in str(description)
    tiles = -(-width // 4)
    assert loaded.by_view(loaded.unmasked)[0].sum() == (16 - 2 * tiles) ** 2


def test_masks_that_outline_one_object_give_it_on_transparency_and_masks_of_distractions_do_not(balls, tmp_path):
    poses = [look_at(position) for position in dome(20)]
    images = [photograph(balls, pose, background="room") for pose in poses]
    outlines = [photograph(balls, pose)[..., 3] for pose in poses]
    description, loaded, scene = decide(write_dataset(tmp_path / "object", balls, poses, images, "room", outlines))
    assert (description.space, description.background) == ("bounded", "masks") and scene.has_hull
    assert 0.1 < loaded.foreground.float().mean() < 0.45

    inverses = [255 - outline for outline in outlines]
    description, _, _ = decide(write_dataset(tmp_path / "distraction", balls, poses, images, "room", inverses))
    assert (description.space, description.background) == ("unbounded", "scene")


def test_memory_follows_the_pixels_when_one_image_is_much_larger(balls, tmp_path):
    poses = [look_at(position) for position in dome(30)]
    images = [photograph(balls, pose, 40) for pose in poses]
    images[3] = images[3].repeat(30, 0).repeat(30, 1)
    _, loaded, _ = decide(write_split(tmp_path, "train", poses, images, balls.ANGLE))
    assert loaded.pixels.numel() == (len(loaded.cameras) - 1) * 40**2 + 1200**2


def test_a_plain_sky_above_a_level_horizon_is_not_a_frame(balls, tmp_path):
    poses = [look_at(position) for position in dome(20)]
    images = [photograph(balls, pose, 64, "room") for pose in poses]
    for image in images:
        image[:12, :, :3] = 90, 140, 230
    description, _, _ = decide(write_split(tmp_path, "train", poses, images, balls.ANGLE))
    assert description.matte.frame == (0, 0, 0, 0) and description.background == "scene"


def test_transparent_images_are_put_on_a_background_colour_that_is_given(balls_dataset):
    _, loaded, scene = decide(balls_dataset, background="white")
    assert loaded.unmasked.all() and 0.1 < loaded.foreground.float().mean() < 0.45 and 1 / scene.space.scale < 1.7


def test_a_run_keeps_the_exposure_that_its_float_images_were_trained_at(balls, tmp_path):
    poses = [look_at(position) for position in dome(16)]
    images = [photograph(balls, pose) for pose in poses]
    listing = write_split(tmp_path / "data", "train", poses, images, balls.ANGLE) / "transforms_train.json"
    listing.write_text(listing.read_text().replace(".png", ".tif"))
    for number, image in enumerate(images):
        linear = (image / 255) ** 2.2 * [64, 64, 64, 1]
        path = listing.with_name("train") / f"r_{number}.png"
        tifffile.imwrite(path.with_suffix(".tif"), linear.astype(np.float32), photometric="rgb")
        path.unlink()
    nerfsmith.train(listing.parent, tmp_path / "run", steps=2, device="cpu", quiet=True)
    run = Run.open(tmp_path / "run")
    assert run.config.scene.exposure == -6
    assert {view.exposure for view in read_own_views(run, listing.parent).views} == {-6}
