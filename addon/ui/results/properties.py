"""The Results step's share of the scene's settings."""

from pathlib import Path
from typing import Any

import bpy
from bpy.props import EnumProperty, FloatProperty, PointerProperty

from ....backend.config.results import FACES, MAX_RENDERED_VIEWS, POINTS, RESOLUTIONS, ExportSettings, RenderSettings
from ....datasets.errors import UserError
from ...capture.subject import set_floors_aside, subject_objects
from ...capture.survey import survey_viewport
from ...results.showing import show
from ...results.views import show_picture
from ..property_kinds import choice_property, count_property, folder_property, switch_property

EXPORT = ExportSettings()

# A .blend file stores a choice by its place in the list, so new ones go last.
PATHS = [
    ("orbit", "Orbit", "A circle around the subject, or a gentle spiral if it was seen from one side only"),
    ("test", "Test Views", "The dataset's test cameras, which training never saw, with their true images"),
    ("viewport", "Viewport", "What this viewport looks at now"),
    ("camera", "Camera", "A camera of the scene, at the current frame and the render's size"),
    ("animation", "Animation", "A camera of the scene, at every frame of the scene's range"),
]
FORMS = [
    ("cameras", "Camera Backgrounds", "A camera for each view, with the image as its background"),
    ("planes", "Image Planes", "A plane for each view, standing where its camera looks through it"),
    ("sequence", "Image Sequence", "One animated camera, whose background plays the views"),
]
PICTURES = [
    ("rgb", "Render", "What the field shows"),
    ("truth", "Truth", "The dataset's own image"),
    ("error", "Error", "Their difference, amplified four times"),
]
SHOWINGS = [
    ("both", "Both", "Show the results on top of their source"),
    ("source", "Source", "Hide the results in viewports"),
    ("result", "Result", "Hide the source in viewports"),
    ("side_by_side", "Side by Side", "Move the results along x, to stand beside their source"),
]


def _show(settings: Any, _: Any = None) -> None:
    show(settings.id_data, settings.showing, lambda: _subject_of(settings))


def _subject_of(settings: Any) -> list[bpy.types.Object]:
    """What a capture would show, or everything if none could be made."""
    scene = settings.id_data
    try:
        chosen = settings.for_capture()
        subject = subject_objects(scene, chosen)
    except UserError:
        return list(scene.objects)
    layer = scene.view_layers[0]
    layer.update()
    floors = set_floors_aside(survey_viewport(layer.depsgraph, subject), chosen)
    return [item for item in subject if item.name not in floors]


def _show_picture(settings: Any, _: Any) -> None:
    show_picture(settings.id_data, settings.picture)


class ResultsProperties:
    run: folder_property("Run", "The trained run to take results from. Training fills this in")
    showing: EnumProperty(name="Show", description="What viewports show", items=SHOWINGS, options=set(), update=_show)

    view_path: choice_property("Views", "Which views to render", PATHS, "orbit")
    orbit_views: count_property("Count", "How many views to put on the orbit", 12, 1, MAX_RENDERED_VIEWS)
    view_camera: PointerProperty(
        name="Camera",
        description="The camera to look through. If empty, the scene's active one",
        type=bpy.types.Object,
        poll=lambda _, item: item.type == "CAMERA",
    )
    view_form: choice_property("Add As", "What the views become in the scene", FORMS, "cameras")
    view_video: switch_property("Save Video", "Also save the views as an MP4 file, at the scene's frame rate")
    picture: EnumProperty(
        name="Compare", description="What the test views show", items=PICTURES, options=set(), update=_show_picture
    )

    mesh_resolution: count_property("Detail", "Density samples along the longest side", EXPORT.resolution, *RESOLUTIONS)
    mesh_threshold: FloatProperty(
        name="Threshold",
        description="The density of the surface, as a multiple of the one found automatically. "
        "Lower keeps more of thin parts, and higher removes haze",
        default=EXPORT.threshold,
        min=0.01,
        max=100,
        soft_min=0.1,
        soft_max=10,
        options=set(),
    )
    mesh_closed: switch_property(
        "Unseen Sides", "Keep the sides that no training camera saw, so that the mesh is watertight"
    )
    limit_faces: switch_property("Face Budget", "Simplify the mesh")
    mesh_faces: count_property("Faces", "The most triangles that the mesh may have", 50_000, *FACES)
    point_count: count_property("Points", "How many points the point cloud has", 200_000, *POINTS)

    def for_views(self, cameras: Path | None) -> RenderSettings:
        """`cameras` is the file of the scene's own views, if those are chosen."""
        render, testing = self.id_data.render, self.view_path == "test"
        return RenderSettings(
            split="test" if testing else None,
            cameras=cameras,
            orbit=self.orbit_views if self.view_path == "orbit" else None,
            compare=testing,
            video=self.view_video and self.has_many_views,
            fps=render.fps / render.fps_base if self.view_video else None,
            device=self.device,
        )

    def for_geometry(self, kind: str) -> ExportSettings:
        return ExportSettings(
            resolution=self.mesh_resolution,
            threshold=self.mesh_threshold,
            faces=self.mesh_faces if kind == "mesh" and self.limit_faces else None,
            points=self.point_count if kind == "points" else None,
            closed=self.mesh_closed,
            device=self.device,
        )

    @property
    def has_many_views(self) -> bool:
        return self.view_path not in ("viewport", "camera")

    def reveal_results(self) -> None:
        """Something was just added, and is meant to be seen."""
        if self.showing == "source":
            self.showing = "result"
