import subprocess

import imagecodecs
import numpy as np
import OpenEXR
import pytest
from PIL import ExifTags, Image, ImageCms, ImageOps

from nerfsmith.backend.io.images import read_mask, read_rgba, read_view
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


def view_of(path, width, height, mask=None):
    return View(Camera.from_angle(np.eye(4), width, height, 1.0), path, mask)


def write_exr(path, planes):
    channels = {name: np.full((16, 24), value, np.float16) for name, value in planes.items()}
    OpenEXR.File({"type": OpenEXR.scanlineimage}, channels).write(str(path))


@pytest.mark.parametrize(
    ("suffix", "modes"),
    [
        ("png", "RGBA RGB L LA P"),
        ("JPG", "RGB L CMYK"),
        ("tif", "RGBA RGB L P"),
        ("webp", "RGBA RGB"),
        ("bmp", "RGB L P"),
        ("tga", "RGBA RGB L"),
        ("jp2", "RGBA RGB"),
        ("avif", "RGB"),
    ],
)
def test_every_format_decodes_to_its_colour_and_is_refused_when_truncated(tmp_path, suffix, modes):
    quality = {"lossless": True} if suffix == "webp" else {}
    for mode in modes.split():
        colour = Image.new("RGBA", (24, 16), (204, 102, 51, 128))
        colour.convert("RGB" if mode == "P" else mode).convert(mode).save(
            path := tmp_path / f"é {mode}.{suffix}", **quality
        )
        expected = [*([127] * 3 if "L" in mode else [204, 102, 51]), 128 if "A" in mode else 255]
        for downscale in (1, 2):
            pixels = read_view(view_of(path, 24, 16), downscale)
            assert pixels.shape == (16 // downscale, 24 // downscale, 4) and np.abs(pixels - expected).max() <= 3
    Image.effect_noise((24, 16), 60).convert("RGB").save(path)
    path.write_bytes(path.read_bytes()[: path.stat().st_size * 3 // 4])
    with pytest.raises(UserError, match=rf"\.{suffix} cannot be read"):
        read_rgba(path)


@pytest.mark.parametrize("values", [[0x8000, 0x4000], [0xCCCC, 0x6666, 0x3333], [0xCCCC, 0x6666, 0x3333, 0x8080]])
def test_sixteen_bit_colour_and_alpha(tmp_path, values):
    (tmp_path / "a.png").write_bytes(imagecodecs.png_encode(np.full((2, 2, len(values)), values, np.uint16)))
    expected = {2: [128, 128, 128, 64], 3: [204, 102, 51, 255], 4: [204, 102, 51, 128]}[len(values)]
    assert read_rgba(tmp_path / "a.png")[0, 0].tolist() == expected


@pytest.mark.parametrize("layer", ["", "ViewLayer.Combined."])
def test_exr_is_linear_and_premultiplied(tmp_path, layer):
    planes = {layer + "R": 0.216 / 2, layer + "G": 9, layer + "B": np.nan, layer + "A": 0.5, "A.Normal.R": 1}
    write_exr(path := tmp_path / "é.exr", planes)
    assert read_view(view_of(path, 24, 16), 1)[0, 0].tolist() == [128, 255, 0, 128]  # 0.216 in linear is 128 in sRGB
    for kept in (path.stat().st_size - 10, 30):
        path.write_bytes(path.read_bytes()[:kept])
        with pytest.raises(UserError, match=r"é\.exr cannot be read"):
            read_rgba(path)


@pytest.mark.parametrize("downscale", [2, 3, 4, 6, 8, 16])
def test_a_jpeg_decoded_small_is_the_average_of_its_pixels(tmp_path, downscale):
    rows, columns = np.indices((96, 144))
    Image.fromarray((128 + 100 * np.sin(rows / 7) * np.cos(columns / 5)).astype(np.uint8)).save(tmp_path / "a.jpg")
    full = read_rgba(tmp_path / "a.jpg").reshape(96 // downscale, downscale, -1, downscale, 4)
    assert np.abs(read_view(view_of(tmp_path / "a.jpg", 144, 96), downscale) - full.mean((1, 3))).max() <= 2


@pytest.mark.parametrize("orientation", [5, 6, 7, 8])
def test_a_photo_is_turned_by_its_exif_only_if_its_camera_was(tmp_path, orientation):
    exif = Image.Exif()
    exif[ExifTags.Base.Orientation] = orientation
    Image.effect_noise((24, 16), 60).save(path := tmp_path / "a.jpg", exif=exif)
    with Image.open(path) as image:
        assert (read_view(view_of(path, 24, 16), 1)[..., 0] == np.asarray(image)).all()
        assert (read_view(view_of(path, 16, 24), 1)[..., 0] == np.asarray(ImageOps.exif_transpose(image))).all()


@pytest.mark.parametrize(
    ("name", "on", "off"),
    [("m.jpg", [255] * 3, [0] * 3), ("m.png", [1] * 3, [0] * 3), ("m.png", [255] * 4, [255, 255, 255, 0])],
)
def test_a_downscaled_mask_of_any_channels_excludes_every_ignored_pixel(tmp_path, name, on, off):
    used = np.indices((16, 24))[1] > 4
    Image.fromarray(np.where(used[..., None], on, off).astype(np.uint8)).save(tmp_path / name)
    assert (read_mask(view_of(tmp_path, 24, 16, tmp_path / name), 1) == used).all()
    assert (read_mask(view_of(tmp_path, 24, 16, tmp_path / name), 2) == used[::2, ::2]).all()
    assert (read_mask(view_of(tmp_path, 48, 32, tmp_path / name), 2) == used).all()
    with pytest.raises(UserError, match="is 24×16, but its camera is 16×24"):
        read_mask(view_of(tmp_path, 16, 24, tmp_path / name), 1)


@pytest.mark.parametrize("suffix", ["png", "tif"])
def test_a_colour_profile_is_converted_to_srgb(tmp_path, suffix):
    srgb = ImageCms.ImageCmsProfile(ImageCms.createProfile("sRGB")).tobytes()
    swapped = srgb.replace(b"rXYZ", b"xXYZ").replace(b"bXYZ", b"rXYZ").replace(b"xXYZ", b"bXYZ")  # red and blue
    for profile, expected in {srgb: [200, 100, 50], b"damaged": [200, 100, 50], swapped: [50, 100, 200]}.items():
        Image.new("RGBA", (2, 2), (200, 100, 50, 128)).save(path := tmp_path / f"a.{suffix}", icc_profile=profile)
        assert read_rgba(path)[0, 0].tolist() == pytest.approx([*expected, 128], abs=1)


@pytest.mark.slow
def test_what_blender_saves_looks_the_same_in_every_format(bpy_python, tmp_path):
    script = """
import bpy
scene = bpy.context.scene
scene.view_settings.view_transform, scene.render.dither_intensity = "Standard", 0
image = bpy.data.images.new("a", 24, 16, alpha=True, float_buffer=True)
image.pixels = [0.3, 0.108, 0.02, 0.5] * (24 * 16)
settings = scene.render.image_settings
for kind, depths in {"PNG": "8 16", "TIFF": "8 16", "OPEN_EXR": "16 32", "TARGA": "8", "WEBP": "8"}.items():
    for depth in depths.split():
        settings.file_format, settings.color_mode, settings.color_depth, settings.quality = kind, "RGBA", depth, 100
        image.save_render(f"{depth}{scene.render.file_extension}", scene=scene)
"""
    subprocess.run([bpy_python, "-c", script], cwd=tmp_path, check=True, capture_output=True)
    seen = {path.name: read_rgba(path)[0, 0].tolist() for path in tmp_path.iterdir()}
    assert len(seen) == 8
    assert seen == {name: pytest.approx([203, 128, 56, 128], abs=2) for name in seen}
