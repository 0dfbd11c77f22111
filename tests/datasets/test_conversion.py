"""Tests of `convert`. They parse its files without nerfsmith's readers, which could have the same mistakes."""

import json
import struct

import numpy as np
import OpenEXR
import pytest
import trimesh
from PIL import ExifTags, Image
from scipy.spatial.transform import Rotation

import nerfsmith
from nerfsmith.backend.io.dataset_loader import read_dataset
from nerfsmith.backend.io.images import read_mask
from nerfsmith.datasets.dataset import PointCloud, View
from nerfsmith.datasets.errors import UserError
from nerfsmith.datasets.formats.ply import write_ply
from nerfsmith.datasets.formats.transforms_file import read_transforms, write_transforms

FORMATS = ["blender", "nerfstudio", "instant-ngp", "colmap"]


def convert(source, out, to, **options):
    nerfsmith.convert(source, out, to=to, quiet=True, **options)
    return out


def views_in_json(folder, to):
    """Yield each view's image, world-to-camera rotation and translation, and intrinsics."""
    for path in folder.rglob("*.json"):
        top = json.loads(path.read_text())
        for frame in top["frames"]:
            image, keys = path.parent / (frame["file_path"] + (".png" if to == "blender" else "")), top | frame
            if to == "blender":  # Use only the keys that the NeRF paper's loaders read.
                with Image.open(image) as opened:
                    assert opened.mode == "RGBA"
                    width, height = opened.size
                focal = width / 2 / np.tan(top["camera_angle_x"] / 2)
                keys = {"fl_x": focal, "fl_y": focal, "cx": width / 2, "cy": height / 2}
            inverse = np.linalg.inv(np.array(frame["transform_matrix"]) * [1, -1, -1, 1])
            intrinsics = [keys.get(key, 0) for key in ("w", "h", "fl_x", "fl_y", "cx", "cy", "k1", "k2", "p1", "p2")]
            yield image, inverse[:3, :3], inverse[:3, 3], intrinsics


def views_in_colmap(folder):
    with (folder / "sparse/0/cameras.bin").open("rb") as cameras, (folder / "sparse/0/images.bin").open("rb") as images:

        def unpack(file, layout):
            return struct.unpack(layout, file.read(struct.calcsize(layout)))

        intrinsics = {}
        for _ in range(*unpack(cameras, "<Q")):
            camera_id, model, *size = unpack(cameras, "<IiQQ")
            intrinsics[camera_id] = [*size, *unpack(cameras, {1: "<4d", 4: "<8d"}[model]), 0, 0, 0, 0][:10]
        for _ in range(*unpack(images, "<Q")):
            _, w, x, y, z, *translation, camera_id = unpack(images, "<I7dI")
            name = b"".join(iter(lambda: images.read(1), b"\0")).decode()
            assert unpack(images, "<Q") == (0,)
            yield (
                folder / "images" / name,
                Rotation.from_quat([x, y, z, w]).as_matrix(),
                translation,
                intrinsics[camera_id],
            )


def assert_same_pixels(photos, folder, to):
    seen = set()
    for image, *camera in views_in_colmap(folder) if to == "colmap" else views_in_json(folder, to):
        seen.add(number := photos.number_in(image))
        assert photos.project(*camera) == pytest.approx(photos.pixels(number), abs=1e-6)
    assert seen == set(range(len(photos.names)))


def test_every_format_converts_to_every_other_with_the_same_pixels(photo_set, fmt, tmp_path):
    source = photo_set().write(tmp_path / "source", fmt)
    for to in FORMATS:
        assert_same_pixels(photo_set(), convert(source, tmp_path / to, to), to)
        again = read_dataset(tmp_path / to)
        photo_set().assert_matches(again)
        assert (again.format, [photo_set.number_in(view.image) for view in again.splits["test"]]) == (to, [0, 8])


def test_mixed_intrinsics_points_and_masks_survive_a_chain_of_formats(photo_set, tmp_path):
    photos = photo_set(photo_set.MIXED, ["a/1.jpg", "b/1.jpg", "B/1.tif", "-é 'x'.png", ".hidden.bmp"])
    folder = photos.write(tmp_path / "source", "colmap text")
    (folder / "masks/a").mkdir(parents=True)
    mask = np.indices((24, 32)).sum(0) > 9
    Image.fromarray(mask).save(folder / "masks/a/1.jpg.png")
    for to in ("instant-ngp", "nerfstudio", "colmap"):
        assert_same_pixels(photos, folder := convert(folder, tmp_path / to, to), to)
        dataset = read_dataset(folder)
        assert dataset.points.positions == pytest.approx(photo_set.POINTS)
        assert (dataset.points.colours == photo_set.COLOURS).all()
        for view in dataset.views:
            assert (read_mask(view, 1) == (True if photo_set.number_in(view.image) else mask)).all()
    cloud = trimesh.load(tmp_path / "nerfstudio/points3d.ply")
    assert (
        np.array(cloud.vertices) == pytest.approx(photo_set.POINTS) and (cloud.colors[:, :3] == photo_set.COLOURS).all()
    )


def test_splits_depths_and_dataset_to_scene_survive(photo_set, tmp_path):
    to_scene, frames = [[0, -2, 0, 10], [2, 0, 0, 0], [0, 0, 2, 1], [0, 0, 0, 1]], photo_set().frames()
    frames[0]["depth_file_path"] = "images/01.png"
    for split, part in {"train": frames[:6], "val": frames[6:7], "test": frames[7:]}.items():
        photo_set().write_json(tmp_path / "source", f"transforms_{split}.json", frames=part, dataset_to_scene=to_scene)
    for to in FORMATS:
        dataset = read_dataset(convert(tmp_path / "source", tmp_path / to, to))
        assert {split: len(views) for split, views in dataset.splits.items()} == {"train": 6, "val": 1, "test": 3}
        assert dataset.dataset_to_scene.tolist() == to_scene
        assert to == "colmap" or photo_set.number_in(dataset.views[0].depth) == 1


@pytest.mark.parametrize(
    ("to", "change", "fault"),
    [
        ("blender", {"fl_x": 41, "fl_y": 41}, "different sizes or focal lengths"),
        ("blender", {"k1": 0.1}, "lens distortion"),
        ("blender", {"cx": 15}, "principal point"),
        ("blender", {"fl_y": 41}, "not square"),
        *((to, {"camera_model": "ORTHOGRAPHIC"}, "orthographic") for to in FORMATS),
    ],
)
def test_cameras_that_a_format_cannot_hold_are_refused_by_name(photo_set, tmp_path, to, change, fault):
    frames = photo_set().frames()
    frames[5] |= change
    source = photo_set().write_json(tmp_path / "source", "transforms_train.json", frames=frames)
    with pytest.raises(UserError, match=rf"{to} format cannot hold .*{fault}.*, as in 05\.png\."):
        convert(source, tmp_path / "out", to)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("to", FORMATS)
def test_paths_in_a_dataset_cannot_cause_a_write_outside_the_output_folder(photo_set, tmp_path, to):
    photos = photo_set(names=["../../up.png", str(tmp_path / "absolute.png"), "x" * 240 + ".png"])
    frames = [frame | {"file_path": name} for frame, name in zip(photos.frames(), photos.names, strict=True)]
    frames[0] |= {"file_path": "../up.png", "depth_file_path": "../notes.txt"}
    frames[2] |= {"file_path": "images/" + photos.names[2]}
    (tmp_path / "source/images").mkdir(parents=True)
    (tmp_path / "notes.txt").write_text("no image")
    source = photos.write_json(tmp_path / "source", frames=frames)
    before = {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*")}
    assert_same_pixels(photos, out := convert(source, tmp_path / "out", to), to)
    assert {path: path.stat().st_mtime_ns for path in tmp_path.rglob("*") if not path.is_relative_to(out)} == before
    assert not list(out.rglob("*.txt"))


def test_only_an_earlier_conversion_is_replaced_and_only_when_asked(photo_set, tmp_path):
    source = photo_set().write(tmp_path / "source", "colmap")
    out = convert(source, tmp_path / "out", "blender")
    for arguments, options, cause in [
        ((source, out), {}, "--overwrite"),
        ((out, source), {"overwrite": True}, "not a converted dataset"),
        ((out, out), {"overwrite": True}, "holds the files that are to be read"),
    ]:
        with pytest.raises(UserError, match=cause):
            convert(*arguments, "colmap", **options)
    (out / "transforms.json").write_text("mine")
    with pytest.raises(UserError, match=r"transforms\.json is in the way, and was not written by nerfsmith"):
        convert(source, out, "nerfstudio", overwrite=True)
    (out / "transforms.json").rename(out / "mine.txt")
    record = json.loads((out / "convert.record").read_text())
    (out / "convert.record").write_text(json.dumps(record | {"files": [*record["files"], "../source/images/00.png"]}))
    assert read_dataset(convert(source, out, "colmap", overwrite=True)).format == "colmap"
    assert (out / "mine.txt").read_text() == "mine" and (source / "images/00.png").exists()
    (out / "train").rmdir()
    (out / "train").symlink_to(source)
    with pytest.raises(UserError, match=r"lead out of the folder, by way of .*train"):
        convert(source, out, "blender", overwrite=True)


@pytest.mark.slow
def test_colmap_itself_reads_what_is_written_and_writes_what_is_read(photo_set, tmp_path):
    pycolmap = pytest.importorskip("pycolmap")
    photos = photo_set(photo_set.MIXED)
    model = convert(photos.write(tmp_path / "source", "colmap text"), tmp_path / "out", "colmap") / "sparse/0"
    scene = pycolmap.Reconstruction(model)
    points = np.array([scene.points3D[number].xyz for number in sorted(scene.points3D)])
    for image in scene.images.values():
        pixels = np.array([image.project_point(point) for point in points])
        assert pixels == pytest.approx(photos.pixels(int(image.name[:2])), abs=1e-6)
    for write in (scene.write_text, scene.write_binary):
        for path in list(model.iterdir()):
            path.unlink()
        write(model)
        photos.assert_matches(read_dataset(tmp_path / "out"))


@pytest.mark.parametrize(
    ("keys", "distortion", "formats"),
    [
        ({"k3": 0.3}, (0, 0, 0, 0, 0.3), ["nerfstudio", "colmap"]),
        ({"k4": 0.4}, (0, 0, 0, 0, 0, 0, 0, 0, 0.4), ["nerfstudio"]),
        ({"k4": 0.4, "camera_model": "FULL_OPENCV"}, (0, 0, 0, 0, 0, 0.4), ["colmap"]),
    ],
)
def test_higher_distortion_terms_go_only_to_formats_that_have_them(photo_set, tmp_path, keys, distortion, formats):
    source = photo_set().write_json(tmp_path / "source", **keys)
    camera = read_dataset(source).views[0].camera
    write_transforms(tmp_path / "run.json", [View(camera, tmp_path / "a")], np.eye(4))
    assert read_transforms(tmp_path / "run.json")[0][0].camera.distortion == camera.distortion == distortion
    for to in FORMATS:
        if to in formats:
            assert read_dataset(convert(source, tmp_path / to, to)).views[0].camera.distortion == distortion
        else:
            with pytest.raises(UserError, match=f"Choose {' or '.join(formats)}"):
                convert(source, tmp_path / to, to)


def test_map_coordinates_survive_every_format_and_reach_torch(photo_set, tmp_path):
    origin, frames = np.array([4.1e6, 0.9e6, 4.8e6]), photo_set().frames()
    for number, frame in enumerate(frames):
        pose = photo_set().camera_to_world(number).round(6)
        pose[:3, 3] += origin
        frame["transform_matrix"] = pose.tolist()
    source = photo_set().write_json(tmp_path / "source", "transforms_train.json", frames=frames)
    write_ply(source / "points3d.ply", PointCloud(photo_set.POINTS + origin, photo_set.COLOURS))
    expected = pytest.approx(photo_set().camera_to_world(1)[:3, 3], abs=1e-4)
    for to in FORMATS:
        dataset = read_dataset(convert(source, tmp_path / to, to))
        assert dataset.points.positions - origin == pytest.approx(photo_set.POINTS, abs=1e-6)
        assert dataset.views[0].camera.position - origin == expected
    views = nerfsmith.ViewDataset(source)
    assert views[0]["origins"][0, 0].numpy() - origin == expected
    assert nerfsmith.RayDataset(views)[0]["origins"].numpy() - origin == expected


def test_converted_images_keep_their_pixels_and_lose_their_metadata(photo_set, tmp_path):
    photos, exif = photo_set(names=["0.jpg", "1.png", "2.jpg"]), Image.Exif()
    exif[ExifTags.Base.Artist], exif[ExifTags.Base.Orientation] = "PRIVATE", 3
    exif.get_ifd(ExifTags.IFD.GPSInfo)[ExifTags.GPS.GPSMapDatum] = "PRIVATE"
    frames = photos.frames()
    frames[0]["depth_file_path"], frames[1]["depth_file_path"] = "a.exr", "b.tif"
    source = photos.write_json(tmp_path / "source", frames=frames)
    for number, name in enumerate(photos.names):
        noise, path = Image.effect_noise((32, 24), 60).convert("RGB"), source / "images" / name
        noise.save(path, exif=exif, comment="PRIVATE", xmp=b"PRIVATE", progressive=number, restart_marker_rows=1)
        path.write_bytes(path.read_bytes() + b"PRIVATE video")
    depth = np.random.default_rng(0).random((24, 32), np.float32)
    OpenEXR.File({"type": OpenEXR.scanlineimage, "File": "PRIVATE"}, {"Z": depth}).write(str(source / "a.exr"))
    Image.fromarray(depth).save(source / "b.tif", description="PRIVATE")
    out = convert(source, tmp_path / "out", "nerfstudio")
    assert [path.name for path in out.rglob("*.*") if b"PRIVATE" in path.read_bytes()] == []
    for name in photos.names:
        assert np.array_equal(Image.open(out / "images" / name), Image.open(source / "images" / name))
    assert dict(Image.open(out / "images/0.jpg").getexif()) == {ExifTags.Base.Orientation: 3}
    assert np.array_equal(OpenEXR.File(str(out / "depth/0.exr")).channels()["Z"].pixels, depth)
    assert np.array_equal(Image.open(out / "depth/1.tif"), depth)
