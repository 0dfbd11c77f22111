import json

import numpy as np
import pytest

from nerfsmith.datasets.formats.nerf_synthetic import read_synthetic


@pytest.mark.parametrize("lag", [0, 1])
def test_poses_written_one_frame_late_are_matched_to_their_own_images(tmp_path, lag):
    poses = np.tile(np.eye(4), (6, 1, 1))
    poses[:, :3, 3] = np.random.default_rng(0).normal(size=(6, 3))
    frames = [
        {"file_path": f"r_{n}", "position": poses[n, :3, 3].tolist(), "transform_matrix": poses[n - lag].tolist()}
        for n in range(1, 6)
    ]
    (tmp_path / "transforms_train.json").write_text(json.dumps({"fl_x": 9, "w": 8, "h": 8, "frames": frames}))
    dataset = read_synthetic(tmp_path)
    assert len(dataset.splits["train"]) == 5 - lag and len(dataset.notes) == lag
    for view in dataset.splits["train"]:
        np.testing.assert_allclose(view.camera.camera_to_world, poses[int(view.image.stem[2:])])
