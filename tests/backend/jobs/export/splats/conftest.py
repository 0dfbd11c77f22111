"""A small scene of splats, in a run whose field, dataset and scene all have different coordinates."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pytest
import torch
from scipy.spatial.transform import Rotation

from nerfsmith.backend.config.results import ExportSettings
from nerfsmith.backend.config.train import TrainSettings
from nerfsmith.backend.core.scene_space import SceneSpace
from nerfsmith.backend.fields.splats.gaussians import Gaussians
from nerfsmith.backend.fields.splats.torch_rasteriser import rasterise
from nerfsmith.backend.jobs.export.splats.files import encode_splats
from nerfsmith.backend.protocol.requests import Export
from nerfsmith.backend.runs.run import Run, RunConfig
from nerfsmith.backend.runtime.events import Notice
from nerfsmith.datasets.cameras import Camera, look_at
from nerfsmith.datasets.dataset import Dataset, View

# The dataset's up is +x. This turns it to +z, as `upright` does.
UPRIGHT = np.array([[0.0, 1, 0, 0], [0, 0, 1, 0], [1, 0, 0, 0], [0, 0, 0, 1]])


@dataclass
class SplatScene:
    folder: Path
    gaussians: Gaussians  # in the field's coordinates, around its origin
    poses: list[np.ndarray]  # of the training cameras, in the dataset's coordinates
    size: float = 2.0  # the scene is the dataset times `size`, plus `shift`
    shift: tuple[float, float, float] = (1.0, -2.0, 3.0)
    space = SceneSpace(
        (0.5, 0.0, 0.0), 0.8, Rotation.from_rotvec([0.4, -0.9, 1.3]).as_matrix().tolist(), background=(0.2, 0.4, 0.6)
    )

    @staticmethod
    def random_gaussians(count):
        generator = torch.Generator().manual_seed(0)
        normal, uniform = (draw(count, 60, generator=generator) for draw in (torch.randn, torch.rand))
        harmonics = normal[:, 12:].view(-1, 16, 3) * torch.tensor([0.8] + 15 * [0.1])[:, None]
        rotations = torch.nn.functional.normalize(normal[:, :4])
        return Gaussians(2 * uniform[:, :3] - 1, 0.01 * 20 ** uniform[:, 3:6], rotations, uniform[:, 6], harmonics)

    @property
    def cameras(self):
        return [Camera.from_angle(pose, 64, 48, 0.8) for pose in self.poses]

    @property
    def to_scene(self):
        return np.vstack([np.column_stack([self.size * np.eye(3), self.shift]), [0, 0, 0, 1]])

    @property
    def to_upright(self):
        return UPRIGHT @ self.to_scene

    def export(self, name, **settings):
        """Write a file and return the result. The notices are kept in `notices`."""
        dataset = Dataset({"train": [View(camera, Path()) for camera in self.cameras]}, self.to_scene)
        run = Run(self.folder, RunConfig(Path(), TrainSettings(), self.space), replace(dataset, up=(1.0, 0.0, 0.0)))
        request = Export(self.folder, self.folder / name, ExportSettings(splats=True, **settings))
        job, self.notices = encode_splats(request, run, self.gaussians), []
        try:
            while True:
                if isinstance(event := next(job), Notice):
                    self.notices.append(event.text)
        except StopIteration as end:
            content, result = end.value
        request.out.write_bytes(content)
        return result

    def picture(self, camera):
        """The field's own picture, from a camera in the dataset's coordinates."""
        return self.draw(self.gaussians, self.space.to_field(camera))

    def draw(self, gaussians, camera):
        return rasterise(gaussians, camera).over(self.space.background).clamp(0, 1).numpy()

    @staticmethod
    def psnr(first, second):
        assert first.std((0, 1)).min() > 0.05
        return -10 * np.log10(np.square(first - second).mean())


@pytest.fixture
def scene(tmp_path):
    """Eight cameras circle the splats. The fourth is at the height and on the side that suit an opening view."""
    centre, up = np.array(SplatScene.space.centre), np.array([1.0, 0, 0])
    heights, angles = [1, 4, 1, 2.4, 4, 1, 4, 1], [-2.2, -1.5, -0.7, 0.1, 0.7, 1.5, 2.2, 3.1]
    offsets = np.column_stack([heights, 4 * np.cos(angles), 4 * np.sin(angles)])
    return SplatScene(
        tmp_path, SplatScene.random_gaussians(300), [look_at(centre + each, centre, up) for each in offsets]
    )
