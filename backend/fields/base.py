"""The interface of a radiance field. The trainer, the renderer and the checkpoints use nothing else.

A field owns how it learns and how it renders: it is given whole training images and whole cameras. So it need not
march rays. Those that do share the code of `ray_field.py`.
"""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import torch
from torch import Tensor

from ...datasets.cameras import Array, Camera
from ..core.rays import RenderOutput
from ..core.scene_space import SceneSpace
from ..core.state import State
from ..data.training_images import TrainingImages
from ..runtime.devices import Hardware


@dataclass(frozen=True)
class StepResult:
    """How well a training step fitted its pixels, for the training PSNR and for detecting a collapse."""

    errors: Tensor  # [pixels]: the mean squared colour error. The next step may overwrite this tensor
    true_colours: Tensor  # [pixels, 3]
    weights: Tensor  # [pixels]: these make the mean error unbiased, if some pixels are drawn more often than others
    num_pixels: int  # that the step trained on. The tensors may hold only a sample of them


class Field(ABC):
    """Cameras, crops and depths are all in the dataset's coordinates. `space` maps them to the field's own."""

    def __init__(self, space: SceneSpace, hardware: Hardware) -> None:
        self.space, self.hardware = space, hardware

    @abstractmethod
    def start_training(self, images: TrainingImages) -> None:
        """Take the images to learn from. This is called once before the first step, for a restored field too."""

    @abstractmethod
    def train_step(self, step: int, progress: float, generator: torch.Generator) -> StepResult:
        """Take one step. `progress` runs from 0 to 1, and `generator` is seeded anew for each step."""

    @abstractmethod
    def render(
        self, camera: Camera, crop: Array | None = None, depth_range: tuple[float, float] | None = None
    ) -> RenderOutput:
        """Render an image [height, width], whose depth is camera z.

        `crop` [4, 4] maps the part of the scene that is shown onto the cube ±1. `depth_range` replaces the near and far
        of `space`.
        """

    @abstractmethod
    def state(self, resumable: bool) -> State:
        """Return all that rendering needs and, if `resumable`, all that further training needs."""

    @abstractmethod
    def drop_left_out_views(self) -> None:
        """Stop training on the views that the training images now mark as left out."""

    @property
    def renders_whole_images(self) -> bool:
        """Whether a few pixels cost about as much as a whole image, as they do for a rasteriser."""
        return False

    @property
    def wants_points(self) -> bool:
        """Whether training will use `TrainingImages.points`. Depth images are only read if it will."""
        return False

    def render_pixels(self, cameras: list[Camera], views: Tensor, columns: Tensor, rows: Tensor) -> RenderOutput:
        """Render some pixels of some of `cameras`. A field that can skip the other pixels should override this."""
        output = torch.zeros(len(views), 5, device=views.device)
        for view in views.unique().tolist():
            image, own = self.render(cameras[view]), views == view
            output[own] = torch.column_stack([channel[rows[own], columns[own]] for channel in vars(image).values()])
        return RenderOutput(output[:, :3], output[:, 3], output[:, 4])

    def stage(self, progress: float) -> str:
        """Say in a few words for the user what training is doing."""
        return "Training"

    def progress_for_checks(self, progress: float) -> float:
        """Return the progress that times the search for bad views. A field may have it run ahead of the run's."""
        return progress

    def useful_budget_spent(self) -> float:
        """Return the fraction of the useful training budget that is spent. A timed run ends early at 1."""
        return 0.0

    def reduce_memory(self) -> str | None:
        """Make the next steps need less memory, and say how. Returns None if nothing is left to give up."""
        return None

    def is_finite(self) -> bool:
        """Whether no weight is NaN or infinite. Override this if `state` quantises the weights, which hides that."""
        return all(tensor.isfinite().all() for tensor in self.state(resumable=False).values())

    def checkpoint_bytes(self) -> int:
        """Estimate the work of saving both states, so that a time budget can leave room for it."""
        return 2 * sum(tensor.nbytes for tensor in self.state(resumable=True).values())
