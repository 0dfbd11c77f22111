import json

import numpy as np
import OpenEXR
import pytest
import tifffile

from nerfsmith.backend.io.dataset_loader import read_dataset
from nerfsmith.backend.io.images import read_rgba, read_view

SRGB = np.random.default_rng(0).integers(40, 256, (16, 24, 3))
LINEAR = (((SRGB / 255 + 0.055) / 1.055) ** 2.4).astype(np.float32)


def write_exr(path, pixels, **header):
    channels = {"RGBA"[: pixels.shape[2]]: np.ascontiguousarray(pixels, np.float32)}
    OpenEXR.File({"type": OpenEXR.scanlineimage, **header}, channels).write(str(path))


def window(*corners):
    return tuple(np.array(corners, np.int32).reshape(2, 2))


def read_back(folder, images):
    """Write the images as a dataset of EXR files, and return its notes and each view's colours."""
    frames = [{"file_path": f"{number}.exr", "transform_matrix": np.eye(4).tolist()} for number in range(len(images))]
    for frame, image in zip(frames, images, strict=True):
        write_exr(folder / frame["file_path"], image)
    (folder / "transforms.json").write_text(json.dumps({"fl_x": 30, "frames": frames}))
    dataset = read_dataset(folder, train_on_all=True)
    return dataset.notes, [read_view(view, 1)[..., :3] for view in dataset.views]


@pytest.mark.parametrize(("left", "top"), [(5, 3), (-2, -1), (20, 12)])
def test_an_exr_shows_its_data_window_inside_its_display_window(tmp_path, left, top):
    windows = {"displayWindow": window(0, 0, 29, 19), "dataWindow": window(left, top, left + 23, top + 15)}
    write_exr(tmp_path / "a.exr", np.dstack([LINEAR, np.ones((16, 24))]), **windows)
    canvas = np.zeros((60, 60, 4))
    canvas[10 + top : 26 + top, 10 + left : 34 + left] = np.dstack([SRGB, np.full((16, 24), 255)])
    assert np.array_equal(read_rgba(tmp_path / "a.exr"), canvas[10:30, 10:40])


@pytest.mark.parametrize("planar", ["contig", "separate"])
@pytest.mark.parametrize("alpha", [None, "assocalpha", "unassalpha"])
def test_a_float_tiff_is_linear(tmp_path, planar, alpha):
    pixels = np.dstack([LINEAR / (2 if alpha == "assocalpha" else 1), np.full((16, 24), 0.5)]) if alpha else LINEAR
    pixels = np.moveaxis(pixels, 2, 0) if planar == "separate" else pixels
    options = {"photometric": "rgb", "planarconfig": planar, "extrasamples": alpha and [alpha]}
    tifffile.imwrite(tmp_path / "a.tif", pixels.astype(np.float32), **options)
    assert np.array_equal(read_rgba(tmp_path / "a.tif"), np.dstack([SRGB, np.full((16, 24), 128 if alpha else 255)]))


def test_bright_images_share_one_exposure_that_keeps_their_detail(tmp_path):
    notes, (bright, dim) = read_back(tmp_path, [32 * LINEAR, np.full_like(LINEAR, 32 * 0.216)])
    assert np.array_equal(bright, SRGB) and (dim == 128).all()
    assert "exposure of -5 stops" in notes[0]


def test_ordinary_images_keep_their_exposure_even_with_a_lamp_in_view(tmp_path):
    notes, (colours,) = read_back(tmp_path, [LINEAR])
    assert np.array_equal(colours, SRGB) and not notes
    lamp = LINEAR.copy()
    lamp[8, 10:14] = 500
    notes, (colours,) = read_back(tmp_path, [lamp])
    assert np.array_equal(colours[:8], SRGB[:8]) and "exposure of 0 stops, which clips 4.2%" in notes[0]
