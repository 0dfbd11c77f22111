"""From a field to the bytes of a mesh, a point cloud or a volume, in the scene's coordinates."""

import numpy as np

from ....datasets.cameras import Camera, scale_of
from ....datasets.errors import UserError
from ...fields.ray_field import RayField
from ...protocol.requests import Export
from ...protocol.results import Exported
from ...render.placement import upright_in_scene
from ...runs.run import Run
from ...runtime.events import Job, Progress
from .density_grid import DensityGrid, sample_density_grid
from .shapes import Shape
from .surface import Surface, wanted_vertices
from .vdb import encode_vdb
from .visibility import vertex_colours, vertex_visibility
from .volume import volume_grids


def extract(request: Export, run: Run, field: RayField) -> Job[tuple[bytes, Exported]]:
    out, suffix, settings = request.out, request.out.suffix.lower(), request.settings
    dataset, preset = run.read_cameras(), run.config.settings.preset
    cameras = [view.camera for view in dataset.splits["train"]]
    lattice = yield from sample_density_grid(field, cameras, settings.resolution)
    level = lattice.surface_density * settings.threshold
    shape = yield from _seen_shape(request, field, cameras, lattice, level)
    to_scene = dataset.dataset_to_scene @ np.linalg.inv(field.space.dataset_to_field)
    upright = upright_in_scene(dataset).tolist()
    result = Exported(file=out, preset=preset, upright=upright, surface_density=level / scale_of(to_scene))
    yield Progress("Writing", 0.0)
    if suffix == ".vdb":
        grids = volume_grids(lattice, level, shape, to_scene)
        content, result["voxels"] = encode_vdb(grids, to_scene @ lattice.to_field), len(grids["density"].voxels)
    else:
        if settings.points:
            shape = shape.scattered(settings.points)
        elif settings.faces and len(shape.surface.faces) > settings.faces:
            shape = shape.simplified(settings.faces)
            if not 0 < len(shape.surface.faces) <= settings.faces:
                raise UserError(f"{request.run} is too intricate for {settings.faces} faces. Allow more of them.")
        content = shape.encoded(suffix, to_scene)
        result["vertices"], result["faces"] = len(shape.surface.vertices), len(shape.surface.faces)
    return content, result


def _seen_shape(
    request: Export, field: RayField, cameras: list[Camera], lattice: DensityGrid, level: float
) -> Job[Shape]:
    yield Progress("Finding the surface", 0.0)
    surface = Surface.of(lattice, level)
    if len(surface.faces):
        yield Progress("Finding the surface", 0.5)
        neighbours, placed = surface.neighbours(), [field.space.to_field(camera) for camera in cameras]
        sighted = vertex_visibility(
            surface.vertices, surface.smooth_normals(neighbours), placed, lattice.spacing, field.hardware.device
        )
        surface, used = surface.part(wanted_vertices(neighbours, sighted.seen, request.settings.closed))
    if not len(surface.faces):
        raise UserError(
            f"{request.run} holds nothing solid to export. Train it for longer, lower the threshold or raise the "
            "resolution."
        )
    yield Progress("Finding the surface", 1.0)
    clear = sighted.clear[used] if sighted.clear[used].any() else sighted.seen[used]
    colours = yield from vertex_colours(field, surface.vertices[clear], sighted.sight[used][clear], lattice.spacing)
    return Shape.spreading(surface, clear, colours)
