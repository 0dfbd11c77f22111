"""The point from which Blender measures the distance of image planes."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import nerfsmith

FORWARD_RUN = Path(__file__).parents[2] / "fixtures" / "version_2" / "forward-facing" / "fast"


def test_the_focus_is_on_the_subject_although_the_cameras_are_parallel(tmp_path):
    run = shutil.copytree(FORWARD_RUN, tmp_path / "run")
    path = run / "cameras" / "transforms_train.json"
    content = json.loads(path.read_text())
    for frame in content["frames"]:  # the cameras stand at y = -4, and the subject is at the origin
        pose = np.array(frame["transform_matrix"])
        pose[:3, :3] = [[1, 0, 0], [0, 0, -1], [0, 1, 0]]
        frame["transform_matrix"] = pose.tolist()
    path.write_text(json.dumps(content))
    focus = nerfsmith.render(run, tmp_path / "views", orbit=1, device="cpu", quiet=True)["focus"]
    assert focus == pytest.approx([0, -0.24, -0.11], abs=0.05)
