import numpy as np
import pytest
from PIL import Image

from nerfsmith.backend.images import read_rgba, read_view
from nerfsmith.datasets.cameras import Camera
from nerfsmith.datasets.dataset import View
from nerfsmith.datasets.errors import UserError


def test_downscaling_ignores_the_colour_under_transparent_pixels(tmp_path):
    Image.fromarray(np.array([[[200, 0, 0, 255], [0, 255, 0, 0]]] * 2, np.uint8)).save(tmp_path / "a.png")
    pixels = read_view(View(Camera.from_angle(np.eye(4), 2, 2, 1.0), tmp_path / "a.png"), 2)
    assert pixels[0, 0].tolist() == pytest.approx([200, 0, 0, 128], abs=1)


def test_sixteen_bit_grey_is_scaled_not_clipped(tmp_path):
    Image.fromarray(np.full((2, 2), 0x8000, np.uint16)).save(tmp_path / "a.png")
    assert read_rgba(tmp_path / "a.png")[0, 0].tolist() == [128, 128, 128, 255]


def test_an_image_of_another_size_than_its_camera_is_refused(tmp_path):
    Image.new("RGB", (4, 4)).save(tmp_path / "a.png")
    with pytest.raises(UserError, match="is 4×4, but its camera is 8×8"):
        read_view(View(Camera.from_angle(np.eye(4), 8, 8, 1.0), tmp_path / "a.png"), 1)
