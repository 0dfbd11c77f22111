"""The panel's settings, saved with the scene. Defaults and checks are those of the settings dataclasses."""

from pathlib import Path
from typing import Any, get_args

import bpy
from bpy.props import BoolProperty, EnumProperty, IntProperty, IntVectorProperty, PointerProperty, StringProperty

from ...backend.capture_settings import MAX_SAMPLES, MAX_SIDE, MAX_VIEWS, MIN_SIDE, CaptureSettings
from ...backend.settings import (
    DEFAULT_SECONDS,
    PAPER_STEPS,
    Device,
    ExportSettings,
    RenderSettings,
    TrainSettings,
)
from ...datasets.errors import UserError
from ..results import is_result

CAPTURE, TRAIN, EXPORT = CaptureSettings(), TrainSettings(), ExportSettings()

SUBJECTS = [
    ("scene", "Everything", "Every object that renders"),
    ("object", "Object", "One object and its children. The rest still light it, unseen"),
    ("collection", "Collection", "The objects of one collection. The rest still light them, unseen"),
]
LAYOUTS = [
    ("hemisphere", "Hemisphere", "Look from above and from the sides"),
    ("sphere", "Sphere", "Look from below as well"),
]
PRESETS = [
    ("fast", "Fast Grid", "fast: a sparse grid with a small shading network. The best picture for the time"),
    ("nerf", "Full NeRF", "nerf: the paper's coarse and fine networks, with empty space skipped"),
    ("paper", "Paper Recipe", "paper: the same networks, trained exactly as released. Needs a GPU or great patience"),
]
LENGTHS = [
    ("default", "Default", "The method's usual length"),
    ("seconds", "Time", "Fit the whole run into a set time"),
    ("steps", "Steps", "Train for a set number of steps"),
]
DEVICES = [(device, device.title() if device == "auto" else device.upper(), "") for device in get_args(Device)]
PATHS = [
    ("orbit", "Orbit", "A circle around the subject"),
    ("test", "Test Views", "The dataset's test cameras, which training never saw"),
]


def _folder(name: str, description: str) -> Any:
    relative: Any = {"PATH_SUPPORTS_BLEND_RELATIVE"} if bpy.app.version >= (4, 5, 0) else set()
    return StringProperty(name=name, description=description, subtype="DIR_PATH", options=relative)


def _count(name: str, description: str, default: float, low: int = 1, high: int = 2**31 - 1) -> Any:
    return IntProperty(name=name, description=description, default=int(default), min=low, max=high, options=set())


def _choice(name: str, description: str, items: list[tuple[str, str, str]], default: str) -> Any:
    return EnumProperty(name=name, description=description, items=items, default=default, options=set())


class SceneSettings(bpy.types.PropertyGroup):
    folder: _folder("Output", "Where datasets and runs go. If empty, a folder beside the .blend file")
    subject: _choice("Subject", "What to capture", SUBJECTS, "scene")
    subject_object: PointerProperty(name="Object", type=bpy.types.Object, poll=lambda _, item: not is_result(item))
    subject_collection: PointerProperty(name="Collection", type=bpy.types.Collection)
    layout: _choice("Rig", "Where the cameras stand", LAYOUTS, CAPTURE.layout)
    train_views: _count("Training Views", "Views to learn from", CAPTURE.counts["train"], 1, MAX_VIEWS)
    val_views: _count("Validation", "Views held out for tuning", CAPTURE.counts["val"], 0, MAX_VIEWS)
    test_views: _count("Test", "Views held out for scoring, on a spiral", CAPTURE.counts["test"], 0, MAX_VIEWS)
    size: IntVectorProperty(
        name="Size",
        description="Width and height of each image, in pixels",
        size=2,
        default=CAPTURE.size,
        min=MIN_SIDE,
        max=MAX_SIDE,
        options=set(),
    )
    samples: _count("Samples", "Cycles samples for each pixel", CAPTURE.samples, 1, MAX_SAMPLES)
    denoise: BoolProperty(
        name="Denoise",
        description="Denoise each image. Slower, and training averages noise out by itself",
        default=CAPTURE.denoise,
        options=set(),
    )

    preset: _choice("Method", "The kind of field to train", PRESETS, TRAIN.preset)
    dataset: _folder("Dataset", "The dataset to train on. A capture fills this in")
    length: _choice("Length", "How long to train", LENGTHS, "default")
    seconds: _count("Seconds", "The run's length, loading and saving included", DEFAULT_SECONDS[TRAIN.preset])
    steps: _count("Steps", "How many steps to train for", PAPER_STEPS["synthetic"])
    downscale: _count("Downscale", "Divide the images' width and height by this", TRAIN.downscale)
    device: _choice("Device", "Auto takes CUDA where it works, else the CPU", DEVICES, TRAIN.device)

    run: _folder("Run", "The trained run to take results from. Training fills this in")
    view_path: _choice("Views", "Which views to render", PATHS, "orbit")
    orbit_views: _count("Count", "How many views to put on the orbit", 12, 1, MAX_VIEWS)
    mesh_resolution: _count("Mesh Detail", "Density samples along the longest side", EXPORT.resolution, 16, 768)

    def for_capture(self) -> CaptureSettings:
        return CaptureSettings(
            views=f"{self.train_views},{self.val_views},{self.test_views}",
            resolution="{}x{}".format(*self.size),
            samples=self.samples,
            denoise=self.denoise,
            layout=self.layout,
            subject=self._subject_names(),
        )

    def for_training(self) -> TrainSettings:
        length = {} if self.length == "default" else {self.length: getattr(self, self.length)}
        return TrainSettings(preset=self.preset, downscale=self.downscale, device=self.device, **length)

    def for_views(self) -> RenderSettings:
        if self.view_path == "orbit":
            return RenderSettings(orbit=self.orbit_views, device=self.device)
        return RenderSettings(split=self.view_path, device=self.device)

    def for_mesh(self) -> ExportSettings:
        return ExportSettings(resolution=self.mesh_resolution, device=self.device)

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


def settings_of(scene: bpy.types.Scene | None) -> SceneSettings:
    return scene.nerfsmith


def absolute(path: str) -> Path:
    if path.startswith("//") and not bpy.data.filepath:
        raise UserError(f"{path} is relative to a .blend file that is not saved yet. Save it, or give a full path.")
    return Path(bpy.path.abspath(path)).expanduser().resolve()
