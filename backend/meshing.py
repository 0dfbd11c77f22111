"""The `export` job: a coloured mesh from the field's density, in the scene's coordinates."""

import math
from typing import Any

import numpy as np
import torch
import trimesh
from numpy.typing import NDArray
from scipy import ndimage
from scipy.spatial import KDTree
from skimage.measure import marching_cubes

from ..datasets.cameras import Array
from ..datasets.dataset import SPIRAL, View
from ..datasets.errors import UserError
from ..datasets.files import replacing
from .devices import select_hardware
from .events import Job, Notice, Tally
from .messages import Export
from .rays import Rays
from .renderer import Renderer, straight_rgba
from .runs import Run

Lattice = NDArray[np.float32]

# glTF is y-up by its specification and OBJ by custom. Blender's importers turn both back.
Z_UP_TO_Y_UP = np.array([[1.0, 0, 0, 0], [0, 0, 1, 0], [0, -1, 0, 0], [0, 0, 0, 1]])
FILE_AXES = {".ply": np.eye(4), ".glb": Z_UP_TO_Y_UP, ".obj": Z_UP_TO_Y_UP}
SMALLEST_PART = 2e-4  # of all the solid cells; anything smaller is a floater
PROBE_VIEWS, PROBE_PIXELS = 8, 32
PADDING = 3  # empty cells around the lattice, so that the mesh is closed


def export(request: Export) -> Job[dict[str, Any]]:
    out, suffix = request.out, request.out.suffix.lower()
    if suffix not in FILE_AXES:
        raise UserError(f"{out} has no mesh suffix. End it in one of: {', '.join(FILE_AXES)}.")
    if out.exists() and not request.overwrite:
        raise UserError(f"{out} already exists. Add --overwrite to replace it.")
    run = Run.open(request.run)
    dataset, space, preset = run.read_cameras(), run.config.space, run.config.settings.preset
    if SPIRAL in dataset.splits:
        raise UserError(f"{request.run} is forward-facing and reaches to infinity. Only a bounded scene has a mesh.")
    renderer = Renderer.of(run, select_hardware(request.settings.device))
    yield Notice(f"Meshing {preset} on {renderer.hardware.description}")

    low, high = np.array(space.low), np.array(space.high)
    spacing = float((high - low).max()) / request.settings.resolution
    level = _surface_density(renderer, dataset.splits["train"])
    density = yield from _sample_density(renderer, low, high, spacing)
    # Blurring closes the pits of a noisy field. The clip stops a very dense wall from swelling as it is blurred.
    signed = ndimage.gaussian_filter(np.pad(np.minimum(density / np.float32(level), 5), PADDING), 0.8, radius=2) - 1
    if not signed.max() > 0:
        raise UserError(f"{request.run} holds nothing solid to mesh. Train it for longer, or raise --resolution.")
    vertices, faces, normals = _surface(signed)
    vertices = low + vertices * spacing
    colours = _colours(renderer, dataset.splits["train"], vertices, normals, spacing)
    if suffix == ".glb":  # glTF's vertex colours are linear
        colours[:, :3] = (trimesh.visual.color.srgb_to_linear(colours[:, :3] / 255) * 255).round()
    mesh = trimesh.Trimesh(vertices, faces, vertex_colors=colours, process=False)
    mesh.apply_transform(FILE_AXES[suffix] @ dataset.dataset_to_scene @ np.linalg.inv(space.dataset_to_field))
    with replacing(out) as draft:
        mesh.export(draft, suffix[1:])
    return {"file": out, "vertices": len(vertices), "faces": len(faces), "preset": preset}


def _surface_density(renderer: Renderer, training: list[View]) -> float:
    """A density that nearly all the surfaces seen by the training cameras reach. Fields differ a hundredfold in it."""
    found = []
    for view in training[:: math.ceil(len(training) / PROBE_VIEWS)]:
        rays = renderer.rays(view.camera.downscaled(max(1, view.camera.width // PROBE_PIXELS)))
        rendered = renderer.field.render(rays)
        found.append(renderer.field.density(rays.at(rendered.depth[:, None])[rendered.opacity > 0.5, 0]))
    densities = torch.cat(found)
    densities = densities[densities > 0]
    return 0.25 * float(densities.median()) if len(densities) else math.inf


def _sample_density(renderer: Renderer, low: Array, high: Array, spacing: float) -> Job[Lattice]:
    device, counts = renderer.hardware.device, np.ceil((high - low) / spacing).astype(int) + 1
    x, y, z = (
        float(start) + spacing * torch.arange(int(count), device=device)
        for start, count in zip(low, counts, strict=True)
    )
    slabs, parts = x.split(4), []
    tally = Tally("Sampling density", len(slabs))
    for slab in slabs:
        parts.append(renderer.field.density(torch.cartesian_prod(slab, y, z)).cpu())
        yield tally.advance()
    return torch.cat(parts).view(*counts).numpy()


def _surface(signed: Lattice) -> tuple[Array, NDArray[np.int64], Array]:
    """Vertices in lattice units, faces and rough normals, without floaters or the walls of closed cavities."""
    parts, _ = ndimage.label(signed > 0, np.ones((3, 3, 3)))
    sizes = np.bincount(parts.ravel())
    sizes[0] = 0
    signed[(sizes < SMALLEST_PART * sizes.sum())[parts] & (parts > 0)] = -1
    spaces, _ = ndimage.label(signed <= 0)
    signed[(spaces > 0) & (spaces != spaces[0, 0, 0])] = 1
    vertices, faces, _, _ = marching_cubes(signed, 0, gradient_direction="ascent")
    inward = [
        ndimage.map_coordinates(slope, vertices.T, order=1) for slope in np.gradient(ndimage.uniform_filter(signed, 5))
    ]
    return vertices.astype(np.float64) - PADDING, faces, -np.stack(inward, 1)


def _colours(
    renderer: Renderer, training: list[View], vertices: Array, normals: Array, spacing: float
) -> NDArray[np.uint8]:
    """What a short ray sees as it meets each vertex, from the training direction that is most nearly head on.

    From a direction that no camera had, a field's colour is a guess.
    """
    forwards = np.array([view.camera.forward for view in training])
    _, nearest = KDTree(-forwards).query(normals / np.linalg.norm(normals, axis=1, keepdims=True).clip(1e-12))
    device = renderer.hardware.device
    points, directions = (torch.from_numpy(values).float().to(device) for values in (vertices, forwards[nearest]))
    colours = straight_rgba(renderer.field.render(Rays.between(points, directions, -2 * spacing, 8 * spacing)))
    colours[:, 3] = 255
    return colours.cpu().numpy()
