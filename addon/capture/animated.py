"""Reading and restoring the property values that keyframes and drivers control.

Blender evaluates these values again when it loads a file, so a saved copy can differ from the scene on screen: a
driver's Python function may be missing, and a change that was not keyed is lost.
"""

from collections.abc import Iterator
from typing import Any

import bpy

Value = bool | int | float | str


def animated_values() -> dict[str, Value]:
    """Return the current value of every animated property, under a key that is the same in a saved copy."""
    values = {}
    for name, block, curve in _all_fcurves():
        if (value := _read_value(block, curve)) is not None:
            values[name] = value
    return values


def restore_animated_values(values: dict[str, Value]) -> None:
    """Set animated properties to `values`, and mute their F-curves so that the values stay.

    Only properties that differ are touched, because any edit makes Blender drop its simulation caches.
    """
    differing = [
        (block, curve, values[name])
        for name, block, curve in _all_fcurves()
        if name in values and _read_value(block, curve) not in (None, values[name])
    ]
    for block, curve, value in differing:
        curve.mute = True
        _write_value(block, curve, value)


def _all_fcurves() -> Iterator[tuple[str, Any, Any]]:
    """Yield (key, data-block, F-curve) for every F-curve in the file, including those of embedded node trees."""
    for kind in bpy.data.bl_rna.properties:
        if kind.type != "COLLECTION" or "animation_data" not in kind.fixed_type.properties:
            continue
        for owner in getattr(bpy.data, kind.identifier):
            for part, block in enumerate((owner, getattr(owner, "node_tree", None))):
                if block is not None and block.animation_data:
                    for curve in fcurves_of(block.animation_data):
                        key = (kind.identifier, owner.name_full, part, curve.data_path, curve.array_index)
                        yield repr(key), block, curve


def fcurves_of(animation: Any) -> Iterator[Any]:
    """Yield the F-curves of an `AnimData`: those of its drivers, its active action and its NLA strips."""
    yield from animation.drivers
    for user in (animation, *(strip for track in animation.nla_tracks for strip in track.strips)):
        if user.action is None:
            continue
        if bpy.app.version < (4, 4, 0):
            yield from user.action.fcurves
        elif user.action_slot is not None:
            channelbags = (strip.channelbag(user.action_slot) for layer in user.action.layers for strip in layer.strips)
            yield from (curve for channelbag in channelbags if channelbag for curve in channelbag.fcurves)


def _read_value(block: Any, curve: Any) -> Value | None:
    try:
        value = block.path_resolve(curve.data_path)
        value = value if isinstance(value, Value) else value[curve.array_index]
    except (IndexError, TypeError, ValueError):  # the curve's property does not exist
        return None
    return value if isinstance(value, Value) else None


def _write_value(block: Any, curve: Any, value: Value) -> None:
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
