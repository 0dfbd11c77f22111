"""The memory plan: its sizes for real cards, and its figures against the tensors that training allocates."""

import weakref
from dataclasses import replace
from functools import partial
from unittest.mock import patch

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import nerfsmith
from nerfsmith.backend.config.grid import GridConfig
from nerfsmith.backend.config.nerf_method import Method
from nerfsmith.backend.config.splats import SplatConfig
from nerfsmith.backend.config.train import TrainSettings
from nerfsmith.backend.core.rays import RAY_WIDTH, Rays
from nerfsmith.backend.core.scene_space import Contraction, SceneSpace
from nerfsmith.backend.core.voxel_mask import VoxelMask
from nerfsmith.backend.data.pixel_samplers import ErrorSampler
from nerfsmith.backend.data.scene_bounds import SceneEstimate
from nerfsmith.backend.data.scene_description import describe_scene
from nerfsmith.backend.data.training_images import images_from_renders
from nerfsmith.backend.fields import memory_plan, presets
from nerfsmith.backend.fields.grid.gpu_engine import GridGradients
from nerfsmith.backend.fields.grid.occupancy import OccupancyGrid
from nerfsmith.backend.fields.grid.voxel_grid import VoxelGrid
from nerfsmith.backend.fields.memory_plan import MemoryPlan
from nerfsmith.backend.fields.nerf.field import GPU_CHUNK_SAMPLES
from nerfsmith.backend.fields.nerf.intervals import RayIntervals
from nerfsmith.backend.fields.nerf.model import CoarseAndFine
from nerfsmith.backend.fields.nerf.recipes import PROPOSAL_GPU, Recipe
from nerfsmith.backend.fields.splats.densification import densify
from nerfsmith.backend.fields.splats.field import create_rasteriser
from nerfsmith.backend.fields.splats.seeding import SurfacePoints, seed_gaussians
from nerfsmith.backend.io.dataset_loader import read_dataset
from nerfsmith.backend.runs.run import Run
from nerfsmith.backend.runtime.console import run_in_terminal
from nerfsmith.backend.runtime.devices import Hardware, select_hardware
from nerfsmith.backend.runtime.errors import retry_on_out_of_memory
from nerfsmith.backend.runtime.events import run_to_end
from nerfsmith.backend.train.job import load_images
from nerfsmith.datasets.cameras import Camera
from nerfsmith.datasets.dataset import View

GB = 1e9
DATASETS = {"lego": (100, 800, 800), "garden": (161, 1297, 840), "phone": (100, 4032, 3024)}
GRID, SPLATS = GridConfig(), SplatConfig()


def cameras_of(views, width, height):
    return [Camera.from_angle(np.eye(4), width, height, 0.7)] * views


def planned(gigabytes, dataset, is_gpu=True):
    plan, cameras = MemoryPlan(gigabytes * GB, is_gpu), cameras_of(*DATASETS[dataset])
    downscale = plan.image_downscale(np.prod(DATASETS[dataset]))
    return plan.with_images([camera.downscaled(downscale) for camera in cameras]), downscale


@pytest.mark.parametrize("dataset", DATASETS)
@pytest.mark.parametrize("card", [4, 6, 8, 24])
def test_every_preset_fits_the_card_and_uses_much_of_it(card, dataset):
    """The bytes here are counted by hand from the tables' columns, and the context takes 1 GB."""
    free, (plan, _) = (card - 1) * GB, planned(card - 1, dataset)
    sizes = plan.grid_sizes(GRID.cuda, GRID.max_samples)
    grid = 6.4 * plan.pixels + sizes.max_vertices * (76 * 1.5 + 68) + sizes.max_batch_size * GRID.max_samples * 160
    assert grid < free and (grid > 0.55 * free or sizes == GRID.cuda)
    assert sizes.max_vertices > 3e6 and sizes.max_batch_size >= 16384

    count = plan.max_gaussians(SPLATS.max_count_cuda)
    splats = 4 * plan.pixels + 2 * count * (380 + 136)
    assert splats < free and (splats > 0.6 * free or count == SPLATS.max_count_cuda)
    assert count > 1e6 and plan.max_seeds() > 4e5

    for recipe in (Recipe(), PROPOSAL_GPU):
        chunk = plan.chunk_samples(GPU_CHUNK_SAMPLES, recipe, False)
        assert chunk > 40_000 and 4 * plan.pixels + chunk * 4 / 3 * 10 * 256 * 4 < free


def test_images_are_reduced_only_as_far_as_the_card_needs():
    downscales = {name: [planned(card - 1, name)[1] for card in (4, 6, 8, 24)] for name in DATASETS}
    assert downscales == {"lego": [1, 1, 1, 1], "garden": [2, 1, 1, 1], "phone": [4, 3, 2, 1]}


@pytest.mark.parametrize(("gigabytes", "is_gpu", "dataset"), [(23, True, "phone"), (6, False, "garden")])
def test_a_large_card_and_a_machine_of_8_gb_keep_the_upper_limits(gigabytes, is_gpu, dataset):
    (plan, downscale), limits = planned(gigabytes, dataset, is_gpu), GRID.cuda if is_gpu else GRID.cpu
    assert downscale == 1 and plan.grid_sizes(limits, GRID.max_samples) == limits
    assert plan.max_gaussians(SPLATS.max_count_on(is_gpu)) == SPLATS.max_count_on(is_gpu)


def test_a_grid_from_a_larger_card_takes_smaller_batches():
    plan, _ = planned(3, "lego")
    own, vertices = plan.grid_sizes(GRID.cuda, GRID.max_samples), 12_000_000
    assert plan.grid_sizes(GRID.cuda, GRID.max_samples, own.max_vertices) == own
    resumed = plan.grid_sizes(GRID.cuda, GRID.max_samples, vertices)
    assert resumed.max_vertices < vertices and resumed.min_batch_size <= resumed.max_batch_size < own.max_batch_size


def test_a_full_card_still_gives_valid_sizes():
    plan, _ = planned(0, "lego")
    assert plan.grid_sizes(GRID.cuda, GRID.max_samples).max_vertices > 0 and plan.max_gaussians(10**6) > 0
    assert plan.chunk_samples(GPU_CHUNK_SAMPLES, Recipe(width=2048, layers=32, fine_samples=2048), False) >= 2112


def test_paper_never_has_its_images_reduced(tmp_path):
    views, plan = [View(camera, tmp_path) for camera in cameras_of(*DATASETS["phone"])], MemoryPlan(3 * GB, True)
    factors = [presets.downscale_to_fit(TrainSettings(preset=p), views, [2] * 100, plan) for p in ("nerf", "paper")]
    assert factors == [2, 1]


class Allocations(TorchDispatchMode):
    """Counts the bytes of the tensors that are made in its block and are still alive, and their peak."""

    def __init__(self):
        super().__init__()
        self.sizes, self.peak = {}, 0

    def __torch_dispatch__(self, function, types, arguments=(), options=None):
        result = function(*arguments, **(options or {}))
        given, made = (
            {id(each.untyped_storage()): each.untyped_storage() for each in tree_leaves(tree) if torch.is_tensor(each)}
            for tree in ((arguments, options), result)
        )
        for key in made.keys() - given.keys() - self.sizes.keys():
            self.sizes[key] = made[key].nbytes()
            weakref.finalize(made[key], self.sizes.pop, key)
        self.peak = max(self.peak, sum(self.sizes.values()))
        return result


def assert_covers(figure, measured):
    print("FIGURE", figure, measured)
    assert 0.7 * figure < measured <= figure


@pytest.fixture(scope="module")
def checks_bounds():
    return False


@pytest.fixture
def gpu(hardware):
    if not hardware.is_gpu:
        pytest.skip("only a GPU has these buffers")
    return hardware


def started_field(hardware, folder, grid=GRID, **options):
    settings, dataset = TrainSettings(precision="float32", **options), read_dataset(folder)
    scene, generator = describe_scene(dataset, settings), torch.Generator(hardware.device).manual_seed(0)
    images = run_in_terminal(load_images(settings, dataset, scene, hardware), quiet=True)
    cube = VoxelMask.full(np.full(3, -1.0), np.full(3, 1.0), 0.1, hardware.device)
    estimate = SceneEstimate(SceneSpace(low=(-1.0,) * 3, high=(1.0,) * 3), cube, True, 0.02, 1.5, images.subject_pixels)
    with patch.object(presets, "estimate_scene", return_value=estimate):  # software Vulkan is slow to carve a hull
        field = presets.create_field(settings, grid, dataset, scene, images, hardware, generator)
    presets.keep_within(MemoryPlan.for_hardware(hardware).with_images(images.cameras), field, settings)
    field.start_training(images)
    return field, generator


def test_bytes_of_a_pixel(hardware):
    cameras, space = cameras_of(8, 512, 512), SceneSpace(warp=Contraction())
    with Allocations() as allocations:
        images = images_from_renders(cameras, [np.full((512, 512, 4), 255, np.uint8)] * 8, hardware.device)
        assert_covers(memory_plan.PIXEL_BYTES, sum(allocations.sizes.values()) / 2**21)
        allocations.peak = 0
        sampler = ErrorSampler(images, space, coherent=True, state={})
        for sampler.rays_since_sort in (0, 10**9):
            sampler._start_sweep(16384)
        sampler.state()
    assert sampler.sort_interval
    assert_covers(memory_plan.SAMPLED_PIXEL_BYTES, allocations.peak / 2**21)


def test_bytes_of_a_vertex_through_refinement_pruning_and_saving(hardware, balls_dataset):
    field, _ = started_field(hardware, balls_dataset)
    radii = np.linalg.norm(np.indices((96,) * 3) - 47.5, axis=0)
    shell = VoxelMask(torch.from_numpy(abs(radii - 40) < 4).to(hardware.device), np.full(3, -1.0), 2 / 96)
    with Allocations() as allocations:
        field.grid = VoxelGrid.empty(OccupancyGrid.from_mask(shell))
        field._refine(field._upsample_within_limit(shell.voxel_size / 1.4))
        field.grid.occupancy.prune(field.grid.accumulated_weight == 0)
        field.state(resumable=True)
    figure = memory_plan.VERTEX_BYTES + memory_plan.GRADIENT_BYTES * hardware.is_gpu
    assert_covers(figure, allocations.peak / field.grid.occupancy.num_vertices)


def test_a_gpu_steps_with_cudas_sizes_and_within_the_bytes_of_a_ray(gpu, balls_dataset):
    field, generator = started_field(gpu, balls_dataset)
    assert field.batch_size(0) == GRID.cuda.min_batch_size and field.sizes.mlp_width == GRID.cuda.mlp_width
    first = float(field.train_step(0, 0.0, generator).errors.mean())
    batch = field.sampler.draw(field.batch_size(0), 1, generator)
    with Allocations() as allocations:
        errors = field.fit_batch(batch, 0.0, generator)
    assert 0 < float(errors.mean()) < first
    assert_covers(memory_plan.ray_bytes(GRID.max_samples, GRID.cuda.mlp_width), allocations.peak / len(batch))


def test_bytes_of_a_seed_and_of_a_gaussian(hardware):
    count, generator = 30_000, torch.Generator(hardware.device).manual_seed(0)
    with Allocations() as allocations:
        positions = torch.rand(SPLATS.samples_per_seed * count, 3, device=hardware.device, generator=generator)
        points = SurfacePoints(positions, positions.clone(), torch.full_like(positions[:, 0], 0.003))
        rasteriser = create_rasteriser(seed_gaussians(points, count, SPLATS, generator), hardware)
        assert_covers(memory_plan.SEED_BYTES, allocations.peak / count)
        del positions, points
        allocations.peak, tables = 0, rasteriser.tables
        rasteriser.random_fraction(0.1, np.random.default_rng(0))
        tables.state(resumable=True), tables.state(resumable=False)
        allowed = torch.arange(tables.count, device=hardware.device) % 7 > 0
        denser = create_rasteriser(densify(tables, tables.count, allowed, SPLATS), hardware)
    assert_covers(memory_plan.GAUSSIAN_BYTES, allocations.peak / denser.tables.count)


@pytest.mark.parametrize(
    ("recipe", "mixed"),
    [
        (Recipe(), False),
        (Recipe(width=64), True),
        (PROPOSAL_GPU, False),
        (Recipe(width=128, layers=6, fine_samples=0), False),
    ],
)
def test_bytes_of_a_sample(recipe, mixed):
    """The difference between two batches leaves out the weights and their gradients."""
    generator, peaks = torch.Generator().manual_seed(0), []
    model = CoarseAndFine(recipe, mixed, generator)
    model.skips_samples = False  # as on CUDA
    for samples in (2304, 4608):
        rays = Rays(torch.rand(samples // recipe.samples, RAY_WIDTH, generator=generator))
        model.zero_grad()
        with Allocations() as allocations:
            passes = model(rays, RayIntervals.whole(rays), *model.random_inputs(len(rays), generator))
            sum(each.colour.sum() for each in passes).backward()
        peaks.append(allocations.peak)
    assert_covers(memory_plan.sample_bytes(recipe, mixed), (peaks[1] - peaks[0]) / 2304)


@pytest.mark.parametrize("growth", [1.0, 2.0])
def test_training_goes_on_if_a_finer_grids_gradients_do_not_fit(gpu, balls_dataset, monkeypatch, growth):
    config = GridConfig(cuda=GRID.cuda.at_most(1024, 10**7), initial_resolution=12, refinements=((0.1, 1.0),))
    config = replace(config, min_voxel_pixels=4, from_hull=replace(config.from_hull, rays_per_voxel=1))
    field, generator = started_field(gpu, balls_dataset, config)
    first, allocate, notices = field.grid.occupancy.num_vertices, GridGradients.zeros_like, []

    def within_memory(grid):
        if grid.occupancy.num_vertices > growth * first:
            raise torch.OutOfMemoryError("CUDA out of memory.")
        return allocate(grid)

    monkeypatch.setattr(GridGradients, "zeros_like", within_memory)
    errors = []
    for step in range(6):
        work = retry_on_out_of_memory(partial(field.train_step, step, step / 6, generator), field.reduce_memory)
        errors.append(float(run_to_end(work, notices.append).errors.mean()))
    vertices = field.grid.occupancy.num_vertices
    assert vertices == first if growth == 1 else first < vertices <= growth * first
    assert notices and field.batch_size(1) == 1024 and errors[-1] < 0.8 * errors[0]


@pytest.mark.parametrize("preset", ["fast", "splats", "nerf", "paper"])
def test_a_gpus_limit_reaches_every_preset(gpu, balls_dataset, monkeypatch, preset):
    def sizes():
        field, _ = started_field(gpu, balls_dataset, preset=preset)
        grid = field if preset == "fast" else field.grid if preset == "splats" else field.proposal
        own = [] if preset == "fast" else [field.schedule.max_count if preset == "splats" else field.chunk_samples]
        if preset == "nerf":
            assert field.recipe.rays == PROPOSAL_GPU.rays
        return np.array(own + ([grid.sizes.max_vertices, grid.sizes.max_batch_size] if grid else []))

    monkeypatch.setenv("NERFSMITH_GPU_GB", "2")
    small = sizes()
    monkeypatch.setenv("NERFSMITH_GPU_GB", "5")
    assert (small < sizes()).all()


def test_a_run_with_little_memory_says_so_and_resumes_with_more(balls_dataset, tmp_path, monkeypatch, capsys):
    with monkeypatch.context() as little:
        little.setattr(Hardware, "free_memory", lambda self: 0)
        little.setattr(memory_plan, "MIN_BYTES", 1_000_000)
        nerfsmith.train(balls_dataset, tmp_path, steps=60, grid=GridConfig(initial_resolution=8), device="cpu")
    assert "too little memory, so it trains on 1/2 of their size" in capsys.readouterr().err
    small = Run.open(tmp_path).read_field(select_hardware("cpu")).grid.occupancy.num_vertices
    assert small < 1_000_000 / 136
    assert nerfsmith.train(balls_dataset, tmp_path, steps=200, resume=True)["psnr"] > 22
    assert "too little memory" not in capsys.readouterr().err
    assert Run.open(tmp_path).read_field(select_hardware("cpu")).grid.occupancy.num_vertices > small


def test_smaller_chunks_give_paper_the_same_gradients(balls_dataset):
    gradients = []
    for rays in (24, 5):
        field, generator = started_field(select_hardware("cpu"), balls_dataset, preset="paper", method=Method(rays=24))
        field.chunk_samples = rays * field.recipe.samples
        field.train_step(0, 0.0, generator)
        gradients.append(torch.cat([each.grad.flatten() for each in field.model.parameters()]))
    assert (gradients[0] - gradients[1]).norm() < 1e-4 * gradients[0].norm()
