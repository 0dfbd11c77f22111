"""A field that has no rays and no density, as a rasteriser has none, still gets training, scores and renders."""

import numpy as np
import pytest
import torch
from PIL import Image

import nerfsmith
from nerfsmith.backend.core.rays import RenderOutput
from nerfsmith.backend.core.scene_space import SceneSpace
from nerfsmith.backend.fields.base import Field, StepResult

COLOUR = (200, 40, 90)


class FlatColour(Field):
    def __init__(self, hardware, colour):
        super().__init__(SceneSpace(), hardware)
        self.colour = colour

    def start_training(self, images):
        self.images = images

    def drop_left_out_views(self):
        raise AssertionError("The views are all alike, so none should be left out.")

    def train_step(self, step, progress, generator):
        by_view = self.images.pixels.view(torch.uint8).view(len(self.images.cameras), -1, 4)
        pixels = by_view[step % len(by_view), :, :3] / 255
        self.colour.lerp_(pixels.mean(0), 0.3)
        return StepResult((pixels - self.colour).square().mean(1), pixels, torch.ones(len(pixels)), 1)

    def render(self, camera, crop=None, depth_range=None):
        ones = torch.ones(camera.height, camera.width)
        return RenderOutput(ones[..., None] * self.colour, ones, ones)

    def state(self, resumable):
        return {"colour": self.colour}


def test_a_field_that_only_renders_cameras_is_an_ordinary_run(balls, tmp_path, monkeypatch):
    from nerfsmith.backend.runs import run as runs
    from nerfsmith.backend.train import job

    dataset, run = balls.write(tmp_path / "dataset", size=(16, 16)), tmp_path / "run"
    checks = np.where(np.indices((16, 16, 1)).sum(0) % 2, 3, -3)  # an image of only one colour would be refused
    for path in dataset.rglob("*.png"):
        Image.fromarray((COLOUR + checks).astype(np.uint8)).save(path)
    monkeypatch.setattr(job, "create_field", lambda *given: FlatColour(given[-2], torch.zeros(3)))
    monkeypatch.setattr(runs, "restore_field", lambda *given: FlatColour(given[-1], given[-2]["colour"].clone()))
    options = {"device": "cpu", "quiet": True}
    early = nerfsmith.train(dataset, run, steps=5, tensorboard=tmp_path / "logs", **options)["held_out_psnr"]
    assert early == pytest.approx(nerfsmith.evaluate(run, **options)["psnr"], abs=0.2) and 15 < early < 30
    nerfsmith.train(dataset, run, steps=30, resume=True, **options)
    loaded = nerfsmith.load_run(run, device="cpu")
    assert (loaded.render(loaded.cameras["test"][0]).rgba == (*COLOUR, 255)).all()
    with pytest.raises(nerfsmith.UserError, match="holds nothing solid to export"):
        nerfsmith.export(run, tmp_path / "mesh.ply", **options)
