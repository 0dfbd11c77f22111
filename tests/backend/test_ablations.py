from pydantic import TypeAdapter
from safetensors.torch import load_file

import nerfsmith
from nerfsmith.backend import training
from nerfsmith.backend.nerf.recipes import Recipe


def test_all_nine_rows_train_their_own_networks_and_are_not_trained_twice(balls_dataset, tmp_path, monkeypatch):
    counts, load = [], training.load_training_set
    monkeypatch.setattr(
        training, "load_training_set", lambda views, *rest: counts.append(len(views)) or load(views, *rest)
    )
    options = {"steps": 2, "downscale": 3, "every": 3, "method": nerfsmith.Method(width=16, rays=16), "quiet": True}
    rows = nerfsmith.ablate(balls_dataset, tmp_path, **options)
    assert [row["paper_lego_psnr"] for row in rows] == [26.38, 27.75, 29.93, 31.42, 27.97, 31.53, 30.77, 32.5, 32.54]
    assert counts == [30, 30, 30, 30, 25, 30, 30, 30, 30]
    found = []
    for row in rows:
        state = load_file(tmp_path / row["ablation"] / "field.safetensors")
        recipe = TypeAdapter(Recipe).validate_json(state["recipe"].numpy().tobytes())
        direction = state["model.coarse.view.weight"].shape[1] - 16 if "model.coarse.view.weight" in state else 0
        position = state["model.coarse.trunk.0.weight"].shape[1]
        found.append((position, direction, recipe.coarse_samples, "model.fine.colour.bias" in state))
    complete = (63, 27, 64, True)
    assert found[:4] == [(3, 0, 256, False), (3, 3, 64, True), (63, 0, 64, True), (63, 27, 256, False)]
    assert found[4:] == [complete, complete, (33, 15, 64, True), (93, 39, 64, True), complete]
    assert [row["psnr"] for row in nerfsmith.ablate(balls_dataset, tmp_path, **options)] == [
        row["psnr"] for row in rows
    ]
    assert len(counts) == 9
