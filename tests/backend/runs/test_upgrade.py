import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import nerfsmith
from nerfsmith.backend.io.images import on_background, read_rgba

FIXTURES = Path(__file__).parents[2] / "fixtures"


@pytest.mark.parametrize("version", [1, 2])
@pytest.mark.parametrize(("preset", "steps"), [("fast", 150), ("nerf", 400), ("paper", 400)])
def test_a_stored_run_renders_as_it_did_and_trains_on(tmp_path, version, preset, steps):
    stored = FIXTURES / f"version_{version}"
    run, dataset = shutil.copytree(stored / preset, tmp_path / "run"), stored / "dataset"
    assert json.loads((run / "config.json").read_text())["version"] == version
    nerfsmith.render(run, tmp_path / "out", split="val", device="cpu", quiet=True)
    then, now = (on_background(read_rgba(path)) for path in (stored / f"{preset}.png", tmp_path / "out/rgb/0000.png"))
    assert then.min() < 0.6
    np.testing.assert_allclose(now, then, atol=2.01 / 255)

    before = nerfsmith.evaluate(run, dataset=dataset, device="cpu", quiet=True)["psnr"]
    result = nerfsmith.train(dataset, run, resume=True, steps=steps + 10, device="cpu", quiet=True)
    assert (result["preset"], result["steps"], result["finished"]) == (preset, steps + 10, True)
    assert nerfsmith.evaluate(run, device="cpu", quiet=True)["psnr"] > before - 1
