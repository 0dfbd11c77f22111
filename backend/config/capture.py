"""The settings of a capture, which renders a Blender scene to a dataset. Standard library only."""

import math
import re
from dataclasses import dataclass, replace
from typing import Literal, Self

from ...datasets.errors import UserError
from .validation import require_choice, require_range, require_types

Quality = Literal["draft", "standard", "paper"]
Layout = Literal["hemisphere", "sphere", "spiral", "forward", "cameras", "path"]
Spacing = Literal["even", "random"]
Engine = Literal["cycles", "eevee", "workbench"]
Device = Literal["auto", "cpu", "gpu"]
Background = Literal["transparent", "opaque"]
Pass = Literal["depth", "normals", "masks", "points"]
Format = Literal["nerfstudio", "instant-ngp", "colmap"]

MAX_VIEWS = 10_000  # in one split
MIN_SIDE, MAX_SIDE = 4, 16_384  # in pixels
MAX_SAMPLES = 2**24  # Cycles' own limit
MAX_FRAME = 1_048_574  # Blender's own limit
SCENE_SIZE = "scene"  # the value of `resolution` that means the scene's own render size
SCENE_CAMERA_LAYOUTS = ("cameras", "path")  # the layouts that use the scene's cameras instead of a generated rig


@dataclass(frozen=True)
class QualityLevel:
    """The values that a `quality` gives to the three settings of these names."""

    views: str
    resolution: str
    samples: int


QUALITY_LEVELS = {
    "draft": QualityLevel("60,2,4", "400", 8),
    "standard": QualityLevel("100,8,24", "800", 16),
    "paper": QualityLevel("100,100,200", "800", 128),
}
DEFAULT_LEVEL = replace(QUALITY_LEVELS["paper"], samples=32)  # used when no quality is given


@dataclass(frozen=True)
class CaptureSettings:
    quality: Quality | None = None
    """Set views, resolution and samples at once. Any of those that is also given takes priority."""
    views: str | None = None
    """How many training, validation and test views to render. By default 100,100,200."""
    resolution: str | None = None
    """The images' size in pixels: one number, WxH or `scene`. By default 800, or `scene` for the scene's cameras."""
    samples: int | None = None
    """Render samples per pixel. By default 32."""
    held_out_samples: int | None = None
    """Samples per pixel for validation and test views, if they need more. Their noise limits any field's score."""
    denoise: bool = False
    """Denoise each Cycles image. Training averages noise out by itself, so this mostly helps with scoring."""
    layout: Layout = "hemisphere"
    """The camera layout. forward: a grid. cameras: the scene's own cameras. path: the poses of an animated camera."""
    spacing: Spacing = "even"
    """How training and validation views are spread on a hemisphere or sphere."""
    elevation: tuple[float, float] | None = None
    """The lowest and highest elevation of a hemisphere, sphere or spiral, in degrees."""
    azimuth: float = 0.0
    """Turn the rig anticlockwise about z, in degrees. At 0, the forward grid stands in front, at -y."""
    cameras: tuple[str, ...] = ()
    """Names of the cameras to use. By default, all of them for `cameras` and the scene's camera for `path`."""
    frame_step: int | None = None
    """With the path layout, take a view at every nth frame, instead of spreading the views over the frame range."""
    frame: int | None = None
    """The frame at which the scene's animation is frozen. By default, the current frame."""
    subject: tuple[str, ...] = ()
    """Names of objects to capture, with their children. By default, all that renders except a large floor."""
    collection: tuple[str, ...] = ()
    """Names of collections to capture."""
    selection: bool = False
    """Capture the objects that were selected when the .blend was saved."""
    show_surroundings: bool = False
    """Let the camera see the objects that are not the subject. Otherwise they only light it."""
    background: Background = "transparent"
    """opaque shows the world behind the subject."""
    engine: Engine = "cycles"
    """The render engine."""
    device: Device = "auto"
    """Where Cycles renders. auto uses GPUs if there are any."""
    passes: tuple[Pass, ...] = ()
    """Extra data to write besides the images."""
    formats: tuple[Format, ...] = ()
    """Formats to write besides NeRF-synthetic, each in a folder of its name."""
    seed: int = 0
    """The random seed of the training and validation poses, and of the render noise."""
    allow_missing: bool = False
    """Capture even though textures or linked libraries are missing."""
    run_scripts: bool = False
    """Let a .blend run its Python scripts and drivers. Use this only for a file that you trust."""

    def __post_init__(self) -> None:
        require_types(self)
        self._check_choices()
        self._check_numbers()
        self._check_rig()

    @property
    def level(self) -> QualityLevel:
        """The views, resolution and samples in effect. Each is the setting's value if given, or else the quality's."""
        level = QUALITY_LEVELS[self.quality] if self.quality else DEFAULT_LEVEL
        if self.quality is None and self.layout in SCENE_CAMERA_LAYOUTS:
            level = replace(level, resolution=SCENE_SIZE)
        return QualityLevel(
            level.views if self.views is None else str(self.views),
            level.resolution if self.resolution is None else str(self.resolution),
            level.samples if self.samples is None else self.samples,
        )

    @property
    def counts(self) -> dict[str, int]:
        """The number of views in each split."""
        train, val, test = map(int, self.level.views.split(","))
        return {"train": train, "val": val, "test": test}

    @property
    def size(self) -> tuple[int, int] | None:
        """The images' width and height, or None for the scene's own render size."""
        sides = re.findall(r"\d+", self.level.resolution)
        return (int(sides[0]), int(sides[-1])) if sides else None

    @property
    def has_chosen_subject(self) -> bool:
        """Whether the user chose which objects to capture."""
        return bool(self.subject or self.collection or self.selection)

    def samples_of(self, split: str) -> int:
        return self.level.samples if split == "train" else self.held_out_samples or self.level.samples

    def _check_choices(self) -> None:
        if self.quality is not None:
            require_choice("quality", self.quality, Quality)
        choices = {"layout": Layout, "spacing": Spacing, "background": Background, "engine": Engine, "device": Device}
        for name, kind in choices.items():
            require_choice(name, getattr(self, name), kind)
        for name in ("subject", "collection", "cameras", "passes", "formats"):
            if isinstance(value := getattr(self, name), str):
                raise UserError(f"{name} is {value!r}.", f"Give a sequence of names, as in ({value!r},).")
        for name, kind in {"passes": Pass, "formats": Format}.items():
            for value in getattr(self, name):
                require_choice(name, value, kind)

    def _check_numbers(self) -> None:
        level = self.level
        if not re.fullmatch(r"\d{1,9}, *\d{1,9}, *\d{1,9}", level.views):
            raise UserError(
                f"views is {self.views!r}.", "Give training, validation and test counts, as in 100,100,200."
            )
        if self.counts["train"] < 1 or max(self.counts.values()) > MAX_VIEWS:
            raise UserError(
                f"views is {self.views}.", f"Give at least one training view and at most {MAX_VIEWS} a split."
            )
        if not re.fullmatch(rf"\d{{1,9}}([xX×]\d{{1,9}})?|{SCENE_SIZE}", level.resolution):
            raise UserError(f"resolution is {self.resolution!r}.", "Give one number or WxH, as in 800 or 800x600.")
        if self.size is not None:
            require_size("resolution", *self.size)
        ranges = {
            "samples": (1, MAX_SAMPLES),
            "held_out_samples": (1, MAX_SAMPLES),
            "frame_step": (1, MAX_FRAME),
            "frame": (-MAX_FRAME, MAX_FRAME),
        }
        for name, (low, high) in ranges.items():
            require_range(name, getattr(self, name), low, high)
        if self.seed < 0:
            raise UserError(f"seed is {self.seed}.", "Give zero or more.")

    def _check_rig(self) -> None:
        if self.elevation and not (len(self.elevation) == 2 and -90 <= self.elevation[0] <= self.elevation[1] <= 90):
            raise UserError(f"elevation is {self.elevation}.", "Give the lowest and then the highest, from -90 to 90.")
        if not math.isfinite(self.azimuth):
            raise UserError(f"azimuth is {self.azimuth}.", "Give a number of degrees.")
        if self.layout == "path" and len(self.cameras) > 1:
            raise UserError(f"cameras is {self.cameras}, but a path follows one camera.", "Name only that one.")
        layouts_using = {
            "cameras": SCENE_CAMERA_LAYOUTS,
            "frame_step": ("path",),
            "elevation": ("hemisphere", "sphere", "spiral"),
        }
        for name, layouts in layouts_using.items():
            if getattr(self, name) and self.layout not in layouts:
                raise UserError(
                    f"{name} is given, but the {self.layout} layout does not use it.",
                    f"Leave it out, or choose the layout {' or '.join(layouts)}.",
                )


@dataclass(frozen=True)
class Shard:
    """One machine's part of a capture: every `count`th view, starting at view `number`, counted from 1."""

    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str | None) -> Self:
        """Parse "I/N". 0/N means the same as N/N, so that a render farm may number its tasks from 0 or from 1."""
        match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", "1/1" if text is None else str(text))
        if not match or not 0 <= int(match[1]) <= int(match[2]) > 0:
            raise UserError(f"shard is {text!r}.", "Give I/N with I from 1 to N, as in 2/8.")
        return cls(int(match[1]) or int(match[2]), int(match[2]))

    @property
    def view_slice(self) -> slice:
        """The slice that selects this shard from a list of all the views."""
        return slice(self.number - 1, None, self.count)


def require_size(name: str, width: int, height: int) -> None:
    if not MIN_SIDE <= min(width, height) <= max(width, height) <= MAX_SIDE:
        raise UserError(f"{name} is {width}x{height}.", f"Give sides from {MIN_SIDE} to {MAX_SIDE} pixels.")
