import numpy as np
import pytest
import torch

from nerfsmith.backend.core.projection import project_points
from nerfsmith.backend.core.rays import image_rays
from nerfsmith.datasets.cameras import Camera, look_at

POSE = look_at(np.array([1.0, -4.0, 2.0]), np.array([0.2, 0.0, 0.1]))


DISTORTIONS = [(0.12, -0.04, 0.01, -0.005), (3, 9, 0, 0), (0.2, -0.1, 0.01, 0.02, 0.3, 0.4, -0.2, 0.5, 0.6)]


@pytest.mark.parametrize("lens", [{}, {"orthographic": True}, *({"distortion": each} for each in DISTORTIONS)])
def test_rays_pass_through_pixel_centres_with_t_as_camera_z(hardware, lens):
    camera = Camera(POSE, 13, 7, 15, 17, 6, 4, **lens)
    rays = image_rays(camera, 2, 6, hardware.device)
    points = rays.at(torch.full_like(rays.near, 3))[:, 0].cpu().double().numpy()
    centres = np.stack(np.meshgrid(np.arange(13) + 0.5, np.arange(7) + 0.5), -1).reshape(-1, 2)
    assert camera.project(points) == pytest.approx(centres, abs=1e-3)
    assert (points - camera.position) @ camera.forward == pytest.approx(3, abs=1e-4)
    projected = project_points(camera, rays.packed.new_tensor(points).T).T.cpu().numpy()
    assert projected == pytest.approx(np.column_stack([centres, np.full(len(centres), 3)]), abs=1e-3)
    assert rays.packed[:, 6:8].unique().tolist() == [2, 6]
    torch.testing.assert_close(rays.viewdirs, torch.nn.functional.normalize(rays.directions))
