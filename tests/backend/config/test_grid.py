import json

import pytest

import nerfsmith
from nerfsmith import GridConfig
from nerfsmith.backend.runs.run import Run
from nerfsmith.backend.runtime.devices import select_hardware


def test_a_run_stores_its_grid_config_and_resumes_with_it(balls_dataset, tmp_path):
    config, options = GridConfig(step_size=1.25, refinements=((0.5, 1.0),)), {"device": "cpu", "quiet": True}
    nerfsmith.train(balls_dataset, tmp_path, steps=20, grid=config, **options)
    assert json.loads((tmp_path / "config.json").read_text())["grid"]["step_size"] == 1.25
    nerfsmith.train(balls_dataset, tmp_path, steps=25, resume=True, **options)
    run = Run.open(tmp_path)
    assert run.config.grid == config and run.read_field(select_hardware("cpu")).march.step_size == 1.25
    with pytest.raises(nerfsmith.UserError, match="another GridConfig"):
        nerfsmith.train(balls_dataset, tmp_path, steps=30, resume=True, grid=GridConfig(), **options)
    path = tmp_path / "config.json"
    path.write_text(path.read_text().replace("1.25,", "-1.25,"))
    with pytest.raises(nerfsmith.UserError, match=r"config\.json is damaged: step_size"):
        Run.open(tmp_path)


@pytest.mark.parametrize(
    "change",
    [{"engine": "jax"}, {"step_size": 0}, {"density_lr": float("nan")}, {"rmsprop_decay": 2}, {"refinements": ()}],
)
def test_a_value_that_cannot_work_is_refused_by_name(change):
    with pytest.raises(nerfsmith.UserError, match=next(iter(change))):
        GridConfig(**change)
