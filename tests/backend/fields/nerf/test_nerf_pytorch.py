import pytest

from nerfsmith.backend.fields.nerf.nerf_pytorch import read_config
from nerfsmith.datasets.errors import UserError


def test_a_config_is_read_by_configargparses_rules(tmp_path):
    lines = ["[run]", "N_samples 32", "--N_rand=16 ; few", "lrate: 1e-3", "--use_viewdirs  # on", "N_import = 8"]
    (tmp_path / "a.txt").write_text("\n".join([*lines, 'datadir = "C:/my data#1"', "no_ndc yes", "i_print = 5"]))
    config = read_config(tmp_path / "a.txt")
    expected = {"N_samples": 32, "N_rand": 16, "lrate": 1e-3, "use_viewdirs": True, "N_importance": 8, "no_ndc": True}
    assert config == config | expected | {"datadir": "C:/my data#1"}


def test_a_misspelt_key_is_named(tmp_path):
    (tmp_path / "a.txt").write_text("N_smaples = 32\n")
    with pytest.raises(UserError, match=r"N_smaples \(perhaps N_samples\)"):
        read_config(tmp_path / "a.txt")
