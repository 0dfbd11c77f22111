"""The scene settings of the Dataset step."""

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
    MAX_FRAME,
    MAX_SAMPLES,
    MAX_SIDE,
    MAX_VIEWS,
    MIN_SIDE,
    QUALITY_LEVELS,
    SCENE_CAMERA_LAYOUTS,
    SCENE_SIZE,
    CaptureSettings,
)
from ....datasets.errors import UserError
from ...results.placing import is_result
from ..property_helpers import bool_property, enum_property, int_property
from . import choices

DEFAULTS = CaptureSettings(quality="draft")
ELEVATION_LAYOUTS = ("hemisphere", "sphere", "spiral")  # the rigs that have an elevation range


class StoredObject(bpy.types.PropertyGroup):
    """A reference to an object. A CollectionProperty can hold only property groups."""

    item: PointerProperty(type=bpy.types.Object)


def _quality_values(level: str) -> dict[str, Any]:
    """Return the property values that a quality level stands for."""
    settings: Any = CaptureSettings(quality=level)  # type: ignore[arg-type]
    counts = {f"{split}_views": count for split, count in settings.counts.items()}
    return {**counts, "size": settings.size, "samples": settings.level.samples}


QUALITY_VALUES = [_quality_values(level) for level in QUALITY_LEVELS]


def _get_quality(settings: Any) -> int:
    """Return the index of the quality level that matches the current values, or else the index of Custom.

    The level itself is not stored, so it cannot disagree with the values.
    """
    values = {name: getattr(settings, name) for name in QUALITY_VALUES[0]} | {"size": tuple(settings.size)}
    return QUALITY_VALUES.index(values) if values in QUALITY_VALUES else len(QUALITY_VALUES)


def _set_quality(settings: Any, index: int) -> None:
    for values in QUALITY_VALUES[index : index + 1]:  # the slice is empty for Custom
        for name, value in values.items():
            setattr(settings, name, value)


def _update_subject(settings: Any, context: Any) -> None:
    if settings.subject == "selection":
        settings.store_objects("subject_selection", context.view_layer.objects.selected)


class DatasetProperties:
    subject: EnumProperty(
        name="Subject", description="What to capture", items=choices.SUBJECTS, update=_update_subject, options=set()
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
    train_views: int_property("Training", "Views to learn from", DEFAULTS.counts["train"], 1, MAX_VIEWS)
    val_views: int_property("Validation", "Views held out for tuning", DEFAULTS.counts["val"], 0, MAX_VIEWS)
    test_views: int_property("Test", "Views held out for scoring", DEFAULTS.counts["test"], 0, MAX_VIEWS)
    size: IntVectorProperty(
        name="Size",
        description="Width and height of each image, in pixels",
        size=2,
        default=QUALITY_VALUES[0]["size"],
        min=MIN_SIDE,
        max=MAX_SIDE,
        options=set(),
    )
    use_scene_size: bool_property(
        "Scene's Size", "Take the size and pixel aspect from the scene, as its cameras show", True
    )
    samples: int_property("Samples", "Samples for each pixel", DEFAULTS.level.samples, 1, MAX_SAMPLES)
    held_out_samples: int_property(
        "Held Out",
        "Samples for validation and test views, whose noise caps any score. 0 for the same",
        0,
        0,
        MAX_SAMPLES,
    )

    layout: enum_property("Rig", "Where the cameras stand", choices.LAYOUTS, DEFAULTS.layout)
    show_rig: bool_property("Show Rig", "Draw the cameras in the viewport while this tab is open", True)
    spacing: enum_property("Spacing", "How the views are spread", choices.SPACINGS, DEFAULTS.spacing)
    limit_elevation: bool_property("Limit Elevation", "Keep the cameras between two angles above the horizon")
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
    rig_seed: int_property("Seed", "Another number gives other poses and other render noise", DEFAULTS.seed, 0)
    rig_cameras: CollectionProperty(type=StoredObject)
    path_camera: PointerProperty(
        name="Camera",
        description="The animated camera. If empty, the scene's",
        type=bpy.types.Object,
        poll=lambda _, item: item.type == "CAMERA" and not is_result(item),
    )
    frame_step: int_property(
        "Frame Step", "Take a view at every nth frame. 0 spreads the views over the frame range", 0, 0, MAX_FRAME
    )

    capture_engine: enum_property("Engine", "The renderer", choices.ENGINES, DEFAULTS.engine)
    capture_device: enum_property("Device", "Where Cycles renders", choices.DEVICES, DEFAULTS.device)
    denoise: bool_property("Denoise", "Denoise each image. Slower, and training averages noise out by itself")
    capture_background: enum_property(
        "Background", "What is behind the subject", choices.BACKGROUNDS, DEFAULTS.background
    )
    show_surroundings: bool_property(
        "Show Other Objects", "Let the cameras see the floor and all else that is not the subject"
    )
    allow_missing: bool_property("Allow Missing Files", "Capture even though textures or linked libraries are missing")
    capture_passes: EnumProperty(name="Passes", items=choices.PASSES, options={"ENUM_FLAG"})
    capture_formats: EnumProperty(name="Formats", items=choices.FORMATS, options={"ENUM_FLAG"})

    def store_objects(self, name: str, items: Any) -> None:
        """Replace the contents of the collection property `name` with these objects, leaving out imported results."""
        stored = getattr(self, name)
        stored.clear()
        for item in items:
            if not is_result(item):
                stored.add().item = item

    def stored_object_names(self, name: str) -> tuple[str, ...]:
        """Return the names of the objects in the collection property `name` that are still in the scene."""
        present = set(self.id_data.objects) if getattr(self, name) else set()
        return tuple(stored.item.name for stored in getattr(self, name) if stored.item in present)

    def use_paper_setup(self) -> None:
        self.quality, self.layout, self.spacing, self.azimuth = "paper", "hemisphere", "random", 0.0
        self.limit_elevation = self.show_surroundings = False
        self.capture_engine, self.capture_background = "cycles", "transparent"

    def to_capture_settings(self) -> CaptureSettings:
        low, high = sorted(round(math.degrees(angle), 3) for angle in self.elevation)
        scene_sized = self.layout in SCENE_CAMERA_LAYOUTS and self.use_scene_size
        return CaptureSettings(
            views=f"{self.train_views},{self.val_views},{self.test_views}",
            resolution=SCENE_SIZE if scene_sized else "{}x{}".format(*self.size),
            samples=self.samples,
            held_out_samples=self.held_out_samples or None,
            denoise=self.denoise,
            layout=self.layout,
            spacing=self.spacing,
            elevation=(low, high) if self.limit_elevation and self.layout in ELEVATION_LAYOUTS else None,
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
        return self.stored_object_names("rig_cameras") if self.layout == "cameras" else ()

    def _subject_names(self) -> dict[str, Any]:
        """Return the arguments of CaptureSettings that select the subject."""
        if self.subject == "scene":
            return {}
        if self.subject == "selection":
            if names := self.stored_object_names("subject_selection"):
                return {"subject": names}
            raise UserError("The subject is empty.", "Select some objects and press Use Selection.")
        chosen = getattr(self, f"subject_{self.subject}")
        if chosen is None:
            raise UserError(f"No {self.subject} is chosen as the subject.", "Choose one, or capture everything.")
        return {"subject" if self.subject == "object" else "collection": (chosen.name,)}
