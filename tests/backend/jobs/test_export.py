"""The `export` job, on one trained run and on fields whose density is given by a formula."""

import random
import subprocess
import sys
import time

import numpy as np
import pytest
import torch
import trimesh

import nerfsmith
from nerfsmith.backend.config.results import ExportSettings
from nerfsmith.backend.core.rays import RenderOutput
from nerfsmith.backend.core.scene_space import Ndc, SceneSpace
from nerfsmith.backend.fields.ray_field import RayField
from nerfsmith.backend.jobs.export.job import export
from nerfsmith.backend.protocol.requests import Export
from nerfsmith.backend.render.renderer import Renderer
from nerfsmith.backend.runs.run import Run
from nerfsmith.backend.runtime.console import run_in_terminal
from nerfsmith.backend.runtime.devices import select_hardware
from nerfsmith.datasets.cameras import Camera, similarity_from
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

    def mesh(density, views=upper, space=BOX, **settings):
        monkeypatch.setattr(Run, "read_cameras", lambda _: Dataset({"train": views}))
        request = Export(balls_run, tmp_path / "mesh.ply", ExportSettings(64, **settings), overwrite=True)
        run_in_terminal(export(request, Renderer(AnalyticField(density, space))), quiet=True)
        return trimesh.load_mesh(request.out, process=False)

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
