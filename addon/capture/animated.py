"""The values that keyframes and drivers set. A saved file's are worked out again on loading, and may then differ
from those on screen: a driver's Python may be absent, and a change that was not keyed is lost.
"""

from collections.abc import Iterator
from typing import Any

import bpy

Value = bool | int | float | str


def animated_values() -> dict[str, Value]:
    """By a name that is the same in a saved copy of the file."""
    values = {}
    for name, block, curve in _curves():
        if (value := _read(block, curve)) is not None:
            values[name] = value
    return values


def hold_values(values: dict[str, Value]) -> None:
    """Only channels that differ are touched, because an edit makes Blender drop the caches of simulations."""
    differing = [
        (block, curve, values[name])
        for name, block, curve in _curves()
        if name in values and _read(block, curve) not in (None, values[name])
    ]
    for block, curve, value in differing:
        curve.mute = True
        _write(block, curve, value)


def _curves() -> Iterator[tuple[str, Any, Any]]:
    for kind in bpy.data.bl_rna.properties:
        if kind.type != "COLLECTION" or "animation_data" not in kind.fixed_type.properties:
            continue
        for owner in getattr(bpy.data, kind.identifier):
            for part, block in enumerate((owner, getattr(owner, "node_tree", None))):
                if block is not None and block.animation_data:
                    for curve in curves_of(block.animation_data):
                        place = (kind.identifier, owner.name_full, part, curve.data_path, curve.array_index)
                        yield repr(place), block, curve


def curves_of(animation: Any) -> Iterator[Any]:
    yield from animation.drivers
    for user in (animation, *(strip for track in animation.nla_tracks for strip in track.strips)):
        if user.action is None:
            continue
        if bpy.app.version < (4, 4, 0):
            yield from user.action.fcurves
        elif user.action_slot is not None:
            bags = (strip.channelbag(user.action_slot) for layer in user.action.layers for strip in layer.strips)
            yield from (curve for bag in bags if bag for curve in bag.fcurves)


def _read(block: Any, curve: Any) -> Value | None:
    try:
        value = block.path_resolve(curve.data_path)
        value = value if isinstance(value, Value) else value[curve.array_index]
    except (IndexError, TypeError, ValueError):  # the curve outlived its property
        return None
    return value if isinstance(value, Value) else None


def _write(block: Any, curve: Any, value: Value) -> None:
    path = curve.data_path
    if not isinstance(array := block.path_resolve(path), Value):
        array[curve.array_index] = value
    elif path.endswith('"]'):  # a custom property, or an input of geometry nodes
        parent, _, key = path[:-2].rpartition('["')
        (block.path_resolve(parent) if parent else block)[bpy.utils.unescape_identifier(key)] = value
    else:
        parent, _, attribute = path.rpartition(".")
        setattr(block.path_resolve(parent) if parent else block, attribute, value)
    block.update_tag()
