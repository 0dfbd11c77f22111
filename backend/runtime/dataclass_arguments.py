"""Making Quadrants type the fields of a kernel's dataclass argument by their annotations.

Quadrants 1.3 does so itself. Version 1.6 infers the types from the values, so a tensor of vectors becomes a table of
scalars, and a `float` field that holds a whole number becomes an integer. It has no setting for this, so one private
function of the pinned version is wrapped.
"""

from typing import Any

import quadrants as qd

SCALAR_TYPES = {int: qd.i32, float: qd.f32}


def use_annotated_types() -> None:
    """Call this once, before any kernel is launched."""
    if qd.__version__ < (1, 6):
        return
    from quadrants.lang._runtime_typing import dataclass_schemas

    infer_types = dataclass_schemas._infer_dataclass_runtime_member_types

    def annotated_types(instance: Any, fields: Any, *context: Any) -> tuple[list[Any], bool]:
        inferred, has_error = infer_types(instance, fields, *context)
        if has_error or not type(instance).__module__.startswith("nerfsmith."):
            return inferred, has_error
        declared = (instance.__dataclass_fields__[name].type for name, _ in fields)
        return list(map(_field_type, declared, inferred)), False

    dataclass_schemas._infer_dataclass_runtime_member_types = annotated_types


def _field_type(annotation: Any, inferred: Any) -> Any:
    return annotation if isinstance(annotation, qd.types.NDArray) else SCALAR_TYPES.get(annotation, inferred)
