import io
import json

import numpy as np
import pytest
from PIL import Image
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import nerfsmith
from nerfsmith.backend.io.images import on_background, read_rgba


def test_logs_hold_the_scores_and_a_preview_and_continue_after_a_resume(balls_dataset, tmp_path):
    run, logs = tmp_path / "run", tmp_path / "run" / "logs"
    first = nerfsmith.train(balls_dataset, run, steps=100, tensorboard=logs, quiet=True)
    last = nerfsmith.train(balls_dataset, run, steps=150, resume=True, tensorboard=logs, quiet=True)
    events = EventAccumulator(str(logs)).Reload()
    history = {line["step"]: line["psnr"] for line in map(json.loads, (run / "history.jsonl").open())}
    assert {each.step: each.value for each in events.Scalars("psnr/training")} == pytest.approx(history)
    held_out = {each.step: each.value for each in events.Scalars("psnr/held_out")}
    assert (held_out[100], held_out[150]) == pytest.approx((first["held_out_psnr"], last["held_out_psnr"]))
    preview = Image.open(io.BytesIO(events.Images("val_view")[-1].encoded_image_string)).resize((48, 48))
    assert np.abs(np.asarray(preview) / 255 - on_background(read_rgba(balls_dataset / "val/r_0.png"))).mean() < 0.03


def test_an_unwritable_log_folder_is_refused_before_training(balls_dataset, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(nerfsmith.UserError, match="Cannot write"):
        nerfsmith.train(balls_dataset, tmp_path / "run", tensorboard=tmp_path / "file" / "logs")
    assert not (tmp_path / "run").exists()
