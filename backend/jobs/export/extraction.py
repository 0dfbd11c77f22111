"""Turn a field into the bytes of a mesh, a point cloud or a volume, in the scene's coordinates.

The density is sampled on a grid around the subject, and marching cubes extracts an isosurface from it. Floaters and the
parts that no training camera sees are removed, and the rest is coloured by the field. Point clouds and volumes need
this mesh too.
"""

import math

import numpy as np

from ....datasets.cameras import Camera, scale_of
from ....datasets.errors import Hint, Message, UserError
from ....datasets.orientation import upright_in_scene
from ...core.scene_space import Contraction
from ...fields.ray_field import RayField
from ...protocol.requests import Export
from ...protocol.results import Exported
from ...runs.run import Run
from ...runtime.events import Job, Notice, Progress
from .coloured_mesh import ColouredMesh
from .density_grid import DensityGrid, probe_surfaces, sample_density_grid
from .mesh import Mesh, vertices_to_keep
from .mesh_files import encode_mesh
from .subject_box import Box, is_bounded, subject_box
from .vdb import encode_vdb
from .visibility import vertex_colours, vertex_visibility
from .volume import volume_grids


def extract_geometry(request: Export, run: Run, field: RayField) -> Job[tuple[bytes, Exported]]:
    """Return the content of the requested file, and the job's result."""
    out, suffix, settings = request.out, request.out.suffix.lower(), request.settings
    dataset, preset = run.read_cameras(), run.config.settings.preset
    cameras = [view.camera for view in dataset.splits["train"]]
    field_cameras = [field.space.to_field(camera) for camera in cameras]
    field_to_scene = dataset.dataset_to_scene @ np.linalg.inv(field.space.dataset_to_field)
    probe = yield from probe_surfaces(field, cameras)
    if settings.box:
        box, box_to_field = Box(*np.reshape(settings.box, (2, 3)).astype(float)), np.linalg.inv(field_to_scene)
    else:
        # A cube that was given to training is known to hold the subject, so it is not grown.
        is_given = run.config.settings.radius is not None and isinstance(field.space.warp, Contraction)
        box = (
            Box.of(field.space) if is_given else subject_box(field.space, field_cameras, probe.points, probe.is_solid())
        )
        box_to_field = np.eye(4)
        if not is_bounded(field.space):
            yield _box_notice(box.transformed(field_to_scene))
    grid = yield from sample_density_grid(field, box, box_to_field, settings.resolution)
    iso_level = probe.iso_level(box.transformed(box_to_field)) * settings.threshold
    coloured = yield from _visible_mesh(request, field, field_cameras, grid, iso_level)
    upright = upright_in_scene(dataset).tolist()
    result = Exported(file=out, preset=preset, upright=upright, surface_density=iso_level / scale_of(field_to_scene))
    yield Progress("Writing", 0.0)
    if suffix == ".vdb":
        vdb_grids = volume_grids(grid, iso_level, coloured, field_to_scene)
        content = encode_vdb(vdb_grids, field_to_scene @ grid.index_to_field)
        result["voxels"] = len(vdb_grids["density"].voxels)
    else:
        if settings.points:
            coloured = coloured.sample_points(settings.points)
        elif settings.faces and len(coloured.mesh.faces) > settings.faces:
            coloured = coloured.simplified(settings.faces)
            if not 0 < len(coloured.mesh.faces) <= settings.faces:
                raise UserError(f"{request.run} is too intricate for {settings.faces} faces.", "Allow more of them.")
        content = encode_mesh(coloured, suffix, field_to_scene)
        result["vertices"], result["faces"] = len(coloured.mesh.vertices), len(coloured.mesh.faces)
    return content, result


def _box_notice(box: Box) -> Notice:
    decimals = max(0, 2 - math.floor(math.log10((box.high - box.low).max())))
    numbers = " ".join(f"{value:.{decimals}f}" for value in (*box.low, *box.high))
    return Notice(Message(f"The export covers the box {numbers}.", Hint("Give {box} for more or less of the scene.")))


def _visible_mesh(
    request: Export, field: RayField, cameras: list[Camera], grid: DensityGrid, iso_level: float
) -> Job[ColouredMesh]:
    """Extract the isosurface, keep the parts that `cameras` see, and colour them. All are in field coordinates."""
    yield Progress("Finding the surface", 0.0)
    mesh = Mesh.isosurface(grid, iso_level)
    if len(mesh.faces):
        yield Progress("Finding the surface", 0.5)
        adjacency = mesh.adjacency()
        visibility = vertex_visibility(
            mesh.vertices, mesh.smooth_normals(adjacency), cameras, grid.spacing, field.hardware.device
        )
        mesh, kept = mesh.submesh(vertices_to_keep(adjacency, visibility.visible, request.settings.closed))
    if not len(mesh.faces):
        if request.settings.box:
            raise UserError(
                f"{request.run} holds nothing solid in that box.",
                Hint("Give {box} in the scene's coordinates, which are those of an exported PLY file."),
                "Or lower the threshold.",
            )
        raise UserError(
            f"{request.run} holds nothing solid to export.",
            "Train it for longer, lower the threshold or raise the resolution.",
        )
    yield Progress("Finding the surface", 1.0)
    # The field's colour is unreliable at grazing angles, so such vertices take theirs from nearby ones if they can.
    reliable = visibility.non_grazing[kept] if visibility.non_grazing[kept].any() else visibility.visible[kept]
    viewdirs = visibility.viewdirs[kept][reliable]
    colours = yield from vertex_colours(field, mesh.vertices[reliable], viewdirs, grid.spacing)
    return ColouredMesh.from_partial_colours(mesh, reliable, colours)
