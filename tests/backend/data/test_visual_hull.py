import numpy as np
import pytest
from PIL import Image

from nerfsmith.backend.config.train import TrainSettings
from nerfsmith.backend.data.scene_description import describe_scene
from nerfsmith.backend.data.visual_hull import carve_hull
from nerfsmith.backend.io.dataset_loader import read_dataset
from nerfsmith.backend.runtime.console import run_in_terminal
from nerfsmith.backend.train.job import load_images


@pytest.mark.parametrize(
    ("options", "blank_frame"),
    [
        pytest.param({"size": (101, 67)}, False, id="sizes that do not divide into tiles"),
        pytest.param({"size": (96, 96), "scale": 100.0, "shift": (500, -80, 30)}, False, id="large and far away"),
        pytest.param({"size": (96, 96), "distance": 2.3}, False, id="overflowing the frame"),
        pytest.param({"size": (96, 96)}, True, id="one blank frame"),
    ],
)
def test_the_hull_holds_the_subject_and_little_else(hardware, balls, tmp_path, options, blank_frame):
    balls.write(tmp_path, **options)
    if blank_frame:
        Image.new("RGBA", options["size"]).save(tmp_path / "train" / "r_3.png")
    dataset, settings = read_dataset(tmp_path), TrainSettings()
    scene = describe_scene(dataset, settings)
    hull = carve_hull(run_in_terminal(load_images(settings, dataset, scene, hardware), quiet=True))
    occupied, scale, shift = hull.occupied.cpu().numpy(), options.get("scale", 1), options.get("shift", 0)

    points = np.random.default_rng(0).uniform(-1, 1, (20000, 3))
    cells = np.floor((points[balls.distance(points) < 0] * scale + shift - hull.low) / hull.voxel_size).astype(int)
    assert ((cells >= 0) & (cells < occupied.shape)).all()
    assert occupied[tuple(cells.T)].all()
    true_volume = (4 / 3 * np.pi * balls.RADII**3).sum()
    assert occupied.sum() * (hull.voxel_size / scale) ** 3 < 2.5 * true_volume
