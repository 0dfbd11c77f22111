"""One bpy process serves all of these tests, as starting it costs more than any of their captures."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nerfsmith.datasets.errors import UserError
from nerfsmith.datasets.formats.nerf_synthetic import read_synthetic

SERVER = Path(__file__).parents[1] / "scripts" / "capturing.py"


class Blender:
    """A proxy whose methods call the functions that capturing.py serves in the bpy process."""

    def __init__(self, process, answers):
        self.process, self.answers = process, answers

    def __getattr__(self, name):
        if name.startswith("_"):
            raise AttributeError(name)

        def call(*arguments, **keywords):
            print(json.dumps([name, arguments, keywords], default=str), file=self.process.stdin, flush=True)
            answer = json.loads(self.answers.readline() or '{"crash": "Blender died"}')
            if "refusal" in answer:
                raise UserError(answer["refusal"])
            assert "crash" not in answer, answer["crash"]
            return answer["result"]

        return call


@pytest.fixture(scope="session")
def blender(bpy_python, tmp_path_factory):
    home, (reading, writing) = tmp_path_factory.mktemp("blender"), os.pipe()
    env = os.environ | {"BLENDER_USER_RESOURCES": str(home), "TMPDIR": str(home)}
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "pass_fds": [writing], "text": True, "env": env}
    with subprocess.Popen([bpy_python, SERVER, str(writing)], **options) as process:
        os.close(writing)
        with os.fdopen(reading) as answers:
            yield Blender(process, answers)
        process.kill()


@pytest.fixture(scope="session")
def models(blender, tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    blender.unlit_models(folder)
    return folder


@pytest.fixture(scope="session")
def read_views():
    """A function that reads a dataset's views as pairs of a camera, in scene coordinates, and its pixels."""

    def read(folder):
        dataset = read_synthetic(Path(folder))
        return [
            (view.camera.transformed(dataset.dataset_to_scene), np.asarray(Image.open(view.image)))
            for view in dataset.views
        ]

    return read
