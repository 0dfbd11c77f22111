"""Inferring the scene space, and where in it a grid should start, from the cameras, the points and the images."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from ...datasets.arrangement import CERTAIN_CONE, converge, faces_forward, stand_side_by_side, viewing_directions
from ...datasets.cameras import Array, Camera, focus_point, mean_pose
from ...datasets.dataset import Dataset
from ...datasets.errors import UserError
from ...datasets.llff import NEAREST_DEPTH
from ..config.train import SpaceKind, TrainSettings
from ..core.scene_space import SceneSpace, vector_from
from .background_key import border_pixels
from .training_images import TILE, TrainingImages
from .unbounded_init import find_ground, open_space, solidity
from .visual_hull import FINAL_CELLS, VoxelMask, carve_hull, cube_side

OVERFLOW = 0.35  # with more of the images' borders covered, there is more than a subject in them
SUBJECT_SHARE = 0.33  # half the side of the uncontracted cube, over the cameras' distance
ENOUGH_VIEWS = 64
PLANES_A_PIXEL = 1.5  # of disparity between the cameras that are farthest apart


@dataclass(frozen=True)
class Scene:
    space: SceneSpace
    start: VoxelMask  # where there can be anything. This and the sizes are in the grid's units
    footprint: float  # the width of a pixel at the subject
    outline_area: float  # the subject's area in a typical view
    has_hull: bool
    solidity: Callable[[Array], Array] | None = None  # from 0 to 1, how opaque each point of `start` begins


def survey(settings: TrainSettings, dataset: Dataset, views: TrainingImages) -> Scene:
    cameras = views.cameras
    positions = np.array([camera.position for camera in cameras])
    if np.ptp(positions, axis=0).max() < 1e-9 * (1 + np.abs(positions).max()):
        raise UserError("The training cameras all stand at one place, so depth cannot be found. Use more viewpoints.")
    points = None if dataset.points is None or len(dataset.points.positions) < 20 else dataset.points.positions
    given = None if settings.radius is None else (np.array(settings.centre), settings.radius)
    match _kind(settings, dataset, views):
        case "forward-facing":
            scene = _forward_facing(views, points, placed=dataset.family == "llff")
        case "unbounded":
            scene = _unbounded(views, points, *(given or _subject(cameras, points)))
        case _:
            scene = _bounded(views, given)
    if not scene.has_hull:  # with few photos and no outlines, cells as fine as a pixel only learn each photo by heart
        scene = replace(scene, footprint=scene.footprint * math.sqrt(max(ENOUGH_VIEWS / len(cameras), 1)))
    opaque = not views.has_alpha and (scene.space.unbounded or scene.space.ndc is not None)
    background = views.backdrop or ((1.0, 1.0, 1.0) if views.has_alpha else _mean_colour(views))
    return replace(scene, space=replace(scene.space, background=background, opaque=opaque))


def _kind(settings: TrainSettings, dataset: Dataset, views: TrainingImages) -> SpaceKind:
    if settings.space != "auto":
        return settings.space
    if settings.method.ndc is False:
        return "bounded"
    cameras = views.cameras
    overflows = float((border_pixels(views.pixels, cameras)[:, 3] > 0).float().mean()) > OVERFLOW
    if dataset.family == "llff":
        forward = faces_forward(viewing_directions(cameras))
    else:
        forward = (
            faces_forward(viewing_directions(cameras), CERTAIN_CONE)
            and stand_side_by_side(cameras)
            and (overflows or not converge(cameras))
        )
    if forward and settings.radius is None and not any(camera.orthographic for camera in cameras):
        return "forward-facing"
    return "unbounded" if overflows and settings.preset == "fast" else "bounded"


def _bounded(views: TrainingImages, given: tuple[Array, float] | None) -> Scene:
    hull = carve_hull(views, given)
    space = SceneSpace.around(hull.low, hull.high)
    footprint = views.footprint_at(np.array(space.centre)) * space.scale
    return Scene(
        space, hull.transformed(space.dataset_to_field), footprint, _outline(views, footprint), views.has_alpha
    )


def _unbounded(views: TrainingImages, points: Array | None, centre: Array, radius: float) -> Scene:
    space = SceneSpace(vector_from(centre), 1 / radius, (-1.0, -1.0, -1.0), (1.0, 1.0, 1.0), unbounded=True)
    placed = [space.place(camera) for camera in views.cameras]
    ground = None if points is None else find_ground(placed, (points - centre) / radius)
    start = open_space(placed, ground, views.pixels.device)
    footprint = max(views.footprint_at(centre) / radius, 1 / views.cameras[0].focal_x)
    return Scene(space, start, footprint, _outline(views, footprint), False, partial(solidity, ground))


def _forward_facing(views: TrainingImages, points: Array | None, placed: bool) -> Scene:
    """`placed` says that the dataset's frame is already the one that normalised device coordinates need."""
    cameras, device, first = views.cameras, views.pixels.device, views.cameras[0]
    if not faces_forward(viewing_directions(cameras)) or any(camera.orthographic for camera in cameras):
        raise UserError("The scene is not forward-facing, as its cameras look different ways. Choose another --space.")
    space = SceneSpace() if placed else _behind_near_plane(cameras, points)
    footprint = 2 / min(first.width, first.height)
    baseline = float(np.ptp([space.place(camera).position for camera in cameras], axis=0).max())
    space = space.facing_forward(
        cameras, device, np.clip(PLANES_A_PIXEL * baseline * first.focal_x * footprint, 0.4, 2)
    )
    low, high = np.array(space.low), np.array(space.high)
    box = VoxelMask.filling(low, high, cube_side(low, high) / FINAL_CELLS, device)
    return Scene(space, box, footprint, _outline(views, footprint), has_hull=False)


def _behind_near_plane(cameras: list[Camera], points: Array | None) -> SceneSpace:
    pose = mean_pose(cameras)
    centre, rotation = pose[:3, 3], pose[:3, :3].T
    depths = np.empty(0) if points is None else (centre - points) @ rotation[2]
    if (depths > 0).any():
        nearest = float(np.percentile(depths[depths > 0], 0.5))
    elif converge(cameras):
        nearest = 0.5 * float(np.linalg.norm(focus_point(cameras) - centre))
    else:  # with anything nearer, the views would hardly overlap
        nearest = float(np.ptp([camera.position for camera in cameras], axis=0).max())
    x, y, z = map(vector_from, rotation)
    return SceneSpace(vector_from(centre), NEAREST_DEPTH / nearest, rotation=(x, y, z))


def _subject(cameras: list[Camera], points: Array | None) -> tuple[Array, float]:
    """The centre and radius of what the cameras circle or, if they look outward, of the room that they stand in."""
    positions = np.array([camera.position for camera in cameras])
    if converge(cameras):
        centre = focus_point(cameras)
        return centre, SUBJECT_SHARE * float(np.median(np.linalg.norm(positions - centre, axis=1)))
    centre = positions.mean(0)
    spread = float(np.linalg.norm(positions - centre, axis=1).max())
    nearby = 0.0 if points is None else float(np.percentile(np.linalg.norm(points - centre, axis=1), 10))
    return centre, max(spread, nearby)


def _outline(views: TrainingImages, footprint: float) -> float:
    return views.subject_pixels / len(views.cameras) * footprint**2


def _mean_colour(views: TrainingImages) -> tuple[float, float, float]:
    """Behind an opaque scene, so that a hole shows least."""
    some = views.pixels[:, :: TILE * 2, :: TILE * 2].flatten(0, 2).float()
    return vector_from((some[:, :3].sum(0) / some[:, 3].sum()).cpu().numpy())
