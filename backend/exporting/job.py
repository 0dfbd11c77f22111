"""The `export` job: a coloured mesh, points or a volume from the field's density, in the scene's coordinates."""

from tempfile import TemporaryFile

import numpy as np

from ...datasets.cameras import Camera, scale_of
from ...datasets.errors import UserError
from ...datasets.files import remove_drafts, replacing, writing_to
from ..devices import select_hardware
from ..events import Job, Notice, Progress
from ..messages import Export
from ..outcomes import Exported
from ..placement import upright_in_scene
from ..renderer import Renderer
from ..runs import Run
from .fog import fog_grids
from .lattice import Lattice, sample_lattice
from .shapes import Shape
from .sighting import sightings, vertex_colours
from .surface import Surface, wanted_vertices
from .vdb import encode_vdb


def export(request: Export, renderer: Renderer | None = None) -> Job[Exported]:
    """`renderer` stands in for the run's saved field, as during training."""
    out, suffix, settings = request.out, request.out.suffix.lower(), request.settings
    if out.is_dir():
        raise UserError(f"{out} is a folder. Give the name of a file.")
    if out.exists() and not request.overwrite:
        raise UserError(f"{out} already exists. Add --overwrite to replace it.")
    run = Run.open(request.run)
    with writing_to(out):  # so that an unwritable place is known before the work
        out.parent.mkdir(parents=True, exist_ok=True)
        TemporaryFile(dir=out.parent).close()
    dataset, preset = run.read_cameras(), run.config.settings.preset
    cameras = [view.camera for view in dataset.splits["train"]]
    if renderer is None:
        renderer = Renderer.of(run, select_hardware(settings.device))
        yield Notice(f"Exporting {preset} on {renderer.hardware.description}")

    lattice = yield from sample_lattice(renderer, cameras, settings.resolution)
    level = lattice.surface_density * settings.threshold
    shape = yield from _seen_shape(request, renderer, cameras, lattice, level)
    to_scene = dataset.dataset_to_scene @ np.linalg.inv(renderer.space.dataset_to_field)
    upright = upright_in_scene(dataset).tolist()
    result = Exported(file=out, preset=preset, upright=upright, surface_density=level / scale_of(to_scene))
    yield Progress("Writing", 0.0)
    if suffix == ".vdb":
        grids = fog_grids(lattice, level, shape, to_scene)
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
    remove_drafts(out.parent, of={out.name})
    with replacing(out) as draft:
        draft.write_bytes(content)
    yield Progress("Writing", 1.0)
    return result


def _seen_shape(
    request: Export, renderer: Renderer, cameras: list[Camera], lattice: Lattice, level: float
) -> Job[Shape]:
    yield Progress("Finding the surface", 0.0)
    surface = Surface.of(lattice, level)
    if len(surface.faces):
        yield Progress("Finding the surface", 0.5)
        neighbours, placed = surface.neighbours(), [renderer.space.place(camera) for camera in cameras]
        sighted = sightings(surface.vertices, surface.smooth_normals(neighbours), placed, lattice.spacing)
        surface, used = surface.part(wanted_vertices(neighbours, sighted.seen, request.settings.closed))
    if not len(surface.faces):
        raise UserError(
            f"{request.run} holds nothing solid to export. Train it for longer, lower the threshold or raise the "
            "resolution."
        )
    yield Progress("Finding the surface", 1.0)
    clear = sighted.clear[used] if sighted.clear[used].any() else sighted.seen[used]
    colours = yield from vertex_colours(renderer, surface.vertices[clear], sighted.sight[used][clear], lattice.spacing)
    return Shape.spreading(surface, clear, colours)
