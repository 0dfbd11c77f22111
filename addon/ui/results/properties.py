"""The Results step's share of the scene's settings."""

from typing import Any

from bpy.props import EnumProperty

from ....backend.capture_settings import MAX_VIEWS
from ....backend.result_settings import ExportSettings, RenderSettings
from ...results.showing import show
from ..property_kinds import choice_property, count_property, folder_property

EXPORT = ExportSettings()


PATHS = [
    ("orbit", "Orbit", "A circle around the subject"),
    ("test", "Test Views", "The dataset's test cameras, which training never saw"),
]


SHOWINGS = [
    ("both", "Both", "Show the results on top of their source"),
    ("source", "Source", "Hide the results in viewports"),
    ("result", "Result", "Hide the source in viewports"),
    ("side_by_side", "Side by Side", "Move the results along x, to stand beside their source"),
]


def _show(settings: Any, _: Any = None) -> None:
    scene = settings.id_data
    if settings.subject == "object" and settings.subject_object:
        subject = [settings.subject_object, *settings.subject_object.children_recursive]
    elif settings.subject == "collection" and settings.subject_collection:
        subject = list(settings.subject_collection.all_objects)
    else:
        subject = list(scene.objects)
    show(scene, settings.showing, subject)


class ResultsProperties:
    run: folder_property("Run", "The trained run to take results from. Training fills this in")
    showing: EnumProperty(name="Show", description="What viewports show", items=SHOWINGS, options=set(), update=_show)
    view_path: choice_property("Views", "Which views to render", PATHS, "orbit")
    orbit_views: count_property("Count", "How many views to put on the orbit", 12, 1, MAX_VIEWS)
    mesh_resolution: count_property("Mesh Detail", "Density samples along the longest side", EXPORT.resolution, 16, 768)

    def for_views(self) -> RenderSettings:
        if self.view_path == "orbit":
            return RenderSettings(orbit=self.orbit_views, device=self.device)
        return RenderSettings(split=self.view_path, device=self.device)

    def for_mesh(self) -> ExportSettings:
        return ExportSettings(resolution=self.mesh_resolution, device=self.device)
