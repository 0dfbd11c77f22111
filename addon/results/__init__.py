"""Bringing views, meshes, volumes and points into a scene."""

from .geometry import import_mesh
from .placing import is_result
from .views import import_views, imported_views

__all__ = ["import_mesh", "import_views", "imported_views", "is_result"]
