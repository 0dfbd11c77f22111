"""The view at which a web page opens: that of a typical training camera, stood upright and aimed at the subject."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .....datasets.camera_layout import (
    cameras_converge,
    cameras_form_ring,
    faces_forward,
    viewing_directions,
    without_strays,
)
from .....datasets.cameras import Array, Camera, focus_point, look_at
from .....datasets.dataset import Dataset
from .....datasets.orientation import dataset_up
from ....render.camera_paths import orbit_cameras
from ..subject_box import Box

NUM_ORBIT_VIEWS = 12
MIN_FOCAL = 1000  # in pixels. Splats of small images are kept as precisely as if the images had this focal length


@dataclass(frozen=True)
class OpeningView:
    camera: Camera  # a centred perspective camera with square pixels
    target: Array  # [3]: the point that the camera looks at, and orbits
    is_forward_facing: bool
    training_cameras: list[Camera]

    @property
    def distance(self) -> float:
        return float(np.linalg.norm(self.target - self.camera.position))

    @property
    def pixel_size(self) -> float:
        """The width of a pixel at the target, which says how precise the splats have to be."""
        return self.distance / max(self.camera.focal_x, MIN_FOCAL)

    def transformed(self, similarity: Array) -> Self:
        target = similarity[:3, :3] @ self.target + similarity[:3, 3]
        camera, *training = (each.transformed(similarity) for each in (self.camera, *self.training_cameras))
        return replace(self, camera=camera, target=target, training_cameras=training)


def opening_view(dataset: Dataset, centres: Array) -> OpeningView:
    """The splats' `centres` [n, 3] and the result are in the dataset's coordinates."""
    cameras, up = without_strays([view.camera for view in dataset.splits["train"]]), dataset_up(dataset)
    forward_facing = faces_forward(viewing_directions(cameras)) and not cameras_form_ring(cameras, up)
    orbit = orbit_cameras(dataset, NUM_ORBIT_VIEWS)
    camera = _typical_camera(cameras, cameras if forward_facing else orbit)
    target = focus_point(cameras)
    if forward_facing or not cameras_converge(cameras):
        target = _point_ahead(camera, centres)
    if not Box.around(centres).contains(target):  # the export's box has left that point out
        target = np.median(centres, 0)
    lens = orbit[0]
    focal = lens.focal_x * (float(np.linalg.norm(target - camera.position)) if lens.orthographic else 1)
    pose = look_at(camera.position, target, up)
    camera = Camera(pose, lens.width, lens.height, focal, focal, lens.width / 2, lens.height / 2)
    return OpeningView(camera, target, forward_facing, cameras)


def _typical_camera(cameras: list[Camera], good_views: list[Camera]) -> Camera:
    """Return the camera nearest to the one of `good_views` that is most in the middle of the cameras."""
    size = float(np.ptp([camera.position for camera in cameras], axis=0).max()) or 1.0
    own, ideal = (
        np.array([[*each.position / size, *each.forward] for each in group]) for group in (cameras, good_views)
    )
    distances = np.linalg.norm(ideal[:, None] - own, axis=2)
    return cameras[distances[distances.mean(1).argmin()].argmin()]


def _point_ahead(camera: Camera, centres: Array) -> Array:
    """Return the point on the camera's axis at the median depth of the splats that it has in frame."""
    seen = centres[camera.sees(centres)]
    if not len(seen):
        return np.asarray(np.median(centres, 0))
    return np.asarray(camera.position + camera.forward * np.median((seen - camera.position) @ camera.forward))
