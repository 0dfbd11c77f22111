"""The Dataset step's share of the scene's settings."""

import bpy
from bpy.props import BoolProperty, IntVectorProperty, PointerProperty

from ....backend.capture_settings import MAX_SAMPLES, MAX_SIDE, MAX_VIEWS, MIN_SIDE, CaptureSettings
from ....datasets.errors import UserError
from ...results import is_result
from ..property_kinds import choice_property, count_property

CAPTURE = CaptureSettings(views="60,2,4", resolution="400", samples=8)


SUBJECTS = [
    ("scene", "Everything", "Every object that renders"),
    ("object", "Object", "One object and its children. The rest still light it, unseen"),
    ("collection", "Collection", "The objects of one collection. The rest still light them, unseen"),
]


LAYOUTS = [
    ("hemisphere", "Hemisphere", "Look from above and from the sides"),
    ("sphere", "Sphere", "Look from below as well"),
]


class DatasetProperties:
    subject: choice_property("Subject", "What to capture", SUBJECTS, "scene")
    subject_object: PointerProperty(name="Object", type=bpy.types.Object, poll=lambda _, item: not is_result(item))
    subject_collection: PointerProperty(name="Collection", type=bpy.types.Collection)
    layout: choice_property("Rig", "Where the cameras stand", LAYOUTS, CAPTURE.layout)
    train_views: count_property("Training Views", "Views to learn from", CAPTURE.counts["train"], 1, MAX_VIEWS)
    val_views: count_property("Validation", "Views held out for tuning", CAPTURE.counts["val"], 0, MAX_VIEWS)
    test_views: count_property("Test", "Views held out for scoring, on a spiral", CAPTURE.counts["test"], 0, MAX_VIEWS)
    size: IntVectorProperty(
        name="Size",
        description="Width and height of each image, in pixels",
        size=2,
        default=CAPTURE.size,
        min=MIN_SIDE,
        max=MAX_SIDE,
        options=set(),
    )
    samples: count_property("Samples", "Cycles samples for each pixel", CAPTURE.samples, 1, MAX_SAMPLES)
    denoise: BoolProperty(
        name="Denoise",
        description="Denoise each image. Slower, and training averages noise out by itself",
        default=CAPTURE.denoise,
        options=set(),
    )

    def for_capture(self) -> CaptureSettings:
        return CaptureSettings(
            views=f"{self.train_views},{self.val_views},{self.test_views}",
            resolution="{}x{}".format(*self.size),
            samples=self.samples,
            denoise=self.denoise,
            layout=self.layout,
            subject=self._subject_names(),
        )

    def _subject_names(self) -> tuple[str, ...]:
        if self.subject == "scene":
            return ()
        chosen = getattr(self, f"subject_{self.subject}")
        if chosen is None:
            raise UserError(f"No {self.subject} is chosen as the subject. Choose one, or capture everything.")
        # A collection goes by its objects, as one of them often shares its name.
        objects = [chosen] if self.subject == "object" else chosen.all_objects
        if names := tuple(item.name for item in objects if not is_result(item)):
            return names
        raise UserError(f"{chosen.name} holds nothing to capture. Choose another subject.")
