"""Turn a field into the bytes of a mesh, a point cloud or a volume, in the scene's coordinates.

A grid around the subject is filled with density, and marching cubes extracts an isosurface from it. Floaters and the
parts that no training camera sees are removed, and the rest is coloured. Point clouds and volumes need this mesh too.

A ray field is asked for its density, and for the colours of short rays. Any other field only renders views, so their
depth is fused into the grid, and their colours are projected onto the mesh.
"""

import math
from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from ....datasets.cameras import Array, Camera, scale_of
from ....datasets.errors import Hint, Message, UserError
from ....datasets.orientation import upright_in_scene
from ...core.scene_space import Contraction, SceneSpace
from ...fields.base import Field
from ...fields.ray_field import RayField
from ...protocol.requests import Export
from ...protocol.results import Exported
from ...runs.run import Run
from ...runtime.events import Job, Notice, Progress
from .coloured_mesh import ColouredMesh
from .density_grid import DensityGrid, probe_surfaces, sample_density_grid
from .depth_maps import probe_depths, render_depth_maps
from .mesh import Bools, Floats, Mesh, vertices_to_keep
from .mesh_files import encode_mesh
from .projected_colours import projected_colours
from .subject_box import Box, OrientedBox, is_bounded, subject_box
from .tsdf import fuse_depth_maps
from .vdb import encode_vdb
from .visibility import vertex_colours, vertex_visibility
from .volume import volume_grids

# This takes vertices, the directions to view them in and the grid's spacing, and returns their sRGB colours.
Colouring = Callable[[Floats, Floats, float], Job[NDArray[np.uint8]]]


def extract_geometry(request: Export, run: Run, field: Field) -> Job[tuple[bytes, Exported]]:
    """Return the content of the requested file, and the job's result."""
    out, suffix, settings = request.out, request.out.suffix.lower(), request.settings
    dataset, preset = run.read_cameras(), run.config.settings.preset
    cameras = [view.camera for view in dataset.splits["train"]]
    field_cameras = [field.space.to_field(camera) for camera in cameras]
    field_to_scene = dataset.dataset_to_scene @ np.linalg.inv(field.space.dataset_to_field)
    choose_box = partial(_choose_box, request, run, field.space, field_cameras, field_to_scene)
    colouring: Colouring
    if isinstance(field, RayField):
        probe = yield from probe_surfaces(field, cameras)
        box = yield from choose_box(probe.points, probe.is_solid())
        grid = yield from sample_density_grid(field, box, settings.resolution)
        iso_level, colouring = probe.iso_level(box.bounds) * settings.threshold, partial(vertex_colours, field)
    else:
        box = yield from choose_box(*(yield from probe_depths(field, cameras)))
        maps = yield from render_depth_maps(field, cameras, box, settings.resolution, settings.threshold)
        grid, iso_level = yield from fuse_depth_maps(maps, box, settings.resolution, settings.threshold)
        colouring = partial(projected_colours, maps)
    coloured = yield from _visible_mesh(request, field, field_cameras, grid, iso_level, colouring)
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


def _choose_box(
    request: Export,
    run: Run,
    space: SceneSpace,
    cameras: list[Camera],
    field_to_scene: Array,
    surface_points: Array,
    is_solid: Bools,
) -> Job[OrientedBox]:
    """Return the box that was asked for, or else the subject's. Cameras and points are in the field's coordinates."""
    if request.settings.box:
        return OrientedBox(Box(*np.reshape(request.settings.box, (2, 3)).astype(float)), np.linalg.inv(field_to_scene))
    # A cube that was given to training is known to hold the subject, so it is not grown.
    is_given = run.config.settings.radius is not None and isinstance(space.warp, Contraction)
    box = Box.of(space) if is_given else subject_box(space, cameras, surface_points, is_solid)
    if not is_bounded(space):
        yield _box_notice(box.transformed(field_to_scene))
    return OrientedBox(box, np.eye(4))


def _box_notice(box: Box) -> Notice:
    decimals = max(0, 2 - math.floor(math.log10((box.high - box.low).max())))
    numbers = " ".join(f"{value:.{decimals}f}" for value in (*box.low, *box.high))
    return Notice(Message(f"The export covers the box {numbers}.", Hint("Give {box} for more or less of the scene.")))


def _visible_mesh(
    request: Export, field: Field, cameras: list[Camera], grid: DensityGrid, iso_level: float, colouring: Colouring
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
    colours = yield from colouring(mesh.vertices[reliable], viewdirs, grid.spacing)
    return ColouredMesh.from_partial_colours(mesh, reliable, colours)
