"""What bounding boxes tell about a subject: whether some objects are a shell around the rest, or stray far from it."""

from collections.abc import Iterable

import bpy
import numpy as np

from ...datasets.cameras import Array
from .contents import SceneContents

Objects = set[bpy.types.Object]

MIN_SHELL_SPAN = 0.7  # of the whole subject's box, along two axes
MAX_WALL_DEPTH = 0.1  # from a side or the top of that box, as a fraction of the box
MAX_PLAIN_VERTICES = 1000
MAX_SMALL_SIZE = 0.2  # as a fraction of the whole subject's size
MAX_GROUND_HEIGHT = 0.25  # as a fraction of its width
MIN_DETAIL = 0.1  # the vertices of what stands on the ground, as a fraction of the ground's
MAX_STRAY_SHARE = 0.25  # of the rest's vertices, or of its size
STRAY_PERCENTILE = 5  # an object's size is measured without this share of its vertices at each end


def find_shell(contents: SceneContents) -> Objects:
    """Return the objects that could be a room, dome or backdrop around the others, or none.

    Such an object spans most of the subject's box, or lies flat against its top or one of its sides. An object that
    sticks out of it, as a door handle does, is part of it.
    """
    low, high = contents.box()
    size, shell = high - low, set()
    for item in contents.points:
        start, end = contents.box([item])
        against = [*(end - low <= MAX_WALL_DEPTH * size)[:2], *(high - start <= MAX_WALL_DEPTH * size)]
        if (end - start >= MIN_SHELL_SPAN * size).sum() >= 2 or any(against):
            shell.add(item)
    inner = set(contents.points) - shell
    if not shell or not inner:
        return set()
    box = contents.box(shell)
    if not holds(box, [contents.box([item]).mean(0) for item in inner]):
        return set()
    box[0, 2] = -np.inf  # furniture may be sunk into the floor
    fittings = {item for item in inner if not holds(box, contents.box([item]))}
    return shell | fittings if fittings != inner else set()


def find_ground(contents: SceneContents) -> Objects:
    """Return the uneven ground or thick slab that a far smaller subject stands on, or none.

    A detailed terrain with only a marker on it is a subject in its own right.
    """
    widest = max(contents.points, key=lambda item: (_size(contents.box([item])), item.name))
    if not (rest := set(contents.points) - {widest}):
        return set()
    ground, standing = contents.box([widest]), contents.box(rest)
    size = ground[1] - ground[0]
    is_low = size[2] <= MAX_GROUND_HEIGHT * size[:2].min()
    is_under = holds(ground[:, :2], standing[:, :2]) and ground[0, 2] <= standing[:, 2].mean()
    is_minor = MIN_DETAIL * _vertex_count(contents, {widest}) <= _vertex_count(contents, rest)
    return {widest} if is_low and is_under and is_minor and is_small(contents, standing) else set()


def is_backdrop(contents: SceneContents, shell: Objects) -> bool:
    """Return whether the rest of the subject is small, and stands on the floor of `shell`."""
    box, inner = contents.box(shell), contents.box(set(contents.points) - shell)
    return is_small(contents, inner) and inner[0, 2] - box[0, 2] <= MAX_WALL_DEPTH * (box[1, 2] - box[0, 2])


def is_plain(contents: SceneContents, shell: Objects) -> bool:
    """Return whether the shell has few vertices, and no more than the objects inside it."""
    inner = set(contents.points) - shell
    return _vertex_count(contents, shell) <= min(MAX_PLAIN_VERTICES, _vertex_count(contents, inner))


def is_small(contents: SceneContents, box: Array) -> bool:
    return _size(box) < MAX_SMALL_SIZE * _size(contents.box())


def is_scattered(contents: SceneContents) -> bool:
    """Return whether the subject is made of small parts that lie far apart. A long, thin subject is not."""
    cores = (np.percentile(each, [STRAY_PERCENTILE, 100 - STRAY_PERCENTILE], 0) for each in contents.points.values())
    return all(is_small(contents, core) for core in cores)


def find_strays(contents: SceneContents) -> Objects:
    """Return the objects that lie far from the one with the most vertices, if they are a small part of the subject."""
    main = max(contents.points, key=lambda item: (len(contents.points[item]), _size(contents.box([item])), item.name))
    near = {item for item in contents.points if is_small(contents, contents.box([main, item]))}
    strays = set(contents.points) - near
    if not near or not strays:
        return set()
    vertices = [_vertex_count(contents, group) for group in (strays, near)]
    lengths = sum(_size(contents.box([item])) for item in strays), _size(contents.box(near))
    return strays if min(vertices[0] / vertices[1], lengths[0] / lengths[1]) < MAX_STRAY_SHARE else set()


def holds(box: Array, points: Iterable[Array]) -> bool:
    """Return whether there are any `points`, and all lie inside `box`."""
    inside = [((box[0] <= point) & (point <= box[1])).all() for point in points]
    return bool(inside) and all(inside)


def _vertex_count(contents: SceneContents, objects: Objects) -> int:
    return sum(len(contents.points[item]) for item in objects)


def _size(box: Array) -> float:
    return float(np.ptp(box, axis=0).max())
