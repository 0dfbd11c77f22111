"""The Blender side. Never imports torch. The background worker loads this package too, and needs no interface."""


def register() -> None:
    from .ui import registration

    registration.register()


def unregister() -> None:
    from .ui import registration

    registration.unregister()
