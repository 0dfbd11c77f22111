"""The Blender side. Never imports torch. The background worker loads this package too, and needs no interface.

Modules switch off the mypy checks that bpy's stubs cannot pass: the stubs make every pointer optional, type a node or
an object's data by its base class, and lack Cycles' properties.
"""


def register() -> None:
    from .ui import registration

    registration.register()


def unregister() -> None:
    from .ui import registration

    registration.unregister()
