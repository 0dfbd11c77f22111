"""Which folders `render` and `eval` may write their frames to."""

import pytest

import nerfsmith


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_command_replaces_only_its_own_output_and_never_its_input(balls_run, tmp_path):
    views, errors = tmp_path / "views", tmp_path / "errors"
    nerfsmith.render(balls_run, views, orbit=2, quiet=True)
    for _ in range(2):
        nerfsmith.evaluate(balls_run, errors=errors, overwrite=True, quiet=True)
    before = contents(tmp_path)
    with pytest.raises(nerfsmith.UserError, match="not a set of error images"):
        nerfsmith.evaluate(balls_run, errors=views, overwrite=True)
    with pytest.raises(nerfsmith.UserError, match="not a render"):
        nerfsmith.render(balls_run, errors, orbit=1, overwrite=True)
    with pytest.raises(nerfsmith.UserError, match="files that are to be read"):
        nerfsmith.render(balls_run, views, cameras=views / "transforms.json", overwrite=True)
    assert len(before) == 8 and contents(tmp_path) == before
    assert nerfsmith.render(balls_run, views / "test", orbit=1, quiet=True)["views"] == 1


def test_frames_are_not_written_where_they_would_become_a_datasets_views(balls_dataset, balls_run, tmp_path):
    (tmp_path / "transforms.json").write_text("{}")
    for out in (tmp_path / "Test", balls_dataset / "images", balls_dataset / "val" / "more"):
        with pytest.raises(nerfsmith.UserError, match="a part of the dataset"):
            nerfsmith.render(balls_run, out, orbit=1)
        assert not out.exists()
    assert nerfsmith.render(balls_run, tmp_path / "renders", orbit=1, quiet=True)["views"] == 1
