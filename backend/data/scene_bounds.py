"""Inferring the scene's bounding box from the cameras, the images and any sparse points.

`scene_description.py` has decided whether it is bounded (an object alone), forward-facing (warped to NDC) or unbounded
(contracted).
"""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import torch

from ...datasets.camera_checks import check_convention
from ...datasets.camera_layout import (
    NDC_CONE,
    cameras_converge,
    viewing_directions,
    within_cone,
    without_strays,
)
from ...datasets.cameras import Array, Camera, focus_point, mean_pose
from ...datasets.dataset import Dataset
from ...datasets.errors import Hint, UserError
from ...datasets.formats.llff import NDC_NEAREST_DEPTH
from ..config.train import TrainSettings
from ..core.scene_space import Contraction, SceneSpace, Vector, vector_from
from ..core.voxel_mask import VoxelMask, mean_side
from .scene_description import SceneDescription, cameras_allow_ndc
from .training_images import TrainingImages
from .unbounded_init import find_ground, initial_occupancy, initial_solidity
from .visual_hull import HULL_RESOLUTION, carve_hull

MIN_POINTS = 20  # a smaller point cloud is ignored
SUBJECT_RADIUS = 0.33  # half the side of the uncontracted cube, as a fraction of the cameras' distance from it
# With no hull, voxels as small as a pixel need this many views. With fewer they would overfit each photo.
VIEWS_FOR_FULL_DETAIL = 64
MAX_COARSENING = 0.5  # of a pixel's size for that reason, in voxels of the initial occupancy
# In NDC, the z axis gets this many pixel-sized voxels for each pixel of disparity between the outermost cameras.
VOXELS_PER_DISPARITY_PIXEL = 1.5


@dataclass(frozen=True)
class SceneEstimate:
    """The scene space, and what a voxel grid needs to know to start in it. Lengths are measured after the warp."""

    space: SceneSpace
    occupancy: VoxelMask  # where there can be anything at all
    has_hull: bool  # whether that is a visual hull, which fits the subject closely
    pixel_size: float  # a pixel's footprint at the subject, enlarged for a scene with few views and no hull
    silhouette_area: float  # the subject's area in an average view
    subject_pixels: float  # the number of pixels that show the subject, in all the views
    solidity: Callable[[Array], Array] | None = None  # maps points to 0 where they start as fog, and 1 where opaque


def estimate_scene(
    settings: TrainSettings, dataset: Dataset, description: SceneDescription, images: TrainingImages
) -> SceneEstimate:
    """`images` have their cameras in the dataset's coordinates. Stray cameras have no say in the bounds."""
    cameras = without_strays(images.cameras)
    positions = _positions(cameras)
    if np.ptp(positions, axis=0).max() < 1e-12 * np.abs(positions).max() + 1e-9:
        raise UserError(
            "The training cameras all stand at one place, so depth cannot be found.", "Use more viewpoints."
        )
    points = dataset.points.positions if dataset.points and len(dataset.points.positions) >= MIN_POINTS else None
    given_cube = None if settings.radius is None else (np.array(settings.centre), settings.radius)
    match description.space:
        case "forward-facing":
            scene = _forward_facing_scene(images, cameras, points, is_normalised=dataset.family == "llff")
        case "unbounded":
            cube = given_cube or _subject_cube(cameras, points)
            scene = _unbounded_scene(images, cameras, points, np.array(description.up), *cube)
        case "bounded":
            scene = _bounded_scene(images, dataset, given_cube)
    if not scene.has_hull:
        coarsening = math.sqrt(max(VIEWS_FOR_FULL_DETAIL / len(cameras), 1))
        # Voxels as coarse as the occupancy's would fill in the space that it keeps clear, and could not form a shape.
        limit = max(scene.pixel_size, MAX_COARSENING * scene.occupancy.voxel_size)
        scene = replace(scene, pixel_size=min(scene.pixel_size * coarsening, limit))
    opaque = not images.has_alpha and scene.space.warp is not None
    background = images.key_colour or ((1.0, 1.0, 1.0) if images.has_alpha else _mean_colour(images))
    return replace(scene, space=replace(scene.space, background=background, opaque=opaque))


def _bounded_scene(images: TrainingImages, dataset: Dataset, search_cube: tuple[Array, float] | None) -> SceneEstimate:
    """The bounding box is that of the visual hull. Without alpha, that is the space that half of the cameras see."""
    if (hull := carve_hull(images, search_cube)) is None:
        raise _empty_hull_error(images, dataset, search_cube)
    space = SceneSpace.around(hull.low, hull.high)
    pixel_size = images.pixel_size_at(np.array(space.centre)) * space.scale
    return _estimate(images, space, hull.transformed(space.dataset_to_field), pixel_size, has_hull=images.has_alpha)


def _empty_hull_error(images: TrainingImages, dataset: Dataset, search_cube: tuple[Array, float] | None) -> UserError:
    if search_cube and (hull := carve_hull(images)):
        centre = " ".join(f"{part:.6g}" for part in (hull.low + hull.high) / 2)
        return UserError(
            f"The cube that was given holds none of the subject, which lies around {centre}.",
            Hint("Correct {centre} and {radius}, or leave them out."),
        )
    problems = check_convention(dataset)
    if not images.has_alpha:
        return UserError(
            "The scene cannot be bounded, since no point is in view of half of the cameras.",
            Hint("Use {space unbounded}, with {preset fast} or {preset splats}."),
            *problems,
        )
    if problems:
        return UserError(f"The visual hull is empty. {problems[0]}")
    return UserError(
        "The visual hull is empty: no point lies inside the training images' alpha masks.",
        "Check that each pose and focal length belongs to its image, and that the subject did not move.",
    )


def _unbounded_scene(
    images: TrainingImages, cameras: list[Camera], points: Array | None, up: Array, centre: Array, radius: float
) -> SceneEstimate:
    """The cube about `centre` becomes the cube ±1, which contraction leaves unwarped."""
    space = SceneSpace(vector_from(centre), 1 / radius, warp=Contraction(), low=(-1.0,) * 3, high=(1.0,) * 3)
    cameras = [space.to_field(camera) for camera in cameras]
    ground = None if points is None else find_ground(cameras, (points - centre) / radius, up)
    occupancy = initial_occupancy(cameras, ground, images.pixels.device)
    # Cameras may stand inside the cube, and then the second term, a pixel at a distance of 1, is the larger.
    pixel_size = max(images.pixel_size_at(centre) / radius, 1 / float(np.median([c.focal_x for c in cameras])))
    return replace(_estimate(images, space, occupancy, pixel_size), solidity=partial(initial_solidity, ground))


def _forward_facing_scene(
    images: TrainingImages, cameras: list[Camera], points: Array | None, is_normalised: bool
) -> SceneEstimate:
    """`is_normalised` says that the cameras already look down -z at a scene beyond z = -1, as NDC needs."""
    if not cameras_allow_ndc(cameras):
        raise UserError(
            "The scene is not forward-facing, as its cameras look different ways.", Hint("Choose another {space}.")
        )
    cameras = [cameras[index] for index in np.flatnonzero(within_cone(viewing_directions(cameras), NDC_CONE))]
    device, first = images.pixels.device, cameras[0]
    space = SceneSpace() if is_normalised else _normalise_for_ndc(cameras, points)
    pixel_size = 2 / min(first.width, first.height)
    baseline = float(np.ptp(_positions([space.to_field(camera) for camera in cameras]), axis=0).max())
    # The paper's extent is 2. The floor leaves some depth to cameras that hardly move.
    z_extent = np.clip(VOXELS_PER_DISPARITY_PIXEL * baseline * first.focal_x * pixel_size, 0.4, 2)
    space = space.with_ndc(cameras, device, float(z_extent))
    low, high = np.array(space.low), np.array(space.high)
    occupancy = VoxelMask.full(low, high, mean_side(low, high) / HULL_RESOLUTION, device)
    return _estimate(images, space, occupancy, pixel_size)


def _estimate(
    images: TrainingImages, space: SceneSpace, occupancy: VoxelMask, pixel_size: float, has_hull: bool = False
) -> SceneEstimate:
    silhouette_area = images.subject_pixels / len(images.cameras) * pixel_size**2
    return SceneEstimate(space, occupancy, has_hull, pixel_size, silhouette_area, images.subject_pixels)


def _normalise_for_ndc(cameras: list[Camera], points: Array | None) -> SceneSpace:
    """Put the mean camera at the origin, looking down -z, and scale the nearest surface to just beyond z = -1."""
    pose = mean_pose(cameras)
    centre, rotation = pose[:3, 3], pose[:3, :3].T
    depths = np.empty(0) if points is None else (centre - points) @ rotation[2]
    if (depths > 0).any():
        nearest = float(np.percentile(depths[depths > 0], 0.5))
    elif cameras_converge(cameras):
        nearest = 0.5 * float(np.linalg.norm(focus_point(cameras) - centre))
    else:  # the views would hardly overlap on anything nearer than the cameras are apart
        nearest = float(np.ptp(_positions(cameras), axis=0).max())
    x, y, z = map(vector_from, rotation)
    return SceneSpace(vector_from(centre), NDC_NEAREST_DEPTH / nearest, rotation=(x, y, z))


def _subject_cube(cameras: list[Camera], points: Array | None) -> tuple[Array, float]:
    """Return the centre and half the side of what the cameras circle or, if they look outward, of their room."""
    positions = _positions(cameras)
    if cameras_converge(cameras):
        centre = focus_point(cameras)
        return centre, SUBJECT_RADIUS * float(np.median(np.linalg.norm(positions - centre, axis=1)))
    centre = positions.mean(0)
    farthest_camera = float(np.linalg.norm(positions - centre, axis=1).max())
    near_points = 0.0 if points is None else float(np.percentile(np.linalg.norm(points - centre, axis=1), 10))
    return centre, max(farthest_camera, near_points)


def _positions(cameras: list[Camera]) -> Array:
    return np.array([camera.position for camera in cameras])


def _mean_colour(images: TrainingImages) -> Vector:
    """An opaque scene gets its mean colour as its background, since a hole shows least against that."""
    samples = images.pixels[::5, :1].contiguous().view(torch.uint8).float()
    return vector_from((samples[:, :3].sum(0) / samples[:, 3].sum()).cpu().numpy())
