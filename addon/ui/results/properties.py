"""The scene settings of the Results step."""

from pathlib import Path
from typing import Any

import bpy
from bpy.props import EnumProperty, FloatProperty, PointerProperty

from ....backend.config.results import (
    FACE_COUNT_RANGE,
    MAX_RENDERED_VIEWS,
    POINT_COUNT_RANGE,
    RESOLUTION_RANGE,
    ExportSettings,
    RenderSettings,
)
from ....backend.config.train import SPLAT_COUNT_RANGE
from ....datasets.errors import UserError
from ...capture.contents import estimate_scene_contents
from ...capture.subject import exclude_floors, subject_objects
from ...results.subjects import sources_of_results
from ...results.views import show_image_kind
from ...results.visibility import apply_show_mode
from ..property_helpers import bool_property, enum_property, folder_property, int_property

DEFAULTS = ExportSettings()

# A .blend file stores an enum item by its index, so add new ones last.
VIEW_PATHS = [
    ("orbit", "Orbit", "A circle around the subject, or a gentle spiral if it was seen from one side only"),
    ("test", "Test Views", "The dataset's test cameras, which training never saw, with their true images"),
    ("viewport", "Viewport", "What this viewport looks at now"),
    ("camera", "Camera", "A camera of the scene, at the current frame and the render's size"),
    ("animation", "Animation", "A camera of the scene, at every frame of the scene's range"),
]
VIEW_FORMS = [
    ("cameras", "Camera Backgrounds", "A camera for each view, with the image as its background"),
    ("planes", "Image Planes", "A plane for each view, standing where its camera looks through it"),
    ("sequence", "Image Sequence", "One animated camera, whose background plays the views"),
]
IMAGE_KINDS = [
    ("rgb", "Render", "What the field shows"),
    ("truth", "Truth", "The dataset's own image"),
    ("error", "Error", "Their difference, amplified four times"),
]
SHOW_MODES = [
    ("both", "Both", "Show the results on top of their source"),
    ("source", "Source", "Hide the results"),
    ("result", "Result", "Hide the source. If the only result is a field, Cycles and EEVEE still render the source"),
    ("side_by_side", "Side by Side", "Move the results along x, to stand beside their source"),
]


def _update_show_mode(settings: Any, _: Any = None) -> None:
    scene = settings.id_data
    apply_show_mode(scene, settings.showing, lambda: {*captured_objects(settings), *sources_of_results(scene)})


def captured_objects(settings: Any) -> list[bpy.types.Object]:
    """Return the objects that a capture would show, or all objects if the capture settings are invalid."""
    scene = settings.id_data
    try:
        capture_settings = settings.to_capture_settings()
        subject = subject_objects(scene, capture_settings)
    except UserError:
        return list(scene.objects)
    layer = scene.view_layers[0]
    layer.update()
    floors = exclude_floors(estimate_scene_contents(layer.depsgraph, subject), capture_settings)
    return [item for item in subject if item.name not in floors]


def _update_image_kind(settings: Any, _: Any) -> None:
    show_image_kind(settings.id_data, settings.picture)


class ResultsProperties:
    run: folder_property("Run", "The trained run to take results from. Training fills this in")
    showing: EnumProperty(
        name="Show", description="What is shown", items=SHOW_MODES, options=set(), update=_update_show_mode
    )

    view_path: enum_property("Views", "Which views to render", VIEW_PATHS, "orbit")
    orbit_views: int_property("Count", "How many views to put on the orbit", 12, 1, MAX_RENDERED_VIEWS)
    view_camera: PointerProperty(
        name="Camera",
        description="The camera to look through. If empty, the scene's active one",
        type=bpy.types.Object,
        poll=lambda _, item: item.type == "CAMERA",
    )
    view_form: enum_property("Add As", "What the views become in the scene", VIEW_FORMS, "cameras")
    view_video: bool_property("Save Video", "Also save the views as an MP4 file, at the scene's frame rate")
    picture: EnumProperty(
        name="Compare",
        description="What the test views show",
        items=IMAGE_KINDS,
        options=set(),
        update=_update_image_kind,
    )

    mesh_resolution: int_property(
        "Detail", "Density samples along the longest side", DEFAULTS.resolution, *RESOLUTION_RANGE
    )
    mesh_threshold: FloatProperty(
        name="Threshold",
        description="The density of the surface, as a multiple of the one found automatically. "
        "Lower keeps more of thin parts, and higher removes haze",
        default=DEFAULTS.threshold,
        min=0.01,
        max=100,
        soft_min=0.1,
        soft_max=10,
        options=set(),
    )
    mesh_closed: bool_property(
        "Unseen Sides", "Keep the sides that no training camera saw, so that the mesh is watertight"
    )
    limit_faces: bool_property("Face Budget", "Simplify the mesh")
    mesh_faces: int_property("Faces", "The most triangles that the mesh may have", 50_000, *FACE_COUNT_RANGE)
    point_count: int_property("Points", "How many points the point cloud has", 200_000, *POINT_COUNT_RANGE)

    limit_added_splats: bool_property("Max Splats", "Limit the number of splats that are added")
    added_splats: int_property("Splats", "The most splats to add", 200_000, *SPLAT_COUNT_RANGE)
    set_fitting_time: bool_property("Fitting Time", "Choose how long to fit the splats. Longer gives more detail")
    fitting_seconds: int_property("Seconds", "How many seconds to spend on fitting the splats for Blender", 240)

    def to_render_settings(self, cameras: Path | None) -> RenderSettings:
        """Build the settings for rendering views. `cameras` is a file of the scene's cameras, if those are chosen."""
        render, is_test_split = self.id_data.render, self.view_path == "test"
        return RenderSettings(
            split="test" if is_test_split else None,
            cameras=cameras,
            orbit=self.orbit_views if self.view_path == "orbit" else None,
            compare=is_test_split,
            video=self.view_video and self.has_many_views,
            fps=render.fps / render.fps_base if self.view_video else None,
            device=self.device,
        )

    def to_export_settings(self, kind: str) -> ExportSettings:
        if kind == "splats":
            return ExportSettings(
                splats=True,
                viewer="blender",
                max_splats=self.added_splats if self.limit_added_splats else None,
                seconds=self.fitting_seconds if self.set_fitting_time else None,
                device=self.device,
            )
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
        """Switch the Show mode if it hides the results, so that a new result is visible."""
        if self.showing == "source":
            self.showing = "result"
