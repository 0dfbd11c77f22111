"""The `export` job, on one trained run and on fields whose density is given by a formula."""

import io
import random
import struct
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch
import trimesh

import nerfsmith
from nerfsmith.backend.config.results import ExportSettings
from nerfsmith.backend.core.rays import RenderOutput
from nerfsmith.backend.core.scene_space import Contraction, Ndc, SceneSpace
from nerfsmith.backend.fields.nerf.networks import RadianceNetwork
from nerfsmith.backend.fields.ray_field import RayField
from nerfsmith.backend.jobs.export.coloured_mesh import ColouredMesh
from nerfsmith.backend.jobs.export.job import export
from nerfsmith.backend.jobs.export.mesh import Mesh
from nerfsmith.backend.jobs.export.mesh_files import encode_mesh
from nerfsmith.backend.protocol.requests import Export
from nerfsmith.backend.render.renderer import Renderer
from nerfsmith.backend.runs.run import Run
from nerfsmith.backend.runtime.console import run_in_terminal
from nerfsmith.backend.runtime.devices import select_hardware
from nerfsmith.backend.runtime.events import run_to_end
from nerfsmith.datasets.cameras import Camera, look_at, similarity_from
from nerfsmith.datasets.dataset import Dataset, View

BOX = SceneSpace(low=(-1.1,) * 3, high=(1.1,) * 3)


class AnalyticField(RayField):
    """A grey field whose density is a given function."""

    create_sampler = batch_size = fit_batch = density = model_state = None

    def __init__(self, density, space):
        super().__init__(space, select_hardware("cpu"))
        self.density = density

    def render_rays(self, rays):
        far = rays.far.clamp(max=6)
        t = rays.near + (far - rays.near) * torch.linspace(0, 1, 200 if (far - rays.near).max() > 0.7 else 16)
        optical_depth = self.density(rays.at(t).flatten(0, 1)).view_as(t) * (t[:, 1:2] - t[:, :1])
        weights = (optical_depth - optical_depth.cumsum(1)).exp() * (1 - (-optical_depth).exp())
        opacity = weights.sum(1)
        return RenderOutput(
            opacity[:, None].expand(-1, 3) / 2, opacity, (weights * t).sum(1) / opacity.clamp_min(1e-10)
        )


@pytest.fixture
def mesh_of(balls_run, tmp_path, monkeypatch):
    """A function that exports a density function's mesh, by default as the run's upper cameras see it."""
    upper = [view for view in Run.open(balls_run).read_cameras().splits["train"] if view.camera.position[2] > 0.5]
    monkeypatch.delattr(Run, "read_field")  # the run's own field must not be used

    def mesh(density, views=upper, space=BOX, suffix=".ply", **settings):
        monkeypatch.setattr(Run, "read_cameras", lambda _: Dataset({"train": views}))
        request = Export(balls_run, tmp_path / f"mesh{suffix}", ExportSettings(64, **settings), overwrite=True)
        run_in_terminal(export(request, Renderer(AnalyticField(density, space))), quiet=True)
        return request.out.read_bytes() if suffix == ".vdb" else trimesh.load_mesh(request.out, process=False)

    return mesh


def dome(points):
    """Return the density of a shell that is open underneath, with a ball hidden inside it and a floater above it."""
    radius, floater = points.norm(dim=1), (points - points.new_tensor([0.6, 0.6, 0.95])).norm(dim=1) < 0.035
    return 60.0 * ((radius > 0.7) & (radius < 0.9) & (points[:, 2] > -0.3) | (radius < 0.2) | floater)


def test_a_shell_that_is_open_underneath_keeps_only_its_outside(mesh_of):
    mesh = mesh_of(dome)
    radii = np.linalg.norm(mesh.vertices[mesh.vertices[:, 2] > -0.2], axis=1)
    assert radii.min() > 0.87 and radii.max() < 0.96
    assert mesh.area == pytest.approx(2 * np.pi * 0.92 * (0.92 + 0.32), rel=0.2)
    rim = mesh.edges[trimesh.grouping.group_rows(mesh.edges_sorted, require_count=1)]
    assert mesh.vertices[rim, 2].max() < -0.2  # the only open edges are at the bottom


def test_a_closed_mesh_is_watertight_and_still_has_no_floater_or_hidden_part(mesh_of):
    mesh = mesh_of(dome, closed=True)
    assert mesh.is_watertight
    assert mesh.body_count == 1


def test_the_threshold_scales_the_density_of_the_surface(mesh_of):
    def haze(points):
        return 200 * torch.exp(-8 * points.norm(dim=1))

    low, high = (np.linalg.norm(mesh_of(haze, threshold=each).vertices, axis=1).mean() for each in (1, np.e))
    assert low - high == pytest.approx(1 / 8, abs=0.01)
    with pytest.raises(nerfsmith.UserError, match="lower the threshold"):
        mesh_of(haze, threshold=1e4)


def test_a_forward_facing_scene_is_unwarped_from_ndc(mesh_of, tmp_path):
    def ball_in_front_of_a_wall(warped):
        z = 2 / (warped[:, 2:] - 1).clamp(max=-1e-3)  # the inverse of the NDC warp in the paper's appendix C
        points = torch.cat([-warped[:, :2] * z / 2, z], 1)
        return 400.0 * (((points - points.new_tensor([0.3, 0.1, -2])).norm(dim=1) < 0.4) | (points[:, 2] < -3))

    poses = (similarity_from(1, np.array([x, y, 0])) for x in (-0.2, 0.2) for y in (-0.2, 0.2))
    views = [View(Camera(pose, 40, 40, 40, 40, 20, 20), tmp_path) for pose in poses]
    mesh = mesh_of(ball_in_front_of_a_wall, views, SceneSpace(warp=Ndc((2.0, 2.0))))
    off_ball, off_wall = abs(np.linalg.norm(mesh.vertices - [0.3, 0.1, -2], axis=1) - 0.4), abs(mesh.vertices[:, 2] + 3)
    assert (np.minimum(off_ball, off_wall) < 0.1).mean() > 0.9
    assert min((off_ball < 0.1).sum(), (off_wall < 0.1).sum()) > 200
    assert np.median(mesh.visual.vertex_colors[:, :3]) == pytest.approx(127.5, abs=1)


UNBOUNDED = SceneSpace(warp=Contraction(), low=(-1.0,) * 3, high=(1.0,) * 3)


def ring(count, target=(0, 0, 0), centre=(0, 0, 0), radius=3.0, height=1.0):
    """Return views that look at `target` from a circle about `centre`."""
    angles = np.arange(count) * 2 * np.pi / count
    positions = np.stack([radius * np.cos(angles), radius * np.sin(angles), np.full(count, height)], 1) + centre
    return [View(Camera.from_angle(look_at(each, np.array(target)), 40, 40, 0.9), None) for each in positions]


def pillar_in_a_room(points, top=1.3):
    in_pillar = (points[:, :2].norm(dim=1) < 0.3) & (points[:, 2] < top)
    return 60.0 * (in_pillar | (points[:, 2] < -0.5) | (points[:, :2].norm(dim=1) > 3.3))


@pytest.mark.parametrize("space", [UNBOUNDED, SceneSpace(near=1, far=6)], ids=["unbounded", "paper"])
def test_the_mesh_holds_a_tall_subject_whose_top_few_cameras_see_and_not_the_room(mesh_of, space):
    views = ring(12) + ring(4, target=(0, 0, 1.6), height=2.6)
    mesh = mesh_of(lambda points: pillar_in_a_room(points, top=2.2), views, space)
    assert mesh.bounds[1, 2] == pytest.approx(2.2, abs=0.07)
    assert np.abs(mesh.bounds[:, :2]).max() < 2.3


def test_the_mesh_of_a_room_that_is_shot_outward_has_its_walls(mesh_of):
    views = [view for target in ring(8) for view in ring(1, target.camera.position, target.camera.position / 9, 0, 0)]
    vertices = mesh_of(pillar_in_a_room, views, UNBOUNDED).vertices
    assert (abs(np.linalg.norm(vertices[:, :2], axis=1) - 3.3) < 0.15).sum() > 2000


@pytest.mark.parametrize("angle", [0, 0.6])
def test_a_box_is_in_the_scenes_coordinates_however_the_field_is_turned(mesh_of, angle):
    turn = trimesh.transformations.rotation_matrix(angle, [0, 0, 1])[:3, :3]
    space = SceneSpace((5, 0, 0), 2.0, tuple(map(tuple, turn)), Contraction(), UNBOUNDED.low, UNBOUNDED.high)
    views, box = ring(8, (5, 0, 0), (5, 0, 0), 1.5, 0.5), (4.5, -0.3, -0.4, 5.9, 0.4, 0.2)
    mesh = mesh_of(pillar_in_a_room, views, space, box=box, closed=True)
    np.testing.assert_allclose(mesh.bounds.ravel(), box, atol=0.05)
    with pytest.raises(nerfsmith.UserError, match="nothing solid in that box"):
        mesh_of(pillar_in_a_room, views, space, box=(5.5, 0, 0, 6, 1, 1))


@pytest.mark.parametrize("suffix", [".ply", ".glb", ".obj", ".vdb"])
def test_geometry_at_map_coordinates_is_that_at_the_origin_moved(mesh_of, suffix):
    far = np.array([1e7, -3e6, 4.8e6]) + 0.37
    near_result, far_result = (
        mesh_of(dome, ring(4, centre, centre), replace(BOX, centre=tuple(centre)), suffix) for centre in (0 * far, far)
    )
    if suffix == ".vdb":
        starts = (content.index(b"AffineMap") + 9 + 12 * 8 for content in (near_result, far_result))
        origins = [struct.unpack_from("<3d", *each) for each in zip((near_result, far_result), starts, strict=True)]
        np.testing.assert_allclose(np.subtract(origins[1], origins[0]), far, rtol=0, atol=1e-6)
        assert len(far_result) == len(near_result) > 100_000
    else:
        moved = far if suffix == ".ply" else far[[0, 2, 1]] * [1, 1, -1]
        np.testing.assert_allclose(far_result.vertices - moved, near_result.vertices, atol=1e-4)
        assert far_result.area == pytest.approx(near_result.area, rel=1e-4) and far_result.area > 5


@pytest.mark.parametrize(("offset", "scalar"), [(10, b"float"), (1e7, b"double")])
def test_a_ply_file_has_doubles_only_if_it_needs_them(offset, scalar):
    points = np.random.default_rng(0).random((50, 3), np.float32)
    cloud = ColouredMesh(Mesh(points, np.empty((0, 3), np.int32)), np.full((50, 3), 7, np.uint8))
    content = encode_mesh(cloud, ".ply", similarity_from(1, np.full(3, offset)))
    loaded = trimesh.load(io.BytesIO(content), "ply")
    assert b"property " + scalar + b" x" in content and (loaded.colors == [7, 7, 7, 255]).all()
    np.testing.assert_allclose(loaded.vertices - offset, points, atol=1e-6)


def test_paper_exports_with_few_samples_and_reports_its_progress_throughout(balls_dataset, tmp_path, monkeypatch):
    nerfsmith.train(balls_dataset, tmp_path / "run", preset="paper", steps=1, method=nerfsmith.Method(width=8, rays=8))
    samples = [0]  # that the networks have been asked for, since each event

    def raw_density(network, points):
        samples[-1] += points[..., 0].numel()
        return 60.0 * (points.norm(dim=-1) < 0.8)

    def forward(network, points, viewdirs):
        return raw_density(network, points), (0.5 + 0.5 * points).clamp(0, 1)

    monkeypatch.setattr(RadianceNetwork, "raw_density", raw_density)
    monkeypatch.setattr(RadianceNetwork, "forward", forward)
    request = Export(tmp_path / "run", tmp_path / "mesh.ply", ExportSettings(48, device="cpu"))
    run_to_end(export(request), lambda _: samples.append(0))
    assert max(samples) < 40_000 and sum(samples) < 600_000
    mesh = trimesh.load_mesh(request.out, process=False)
    points = (mesh.vertices - [10, 0, 0]) / 2
    assert np.linalg.norm(points, axis=1) == pytest.approx(0.8, abs=0.08)
    assert np.abs(mesh.visual.vertex_colors[:, :3] / 255 - (0.5 + 0.5 * points)).mean() < 0.02


def test_an_empty_field_is_refused(mesh_of):
    with pytest.raises(nerfsmith.UserError, match="nothing solid"):
        mesh_of(lambda points: points.new_zeros(len(points)))


@pytest.mark.parametrize("kind", [{}, {"faces": 500}, {"points": 700}], ids=["mesh", "simplified", "points"])
@pytest.mark.parametrize("suffix", ["ply", "obj", "glb"])
def test_exports_lie_on_the_subject_in_scene_units_in_its_colours(balls, balls_run, tmp_path, suffix, kind):
    out = tmp_path / f"shape.{suffix}"
    nerfsmith.export(balls_run, out, resolution=48, quiet=True, **kind)
    (geometry,) = trimesh.load_scene(out, process=False).geometry.values()
    x, y, z = geometry.vertices.T
    points = ((geometry.vertices if suffix == "ply" else np.stack([x, -z, y], 1)) - [10, 0, 0]) / 2
    assert np.quantile(np.abs(balls.distance(points)), 0.95) < 0.08
    colours = geometry.visual.vertex_colors[:, :3] / 255
    assert np.abs((colours ** (1 / 2.2) if suffix == "glb" else colours) - balls.colour(points)).mean() < 0.07
    if "points" in kind:
        assert isinstance(geometry, trimesh.PointCloud) and len(points) == 700
    else:
        # The signed volume is positive only if the faces point outwards.
        assert geometry.volume / 8 == pytest.approx((4 / 3 * np.pi * balls.RADII**3).sum(), rel=0.25)
        assert 400 < len(geometry.faces) <= kind.get("faces", np.inf)
    with pytest.raises(nerfsmith.UserError, match="--overwrite"):
        nerfsmith.export(balls_run, out)


@pytest.mark.parametrize(
    ("name", "settings", "cause"),
    [
        ("a.ply", {"resolution": 100_000}, "16 to 768"),
        ("a.ply", {"points": 10**9}, "1 to 10,000,000"),
        ("a.ply", {"threshold": float("nan")}, "above zero"),
        ("a.ply", {"faces": 500, "points": 5}, "not both"),
        ("a.ply", {"box": (0, 1, 0, 1, 0, 1)}, "the lowest x, y and z"),
        ("a.vdb", {"faces": 500}, "is a volume"),
        ("a.stl", {}, r"\.ply, \.glb, \.obj, \.vdb"),
    ],
)
def test_impossible_exports_are_refused_before_the_run_is_opened(tmp_path, name, settings, cause):
    with pytest.raises(nerfsmith.UserError, match=cause):
        nerfsmith.export(tmp_path / "no run", tmp_path / name, **settings)


def test_an_unwritable_place_is_refused_before_the_field_is_read(balls_run, tmp_path, monkeypatch):
    monkeypatch.delattr(Run, "read_field")
    (tmp_path / "file").touch()
    with pytest.raises(nerfsmith.UserError, match="Cannot write"):
        nerfsmith.export(balls_run, tmp_path / "file" / "mesh.ply")


EXPORT_FOREVER = """
import sys, nerfsmith
while True:
    nerfsmith.export(sys.argv[1], sys.argv[2], resolution=48, overwrite=True, quiet=True)
    print(flush=True)
"""


@pytest.mark.slow
@pytest.mark.parametrize("attempt", range(20))
def test_a_killed_export_leaves_a_whole_file_and_the_next_removes_its_temp_file(balls_run, tmp_path, attempt):
    out = tmp_path / "mesh.ply"
    with subprocess.Popen([sys.executable, "-c", EXPORT_FOREVER, balls_run, out], stdout=subprocess.PIPE) as process:
        while process.stdout.readline().strip():  # start-up writes nothing, so it is not worth killing
            pass
        whole = out.read_bytes()
        time.sleep(random.Random(attempt).uniform(0, 0.3))
        while attempt % 2 and process.poll() is None and list(tmp_path.iterdir()) == [out]:
            pass  # writing is too brief to hit by chance
        process.kill()
    assert out.read_bytes() == whole
    nerfsmith.export(balls_run, out, resolution=48, overwrite=True, quiet=True)
    assert list(tmp_path.iterdir()) == [out]
