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
MAX_SMALL_SIZE = 0.15  # as a fraction of the whole subject's size
STRAY_PERCENTILE = 5


def find_shell(contents: SceneContents) -> Objects:
    """Return the objects that could be a room, dome or backdrop around the others, or none.

    Such an object spans most of the subject's box, or lies flat against its top or one of its sides.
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
    return shell if holds(contents.box(shell), [contents.box([item]).mean(0) for item in inner]) else set()


def is_plain(contents: SceneContents, shell: Objects) -> bool:
    """Return whether the shell has few vertices, and no more than the objects inside it."""
    count = sum(len(contents.points[item]) for item in shell)
    return count <= min(MAX_PLAIN_VERTICES, sum(map(len, contents.points.values())) - count)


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
    vertices = [sum(len(contents.points[item]) for item in group) for group in (strays, near)]
    lengths = sum(_size(contents.box([item])) for item in strays), _size(contents.box(near))
    return strays if min(vertices[0] / vertices[1], lengths[0] / lengths[1]) < 0.25 else set()


def holds(box: Array, points: Iterable[Array]) -> bool:
    """Return whether there are any `points`, and all lie inside `box`."""
    inside = [((box[0] <= point) & (point <= box[1])).all() for point in points]
    return bool(inside) and all(inside)


def _size(box: Array) -> float:
    return float(np.ptp(box, axis=0).max())
