"""Passes and extra formats, tested on a ball whose surface is known."""

import json

import numpy as np
import pytest
from PIL import Image

from nerfsmith.datasets.cameras import scale_of
from nerfsmith.datasets.formats.detect import read_any_format
from nerfsmith.datasets.formats.nerf_synthetic import read_synthetic

CENTRE, RADIUS = np.array([40.0, 5, 6]), 7.0
SETTINGS = {"views": "3,1,1", "resolution": "56x40", "samples": 4, "elevation": [20, 70]}
EXTRAS = {"passes": ["depth", "normals", "masks", "points"], "formats": ["nerfstudio", "instant-ngp", "colmap"]}


@pytest.fixture(scope="module")
def captured(blender, tmp_path_factory):
    folder = tmp_path_factory.mktemp("passes")
    blender.ball_on_floor(folder / "scene.blend", CENTRE.tolist(), RADIUS)
    blender.capture(folder / "scene.blend", folder / "out", **SETTINGS, **EXTRAS)
    return folder / "out"


def unprojected_views(out):
    """Yield, for each view, its depth as scene points, where that depth is valid, its normals, mask and image."""
    dataset = read_synthetic(out)
    for view in dataset.views:
        name, camera = view.image.relative_to(out), view.camera
        depth, normals, mask = (np.asarray(Image.open(out / kind / name)) for kind in ("depth", "normals", "masks"))
        rows, columns = np.indices(depth.shape) + 0.5
        rays = [(columns - camera.centre_x) / camera.focal_x, (camera.centre_y - rows) / camera.focal_y, 0 * rows - 1]
        local = np.dstack([np.dstack(rays) * depth[..., None] / 1000, np.ones(depth.shape)])
        points = (local @ (dataset.dataset_to_scene @ camera.camera_to_world).T)[..., :3]
        yield points, depth > 0, normals, mask, np.asarray(Image.open(view.image))


def test_depth_unprojects_onto_the_surface_and_normals_are_perpendicular_to_it(captured):
    for points, seen, normals, mask, pixels in unprojected_views(captured):
        outward = (points[seen] - CENTRE) / RADIUS
        assert np.linalg.norm(outward, axis=1) == pytest.approx(1, abs=2e-3)
        assert normals[seen, :3] / 127.5 - 1 == pytest.approx(outward, abs=0.06)
        assert np.array_equal(mask == 255, seen) and np.array_equal(normals[..., 3] == 255, seen)
        assert seen[pixels[..., 3] == 255].all() and not seen[pixels[..., 3] == 0].any()


def test_with_the_floor_in_view_depth_has_it_and_masks_do_not(blender, captured, tmp_path):
    blender.capture(
        captured.parent / "scene.blend", tmp_path, show_surroundings=True, passes=EXTRAS["passes"], **SETTINGS
    )
    for points, seen, _, mask, _ in unprojected_views(tmp_path):
        assert np.linalg.norm(points[mask == 255] - CENTRE, axis=1) == pytest.approx(RADIUS, rel=2e-3)
        floor = points[seen & (mask == 0)]
        assert len(floor) > 500 and floor[:, 2] == pytest.approx(CENTRE[2] - RADIUS, abs=0.01)


def test_points_are_vertices_only_with_the_surfaces_colour(captured):
    dataset = read_synthetic(captured)
    distances = np.linalg.norm(dataset.points.positions, axis=1) * scale_of(dataset.dataset_to_scene)
    assert len(distances) > 3000 and distances == pytest.approx(RADIUS, rel=2e-3)
    red, green, blue = np.median(dataset.points.colours, axis=0)
    assert red > 120 and max(green, blue) < red / 2
    assert b"element face" not in (captured / "points3d.ply").read_bytes()


@pytest.mark.parametrize("format", EXTRAS["formats"])
def test_each_format_holds_the_same_views_in_a_folder_of_its_own(captured, format):
    source, copy = read_synthetic(captured), read_any_format(captured / format, lambda _: (56, 40))
    assert copy.format == format and np.allclose(copy.dataset_to_scene, source.dataset_to_scene)
    assert np.allclose(copy.points.positions, source.points.positions, atol=1e-6)
    for split, views in source.splits.items():
        for view, copied in zip(views, copy.splits[split], strict=True):
            assert copied.image.read_bytes() == view.image.read_bytes() and copied.mask is None
            assert np.allclose(
                copied.camera.project(source.points.positions), view.camera.project(source.points.positions)
            )


def test_the_record_lists_every_file(captured):
    files = {path.relative_to(captured).as_posix() for path in captured.rglob("*") if path.is_file()}
    assert files == {"capture.nerfsmith", *json.loads((captured / "capture.nerfsmith").read_text())["files"]}


def test_pycolmap_reads_the_model_and_projects_its_points_as_the_transforms_do(captured):
    model = pytest.importorskip("pycolmap").Reconstruction(captured / "colmap" / "sparse" / "0")
    assert model.num_reg_images() == 5
    points = [point.xyz for point in model.points3D.values()][::20]
    cameras = {view.image.read_bytes(): view.camera for view in read_synthetic(captured).views}
    for image in model.images.values():
        camera = cameras[(captured / "colmap" / "images" / image.name).read_bytes()]
        assert np.allclose(
            [image.project_point(point) for point in points], camera.project(np.array(points)), atol=1e-3
        )
