"""The `export` job chooses between a mesh and splats, and writes the file."""

import sys
from types import SimpleNamespace

import pytest

import nerfsmith


@pytest.mark.parametrize(
    ("name", "settings", "start"),
    [
        ("a.spz", {}, b"\x1f\x8b"),
        ("a.html", {}, b"<!doctype html>"),
        ("a.glb", {"splats": True}, b"glTF"),
        ("a.ply", {"splats": True, "viewer": "blender", "seconds": 3}, b"ply"),
    ],
)
def test_the_api_writes_the_splats_that_were_fitted(balls_run, scene, monkeypatch, name, settings, start):
    def splats_of(run, field, given):
        assert given == nerfsmith.ExportSettings(max_splats=200, **settings)
        yield from ()
        return scene.gaussians[:200]

    monkeypatch.setitem(
        sys.modules, "nerfsmith.backend.jobs.export.splats.fitting", SimpleNamespace(splats_of=splats_of)
    )
    result = nerfsmith.export(balls_run, scene.folder / name, max_splats=200, quiet=True, **settings)
    assert result["splats"] == 200 and (scene.folder / name).read_bytes().startswith(start)
