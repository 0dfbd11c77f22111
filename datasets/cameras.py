"""The project's one camera type, and the geometry of poses. Axes are OpenGL's: x right, y up, looking down -z."""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from .distortion import Distortion, distort, fold, undistort

Array = NDArray[np.float64]

# `camera_to_world @ OPENCV_TO_OPENGL` converts between OpenCV's and OpenGL's camera axes, in either direction.
OPENCV_TO_OPENGL = np.diag([1.0, -1.0, -1.0, 1.0])


@dataclass(frozen=True, eq=False)
class Camera:
    """A perspective or orthographic camera: its pose, image size, intrinsics and distortion.

    Pixel coordinates start at the image's top left corner, so the first pixel's centre is (0.5, 0.5). Depth is camera
    z: the distance in front of the camera, measured along its axis.
    """

    camera_to_world: Array  # [4, 4], rigid
    width: int
    height: int
    focal_x: float  # in pixels, or in pixels per world unit when orthographic
    focal_y: float
    centre_x: float  # the principal point, in pixels
    centre_y: float
    distortion: Distortion = (0.0, 0.0, 0.0, 0.0)  # OpenCV's k1, k2, p1, p2, and any more: see `distortion.py`
    orthographic: bool = False

    @classmethod
    def from_angle(cls, camera_to_world: Array, width: int, height: int, angle_x: float) -> Self:
        """Make a centred pinhole camera with square pixels from a horizontal field of view in radians."""
        focal = width / 2 / math.tan(angle_x / 2)
        return cls(camera_to_world, width, height, focal, focal, width / 2, height / 2)

    @property
    def position(self) -> Array:
        return self.camera_to_world[:3, 3]

    @property
    def forward(self) -> Array:
        return -self.camera_to_world[:3, 2]

    @property
    def angle_x(self) -> float:
        """The horizontal field of view, in radians."""
        return 2 * math.atan(self.width / 2 / self.focal_x)

    @property
    def pinhole(self) -> Self:
        """The same camera without distortion."""
        return replace(self, distortion=(0.0, 0.0, 0.0, 0.0))

    def downscaled(self, factor: int) -> Self:
        """Return a camera with the same framing in fewer pixels, whether or not the size divides by `factor`."""
        return self.resized(max(1, round(self.width / factor)), max(1, round(self.height / factor)))

    def scales_to(self, size: tuple[int, int], scale: float) -> bool:
        """Return whether resizing the image by `scale` gives `size`, allowing for any tool's rounding."""
        return max(abs(self.width * scale - size[0]), abs(self.height * scale - size[1])) < 1.5

    def resized(self, width: int, height: int) -> Self:
        x, y = width / self.width, height / self.height
        return replace(
            self,
            width=width,
            height=height,
            focal_x=self.focal_x * x,
            focal_y=self.focal_y * y,
            centre_x=self.centre_x * x,
            centre_y=self.centre_y * y,
        )

    def transformed(self, similarity: Array) -> Self:
        """Return the camera that takes the same picture after the world is moved by `similarity` [4, 4]."""
        scale = scale_of(similarity)
        camera_to_world = similarity @ self.camera_to_world
        camera_to_world[:3, :3] /= scale
        zoom = 1 / scale if self.orthographic else 1.0
        return replace(self, camera_to_world=camera_to_world, focal_x=self.focal_x * zoom, focal_y=self.focal_y * zoom)

    def project(self, points: Array) -> Array:
        """Return the pixel coordinates [..., 2] of world points [..., 3]."""
        local = (points - self.position) @ self.camera_to_world[:3, :3]
        depth = 1.0 if self.orthographic else -local[..., 2]
        x, y = local[..., 0] / depth, -local[..., 1] / depth
        distorted = distort(self.distortion, np.stack([x, y], -1))
        return distorted * [self.focal_x, self.focal_y] + [self.centre_x, self.centre_y]

    def normalised_coordinates(self, pixels: Array) -> Array:
        """Convert pixel coordinates [..., 2] to undistorted, normalised image coordinates [..., 2].

        These are where each pixel's ray meets the plane at a depth of 1, with x to the right and y up.
        """
        observed = (pixels - [self.centre_x, self.centre_y]) / [self.focal_x, self.focal_y]
        return undistort(self.distortion, observed) * [1, -1]

    def distortion_folds_back(self) -> bool:
        """Return whether the distortion folds back before the image's corners, which then have no rays."""
        x = max(self.centre_x, self.width - self.centre_x) / self.focal_x
        y = max(self.centre_y, self.height - self.centre_y) / self.focal_y
        return any(self.distortion) and fold(tuple(self.distortion))[1] < math.hypot(x, y)

    def unproject(self, pixels: Array, depth: Array | float) -> Array:
        """Return the world points [..., 3] at pixel coordinates [..., 2] and depth [...], which is camera z."""
        z = np.asarray(depth)[..., None]
        sideways = self.normalised_coordinates(pixels) @ self.camera_to_world[:3, :2].T
        return self.position + sideways * (1 if self.orthographic else z) + self.forward * z

    def corners(self, depth: float) -> Array:
        """Return the image's corners [4, 3] in the world at `depth`, clockwise from top left, ignoring distortion."""
        return self.pinhole.unproject(np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]]) * [self.width, self.height], depth)

    def sees(self, points: Array) -> NDArray[np.bool_]:
        """Return which world points [..., 3] lie in front of the camera and inside its image."""
        # Distortion is ignored, because its polynomial folds points far outside the image back into it.
        with np.errstate(divide="ignore", invalid="ignore"):
            pixels = self.pinhole.project(points)
        inside = ((pixels >= 0) & (pixels <= [self.width, self.height])).all(-1)
        return inside & ((points - self.position) @ self.forward > 0)


def scale_of(similarity: Array) -> float:
    """Return the uniform scale of a similarity transform [4, 4]."""
    return float(np.cbrt(np.linalg.det(similarity[:3, :3])))


def similarity_from(scale: float, offset: Array) -> Array:
    """Return the matrix [4, 4] of p -> scale * p + offset."""
    matrix = np.diag([scale, scale, scale, 1.0])
    matrix[:3, 3] = offset
    return matrix


def focus_point(cameras: list[Camera]) -> Array:
    """Return the point nearest to the cameras' optical axes, by least squares that ignores axes far from the rest."""
    # Each projector removes the component along one camera's axis.
    projectors = np.array([np.eye(3) - np.outer(camera.forward, camera.forward) for camera in cameras])
    positions = np.array([camera.position for camera in cameras])
    inliers = np.ones(len(cameras), bool)
    for _ in range(4):
        mean = positions[inliers].mean(0)
        right_side = np.einsum("nij,nj->i", projectors[inliers], positions[inliers] - mean)
        focus = mean + np.linalg.lstsq(projectors[inliers].sum(0), right_side, rcond=1e-6)[0]
        misses = np.linalg.norm(np.einsum("nij,nj->ni", projectors, positions - focus), axis=1)
        # The second term keeps rounding errors from making outliers among axes that meet exactly.
        inliers = misses <= 4 * np.quantile(misses, 0.85) + 1e-6 * np.median(np.abs(positions - mean))
    return focus


def look_at(position: Array, target: Array, up: Array | None = None) -> Array:
    """Return the camera-to-world of a camera that looks at `target`, with no roll about `up` (world z by default)."""
    back = (position - target) / np.linalg.norm(position - target)
    right = np.cross(np.array([0.0, 0.0, 1.0]) if up is None else up, back)
    if np.linalg.norm(right) < 1e-9:  # The camera looks along the up axis, so any roll will do.
        right = np.cross(np.roll(back, 1), back)
    right = right / np.linalg.norm(right)
    matrix = np.eye(4)
    matrix[:3] = np.stack([right, np.cross(back, right), back, position], 1)
    return matrix


def mean_pose(cameras: list[Camera]) -> Array:
    """Return the camera-to-world with the cameras' mean position, viewing direction and up vector."""
    poses = np.array([camera.camera_to_world for camera in cameras])
    position, back = poses[:, :3, 3].mean(0), poses[:, :3, 2].sum(0)
    if np.linalg.norm(back) < 1e-3:  # The viewing directions of a full ring of cameras cancel out.
        back = poses[0, :3, 2]
    return look_at(position, position - back, poses[:, :3, 1].sum(0))
