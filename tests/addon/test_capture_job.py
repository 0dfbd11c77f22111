import shutil

import numpy as np
import pytest
from PIL import Image

from nerfsmith.backend.capture import capture
from nerfsmith.backend.capture_settings import CaptureSettings
from nerfsmith.backend.events import Notice
from nerfsmith.datasets.cameras import scale_of
from nerfsmith.datasets.errors import UserError
from nerfsmith.datasets.synthetic import read_synthetic

BALLS = np.array([[46.0, -20, 11], [37, -15, 9], [38, -24, 15]])  # red, green, blue
RADIUS = 0.6
HALF_IN_SRGB = 188
TINY = CaptureSettings(views="1,0,1", resolution="32", samples=4)


def notices_of(job):
    return [event.text for event in job if isinstance(event, Notice)]


@pytest.fixture(scope="module")
def awkward(in_blender, tmp_path_factory):
    folder = tmp_path_factory.mktemp("awkward")
    in_blender("scenes.py", "awkward", folder / "scene.blend", *BALLS.tolist(), RADIUS, folder / "script ran")
    settings = CaptureSettings(views="5,2,3", resolution="120x160", samples=16, layout="sphere", subject=("Subject",))
    out = folder / "-a #1 {dataset} é"
    assert notices_of(capture(folder / "scene.blend", out, settings)) == []
    return out


@pytest.fixture(scope="module")
def models(in_blender, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    in_blender("scenes.py", "unlit_models", folder)
    return folder


def pictures(folder):
    dataset = read_synthetic(folder)
    for view in (view for views in dataset.splits.values() for view in views):
        yield view.camera.transformed(dataset.dataset_to_scene), np.asarray(Image.open(view.image))


def test_every_split_is_written_as_rgba_at_the_asked_size(awkward):
    counts = {split: len(views) for split, views in read_synthetic(awkward).splits.items()}
    assert counts == {"train": 5, "val": 2, "test": 3}
    assert {(pixels.shape, pixels.dtype.name) for _, pixels in pictures(awkward)} == {((160, 120, 4), "uint8")}


def test_known_points_land_on_their_pixels(awkward):
    checked = 0
    for camera, pixels in pictures(awkward):
        expected = camera.project(BALLS)
        rows, columns = np.indices(pixels.shape[:2]) + 0.5
        for ball in range(3):
            if np.sort(np.linalg.norm(expected - expected[ball], axis=1))[1] < 16:
                continue  # one may hide the other
            cover = pixels[..., 3] * (pixels[..., ball] > 100)
            centre = [np.average(columns, weights=cover), np.average(rows, weights=cover)]
            assert centre == pytest.approx(expected[ball], abs=0.25)
            checked += 1
    assert checked >= 20


def test_nothing_but_the_subject_is_seen(awkward):
    for camera, pixels in pictures(awkward):
        seen = np.argwhere(pixels[..., 3] > 0)[:, ::-1] + 0.5
        distances = np.linalg.norm(seen[:, None] - camera.project(BALLS), axis=-1)
        radii = RADIUS * camera.focal_x / ((BALLS - camera.position) @ camera.forward)
        assert (distances < 1.1 * radii + 2).any(1).all()


def test_the_subject_is_framed_as_it_renders(awkward):
    to_scene = read_synthetic(awkward).dataset_to_scene
    reach = (np.linalg.norm(BALLS - to_scene[:3, 3], axis=1).max() + RADIUS) / scale_of(to_scene)
    assert 1.25 < reach < 1.5
    for _, pixels in pictures(awkward):
        assert not pixels[[0, -1], :, 3].any() and not pixels[:, [0, -1], 3].any()


def test_alpha_is_straight(awkward):
    pixels = np.concatenate([pixels.reshape(-1, 4) for _, pixels in pictures(awkward)])
    edges = pixels[(pixels[:, 3] > 30) & (pixels[:, 3] < 200)]
    assert np.median(edges[:, :3].max(1)) == pytest.approx(HALF_IN_SRGB, abs=2)


def test_a_blend_files_scripts_do_not_run(awkward):
    assert not (awkward.parent / "script ran").exists()


@pytest.mark.parametrize("suffix", [".blend", ".glb", ".gltf", ".obj", ".fbx"])
def test_an_unlit_model_is_lit_and_keeps_its_place(models, tmp_path, suffix):
    (notice,) = notices_of(capture(models / f"cube{suffix}", tmp_path, TINY))
    assert "studio lighting" in notice
    assert read_synthetic(tmp_path).dataset_to_scene[:3, 3] == pytest.approx([1, 2, 3], abs=1e-3)
    for _, pixels in pictures(tmp_path):
        solid = pixels[pixels[..., 3] == 255]
        assert len(solid) > 0.25 * 32**2 and solid[:, :3].mean() > 120


def test_held_out_views_get_their_own_samples(models, tmp_path):
    settings = CaptureSettings(views="1,0,1", resolution="32", samples=1, held_out_samples=32)
    notices_of(capture(models / "cube.blend", tmp_path, settings))
    training, test = (np.unique(pixels[..., 3]) for _, pixels in pictures(tmp_path))
    assert len(training) == 2 and len(test) > 10  # one sample either hits or misses


def test_only_its_own_files_are_replaced_and_only_when_asked(models, tmp_path):
    scene, notes = models / "cube.blend", tmp_path / "train" / "r_1.png"
    notices_of(capture(scene, tmp_path, TINY))
    notes.write_text("mine")
    with pytest.raises(UserError, match="--overwrite"):
        notices_of(capture(scene, tmp_path, TINY))
    with pytest.raises(UserError, match=r"r_1\.png is in the way"):
        notices_of(capture(scene, tmp_path, CaptureSettings(views="2,0,0", resolution="8"), overwrite=True))
    notices_of(capture(scene, tmp_path, CaptureSettings(views="1,0,0", resolution="8"), overwrite=True))
    assert list(read_synthetic(tmp_path).splits) == ["train"]
    assert sorted(path.name for path in tmp_path.rglob("*.png")) == ["r_0.png", "r_1.png"]
    assert notes.read_text() == "mine"


def test_a_folder_of_other_files_is_refused(models, tmp_path):
    shutil.copy(models / "cube.obj", tmp_path)
    with pytest.raises(UserError, match="not a capture"):
        notices_of(capture(models / "cube.blend", tmp_path, TINY, overwrite=True))


@pytest.mark.parametrize(
    ("name", "subject", "cause"),
    [
        ("absent.blend", (), "is not a file"),
        ("cube.mtl", (), "cannot be captured"),
        ("broken.blend", (), "cannot read"),
        ("nothing.blend", (), "no surface"),
        ("cube.blend", ("Sphere",), "named 'Sphere'"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(models, tmp_path, name, subject, cause):
    (models / "broken.blend").write_text("not a scene")
    with pytest.raises(UserError, match=cause):
        notices_of(capture(models / name, tmp_path / "out", CaptureSettings(subject=subject)))
    assert not (tmp_path / "out").exists()
