"""The Blender add-on. It never imports torch.

The background Blender worker imports this package too and needs no user interface, so `ui` is imported only on
registration.

Some mypy checks are switched off for this package because bpy's stubs cannot pass them: the stubs make every pointer
optional, type a node or an object's data by its base class, and lack Cycles' properties.
"""


def register() -> None:
    from .ui import registration

    registration.register()


def unregister() -> None:
    from .ui import registration

    registration.unregister()
