"""The Results step's share of the scene's settings."""

from ....backend.capture_settings import MAX_VIEWS
from ....backend.result_settings import ExportSettings, RenderSettings
from ..property_kinds import choice_property, count_property, folder_property

EXPORT = ExportSettings()


PATHS = [
    ("orbit", "Orbit", "A circle around the subject"),
    ("test", "Test Views", "The dataset's test cameras, which training never saw"),
]


class ResultsProperties:
    run: folder_property("Run", "The trained run to take results from. Training fills this in")
    view_path: choice_property("Views", "Which views to render", PATHS, "orbit")
    orbit_views: count_property("Count", "How many views to put on the orbit", 12, 1, MAX_VIEWS)
    mesh_resolution: count_property("Mesh Detail", "Density samples along the longest side", EXPORT.resolution, 16, 768)

    def for_views(self) -> RenderSettings:
        if self.view_path == "orbit":
            return RenderSettings(orbit=self.orbit_views, device=self.device)
        return RenderSettings(split=self.view_path, device=self.device)

    def for_mesh(self) -> ExportSettings:
        return ExportSettings(resolution=self.mesh_resolution, device=self.device)
