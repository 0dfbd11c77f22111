"""Turn a field's splats into the bytes of a file: upright, in the format's own axes, and in the scene's units."""

import math
from dataclasses import replace

import numpy as np
import torch

from .....datasets.cameras import OPENCV_TO_OPENGL, Array, similarity_from
from .....datasets.errors import Hint, UserError
from .....datasets.orientation import upright_in_scene
from ....fields.splats.gaussians import MAX_OPACITY, Gaussians
from ....protocol.requests import Export
from ....protocol.results import Exported
from ....runs.run import Run
from ....runtime.events import Job, Notice, Progress
from ..mesh_files import Z_UP_TO_Y_UP
from ..subject_box import Box
from .gltf import encode_glb
from .opening_view import OpeningView, opening_view
from .ply import encode_ply
from .spz import encode_spz, scale_for_spz
from .transform import moved_positions, transformed
from .web_page import encode_page

# By custom, a splat PLY file's axes are right, down and forward. The other formats are y-up.
Z_UP_TO_Y_DOWN = OPENCV_TO_OPENGL @ Z_UP_TO_Y_UP
# A subject that is farther than this many pixels from the origin is moved there, or 24 bits would not resolve it.
MAX_PIXELS_FROM_ORIGIN = 2**17


def encode_splats(request: Export, run: Run, gaussians: Gaussians) -> Job[tuple[bytes, Exported]]:
    """Return the content of the requested file, and the job's result. `gaussians` are in the field's coordinates."""
    yield Progress("Writing", 0.0)
    out, suffix, space, dataset = request.out, request.out.suffix.lower(), run.config.space, run.read_cameras()
    field_to_dataset = np.linalg.inv(space.dataset_to_field)
    gaussians = _splats_to_write(request, gaussians, dataset.dataset_to_scene @ field_to_dataset)
    upright = upright_in_scene(dataset)
    dataset_to_upright = upright @ dataset.dataset_to_scene
    view = opening_view(dataset, moved_positions(gaussians, field_to_dataset)).transformed(dataset_to_upright)

    offset, axes = _offset(view), Z_UP_TO_Y_UP
    if suffix == ".ply":  # Blender's PLY importer changes no axes
        axes = np.eye(4) if request.settings.viewer == "blender" else Z_UP_TO_Y_DOWN
    to_file = axes @ similarity_from(1.0, -offset)
    gaussians, view = transformed(gaussians, to_file @ dataset_to_upright @ field_to_dataset), view.transformed(to_file)
    result = Exported(file=out, preset=run.config.settings.preset, upright=upright.tolist())
    result["splats"], result["offset"], result["scale"] = len(gaussians), [0.0, 0.0, 0.0], 1.0
    if suffix == ".html":
        return encode_page(gaussians, view, space.background, out.stem), result
    if suffix == ".glb":
        return encode_glb(gaussians, axes[:3, :3] @ offset), result
    if offset.any():
        result["offset"] = offset.tolist()
        numbers = " ".join(f"{value:.12g}" for value in offset)
        yield Notice(f"The scene is far from its origin, so the file's origin is at {numbers} in the upright scene.")
    if suffix == ".ply":
        return encode_ply(gaussians), result
    if (scale := scale_for_spz(gaussians, view)) != 1:
        result["scale"], resize = scale, similarity_from(scale, np.zeros(3))
        gaussians, view = transformed(gaussians, resize), view.transformed(resize)
        yield Notice(f"SPZ cannot hold splats of this scene's size, so the file is {scale:g} times that size.")
    return encode_spz(gaussians, view), result


def _splats_to_write(request: Export, gaussians: Gaussians, field_to_scene: Array) -> Gaussians:
    """Return those in the request's box, with the opacities that the rasteriser gives them."""
    if request.settings.box:
        box = Box(*np.reshape(request.settings.box, (2, 3)))
        gaussians = gaussians[torch.from_numpy(box.contains(moved_positions(gaussians, field_to_scene)))]
        if not len(gaussians):
            raise UserError(
                f"{request.run} has no splats in that box.",
                Hint("Give {box} in the scene's coordinates, which are those of a mesh in a PLY file."),
            )
    return replace(gaussians, opacities=gaussians.opacities.clamp(max=MAX_OPACITY))


def _offset(view: OpeningView) -> Array:
    """Return the point to use as the file's origin: zero, or else round numbers near the subject."""
    if np.abs(view.target).max() <= MAX_PIXELS_FROM_ORIGIN * view.pixel_size:
        return np.zeros(3)
    return view.target.round(-math.floor(math.log10(view.distance))) + 0.0  # + 0.0 removes -0.0
