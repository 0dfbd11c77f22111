"""The Dataset step's share of the scene's settings."""

import math
from typing import Any

import bpy
from bpy.props import (
    CollectionProperty,
    EnumProperty,
    FloatProperty,
    FloatVectorProperty,
    IntVectorProperty,
    PointerProperty,
)

from ....backend.config.capture import (
    LEVELS,
    MAX_FRAME,
    MAX_SAMPLES,
    MAX_SIDE,
    MAX_VIEWS,
    MIN_SIDE,
    OWN_CAMERAS,
    SCENE_SIZE,
    CaptureSettings,
)
from ....datasets.errors import UserError
from ...results.placing import is_result
from ..property_kinds import choice_property, count_property, switch_property
from . import choices

DRAFT = CaptureSettings(quality="draft")
BANDED = ("hemisphere", "sphere", "spiral")  # the rigs that have an elevation range


class StoredObject(bpy.types.PropertyGroup):
    item: PointerProperty(type=bpy.types.Object)


def _figures(level: str) -> dict[str, Any]:
    settings: Any = CaptureSettings(quality=level)  # type: ignore[arg-type]
    counts = {f"{split}_views": count for split, count in settings.counts.items()}
    return {**counts, "size": settings.size, "samples": settings.level.samples}


FIGURES = [_figures(level) for level in LEVELS]


def _get_quality(chosen: Any) -> int:
    """Only the figures are stored, so the name cannot disagree with them."""
    figures = {name: getattr(chosen, name) for name in FIGURES[0]} | {"size": tuple(chosen.size)}
    return FIGURES.index(figures) if figures in FIGURES else len(FIGURES)


def _set_quality(chosen: Any, number: int) -> None:
    for figures in FIGURES[number : number + 1]:  # Custom has none
        for name, value in figures.items():
            setattr(chosen, name, value)


def _subject_changed(chosen: Any, context: Any) -> None:
    if chosen.subject == "selection":
        chosen.store("subject_selection", context.view_layer.objects.selected)


class DatasetProperties:
    subject: EnumProperty(
        name="Subject", description="What to capture", items=choices.SUBJECTS, update=_subject_changed, options=set()
    )
    subject_object: PointerProperty(
        name="Object", description="What to capture", type=bpy.types.Object, poll=lambda _, item: not is_result(item)
    )
    subject_collection: PointerProperty(name="Collection", description="What to capture", type=bpy.types.Collection)
    subject_selection: CollectionProperty(type=StoredObject)

    quality: EnumProperty(
        name="Quality",
        description="How many views, how large, and with how many samples",
        items=choices.QUALITIES,
        get=_get_quality,
        set=_set_quality,
        options=set(),
    )
    train_views: count_property("Training", "Views to learn from", DRAFT.counts["train"], 1, MAX_VIEWS)
    val_views: count_property("Validation", "Views held out for tuning", DRAFT.counts["val"], 0, MAX_VIEWS)
    test_views: count_property("Test", "Views held out for scoring", DRAFT.counts["test"], 0, MAX_VIEWS)
    size: IntVectorProperty(
        name="Size",
        description="Width and height of each image, in pixels",
        size=2,
        default=FIGURES[0]["size"],
        min=MIN_SIDE,
        max=MAX_SIDE,
        options=set(),
    )
    use_scene_size: switch_property(
        "Scene's Size", "Take the size and pixel aspect from the scene, as its cameras show", True
    )
    samples: count_property("Samples", "Samples for each pixel", DRAFT.level.samples, 1, MAX_SAMPLES)
    held_out_samples: count_property(
        "Held Out",
        "Samples for validation and test views, whose noise caps any score. 0 for the same",
        0,
        0,
        MAX_SAMPLES,
    )

    layout: choice_property("Rig", "Where the cameras stand", choices.LAYOUTS, DRAFT.layout)
    show_rig: switch_property("Show Rig", "Draw the cameras in the viewport while this tab is open", True)
    spacing: choice_property("Spacing", "How the views are spread", choices.SPACINGS, DRAFT.spacing)
    limit_elevation: switch_property("Limit Elevation", "Keep the cameras between two angles above the horizon")
    elevation: FloatVectorProperty(
        name="Between",
        description="The lowest and the highest angle above the horizon",
        size=2,
        default=(math.radians(10), math.radians(60)),
        min=-math.pi / 2,
        max=math.pi / 2,
        unit="ROTATION",
        step=100,
        options=set(),
    )
    azimuth: FloatProperty(name="Turn", description="Turn the rig about z", subtype="ANGLE", step=100, options=set())
    rig_seed: count_property("Seed", "Another number gives other poses and other render noise", DRAFT.seed, 0)
    rig_cameras: CollectionProperty(type=StoredObject)
    path_camera: PointerProperty(
        name="Camera",
        description="The animated camera. If empty, the scene's",
        type=bpy.types.Object,
        poll=lambda _, item: item.type == "CAMERA" and not is_result(item),
    )
    frame_step: count_property(
        "Frame Step", "Take a view at every nth frame. 0 spreads the views over the frame range", 0, 0, MAX_FRAME
    )

    capture_engine: choice_property("Engine", "The renderer", choices.ENGINES, DRAFT.engine)
    capture_device: choice_property("Device", "Where Cycles renders", choices.DEVICES, DRAFT.device)
    denoise: switch_property("Denoise", "Denoise each image. Slower, and training averages noise out by itself")
    capture_background: choice_property(
        "Background", "What is behind the subject", choices.BACKGROUNDS, DRAFT.background
    )
    show_surroundings: switch_property(
        "Show Other Objects", "Let the cameras see the floor and all else that is not the subject"
    )
    allow_missing: switch_property(
        "Allow Missing Files", "Capture even though textures or linked libraries are missing"
    )
    capture_passes: EnumProperty(name="Passes", items=choices.PASSES, options={"ENUM_FLAG"})
    capture_formats: EnumProperty(name="Formats", items=choices.FORMATS, options={"ENUM_FLAG"})

    def store(self, name: str, items: Any) -> None:
        stored = getattr(self, name)
        stored.clear()
        for item in items:
            if not is_result(item):
                stored.add().item = item

    def stored_names(self, name: str) -> tuple[str, ...]:
        """Of those that have not been deleted since."""
        present = set(self.id_data.objects) if getattr(self, name) else set()
        return tuple(stored.item.name for stored in getattr(self, name) if stored.item in present)

    def use_paper_setup(self) -> None:
        self.quality, self.layout, self.spacing, self.azimuth = "paper", "hemisphere", "random", 0.0
        self.limit_elevation = self.show_surroundings = False
        self.capture_engine, self.capture_background = "cycles", "transparent"

    def for_capture(self) -> CaptureSettings:
        low, high = sorted(round(math.degrees(angle), 3) for angle in self.elevation)
        scene_sized = self.layout in OWN_CAMERAS and self.use_scene_size
        return CaptureSettings(
            views=f"{self.train_views},{self.val_views},{self.test_views}",
            resolution=SCENE_SIZE if scene_sized else "{}x{}".format(*self.size),
            samples=self.samples,
            held_out_samples=self.held_out_samples or None,
            denoise=self.denoise,
            layout=self.layout,
            spacing=self.spacing,
            elevation=(low, high) if self.limit_elevation and self.layout in BANDED else None,
            azimuth=round(math.degrees(self.azimuth), 3),
            cameras=self._camera_names(),
            frame_step=self.frame_step if self.frame_step and self.layout == "path" else None,
            show_surroundings=self.show_surroundings,
            background=self.capture_background,
            engine=self.capture_engine,
            device=self.capture_device,
            passes=tuple(sorted(self.capture_passes)),
            formats=tuple(sorted(self.capture_formats)),
            seed=self.rig_seed,
            allow_missing=self.allow_missing,
            **self._subject_names(),
        )

    def _camera_names(self) -> tuple[str, ...]:
        if self.layout == "path" and self.path_camera:
            return (self.path_camera.name,)
        return self.stored_names("rig_cameras") if self.layout == "cameras" else ()

    def _subject_names(self) -> dict[str, Any]:
        if self.subject == "scene":
            return {}
        if self.subject == "selection":
            if names := self.stored_names("subject_selection"):
                return {"subject": names}
            raise UserError("The subject is empty.", "Select some objects and press Use Selection.")
        chosen = getattr(self, f"subject_{self.subject}")
        if chosen is None:
            raise UserError(f"No {self.subject} is chosen as the subject.", "Choose one, or capture everything.")
        return {"subject" if self.subject == "object" else "collection": (chosen.name,)}
