from pathlib import Path

import numpy as np
import pytest

import nerfsmith
from nerfsmith import ExportSettings, ImportSettings, Method, TrainSettings
from nerfsmith.backend.api.running import merge_settings


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"downscale": 1.5}, "downscale is 1.5. Give a whole number."),
        ({"steps": True}, "steps is True. Give a whole number."),
        ({"seed": None}, "seed is None. Give a whole number."),
        ({"seconds": "5"}, "seconds is '5'. Give a number."),
        ({"train_on_all": "no"}, "Give True or False."),
        ({"centre": (0, 0), "radius": 1}, "Give a list of 3 values, each a number."),
        ({"preset": "nerf", "width": 64.5}, "width is 64.5"),
        ({"method": {"width": 64}}, "Give a Method."),
        ({"grid": {}}, "Give a GridConfig."),
        ({"settings": ExportSettings()}, "Give a TrainSettings"),
        ({"step": 5}, "Did you mean steps"),
    ],
)
def test_a_setting_of_the_wrong_type_is_refused_before_anything_is_touched(tmp_path, changes, message):
    with pytest.raises(nerfsmith.UserError, match=message):
        nerfsmith.train(tmp_path, tmp_path / "run", overwrite=True, **changes)
    assert not (tmp_path / "run").exists()


def test_a_value_is_converted_if_that_loses_nothing():
    settings = TrainSettings(steps=1e3, seed=np.int64(2), centre=np.ones(3), radius=2)
    assert repr((settings.steps, settings.seed, settings.centre)) == "(1000, 2, (1.0, 1.0, 1.0))"
    assert repr(merge_settings(ExportSettings, None, {"points": 1e3}).points) == "1000"
    assert ImportSettings(dataset="data").dataset == Path("data")


def test_the_methods_options_are_keywords_that_override_the_settings():
    settings = TrainSettings("nerf", method=Method(width=32, rays=8))
    assert merge_settings(TrainSettings, settings, {"width": 64}).method == Method(width=64, rays=8)
