"""What a capture renders, defined once for the command line, the panel and the Python API.

Standard library only: the add-on and `--help` import this.
"""

import math
import re
from dataclasses import dataclass, replace
from typing import Literal, Self

from ...datasets.errors import UserError
from .validation import require_choice, require_range

Quality = Literal["draft", "standard", "paper"]
Layout = Literal["hemisphere", "sphere", "spiral", "forward", "cameras", "path"]
Spacing = Literal["even", "random"]
Engine = Literal["cycles", "eevee", "workbench"]
Device = Literal["auto", "cpu", "gpu"]
Background = Literal["transparent", "opaque"]
Pass = Literal["depth", "normals", "masks", "points"]
Format = Literal["nerfstudio", "instant-ngp", "colmap"]

MAX_VIEWS = 10_000
MIN_SIDE, MAX_SIDE = 4, 16_384
MAX_SAMPLES = 2**24  # Cycles' own limit
MAX_FRAME = 1_048_574  # Blender's own limit
SCENE_SIZE = "scene"
OWN_CAMERAS = ("cameras", "path")  # the layouts whose cameras are the scene's


@dataclass(frozen=True)
class Level:
    views: str
    resolution: str
    samples: int


LEVELS = {
    "draft": Level("60,2,4", "400", 8),
    "standard": Level("100,8,24", "800", 16),
    "paper": Level("100,100,200", "800", 128),
}
UNNAMED_LEVEL = replace(LEVELS["paper"], samples=32)


@dataclass(frozen=True)
class CaptureSettings:
    quality: Quality | None = None
    """Sets views, resolution and samples at once. Each of those, if given, wins."""
    views: str | None = None
    """How many training, validation and test views to render. By default 100,100,200."""
    resolution: str | None = None
    """The images' size in pixels: one number, WxH or `scene`. By default 800, or `scene` for the scene's cameras."""
    samples: int | None = None
    """Samples for each pixel. By default 32."""
    held_out_samples: int | None = None
    """Samples for validation and test views, if they are to have more. Their noise caps the score of any field."""
    denoise: bool = False
    """Denoise each Cycles image. Training averages noise out by itself, so this mostly serves to score against."""
    layout: Layout = "hemisphere"
    """Where the cameras stand. forward is a grid, cameras takes the scene's own, and path follows an animated one."""
    spacing: Spacing = "even"
    """How training and validation views are spread on a hemisphere or sphere."""
    elevation: tuple[float, float] | None = None
    """The lowest and highest elevation of a hemisphere, sphere or spiral, in degrees."""
    azimuth: float = 0.0
    """Turns the rig anticlockwise about z, in degrees. At 0, the forward grid stands in front, at -y."""
    cameras: tuple[str, ...] = ()
    """Names of the cameras to use. By default, all of them for `cameras` and the scene's camera for `path`."""
    frame_step: int | None = None
    """Take a path's pose at every nth frame, rather than spreading the views over the scene's frame range."""
    frame: int | None = None
    """The frame at which the scene stands still. By default, its current one."""
    subject: tuple[str, ...] = ()
    """Names of the objects, with their children, to capture. By default, everything that renders but a large floor."""
    collection: tuple[str, ...] = ()
    """Names of collections to capture."""
    selection: bool = False
    """Capture the objects that were selected when the .blend was saved."""
    show_surroundings: bool = False
    """Let the camera see the objects that are not the subject. Otherwise they only light it."""
    background: Background = "transparent"
    """opaque shows the world behind the subject."""
    engine: Engine = "cycles"
    """The renderer."""
    device: Device = "auto"
    """Where Cycles renders. auto takes its GPUs if there are any."""
    passes: tuple[Pass, ...] = ()
    """What to write besides the images."""
    formats: tuple[Format, ...] = ()
    """Formats to write besides NeRF-synthetic, each in a folder of its name."""
    seed: int = 0
    """Seeds the training and validation poses and the render noise."""
    allow_missing: bool = False
    """Capture even though textures or linked libraries are missing."""
    run_scripts: bool = False
    """Let a .blend run its Python scripts and drivers. Only for a file that you trust."""

    def __post_init__(self) -> None:
        self._check_choices()
        self._check_amounts()
        self._check_rig()

    @property
    def level(self) -> Level:
        """The quality's figures, but for those that were given."""
        level = LEVELS[self.quality] if self.quality else UNNAMED_LEVEL
        if self.quality is None and self.layout in OWN_CAMERAS:
            level = replace(level, resolution=SCENE_SIZE)
        return Level(
            level.views if self.views is None else str(self.views),
            level.resolution if self.resolution is None else str(self.resolution),
            level.samples if self.samples is None else self.samples,
        )

    @property
    def counts(self) -> dict[str, int]:
        train, val, test = map(int, self.level.views.split(","))
        return {"train": train, "val": val, "test": test}

    @property
    def size(self) -> tuple[int, int] | None:
        """None for the scene's own."""
        sides = re.findall(r"\d+", self.level.resolution)
        return (int(sides[0]), int(sides[-1])) if sides else None

    @property
    def names_subject(self) -> bool:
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
                raise UserError(f"{name} is {value!r}. Give a sequence of names, as in ({value!r},).")
        for name, kind in {"passes": Pass, "formats": Format}.items():
            for value in getattr(self, name):
                require_choice(name, value, kind)

    def _check_amounts(self) -> None:
        level = self.level
        if not re.fullmatch(r"\d{1,9}, *\d{1,9}, *\d{1,9}", level.views):
            raise UserError(f"views is {self.views!r}. Give training, validation and test counts, as in 100,100,200.")
        if self.counts["train"] < 1 or max(self.counts.values()) > MAX_VIEWS:
            raise UserError(f"views is {self.views}. Give at least one training view and at most {MAX_VIEWS} a split.")
        if not re.fullmatch(rf"\d{{1,9}}([xX×]\d{{1,9}})?|{SCENE_SIZE}", level.resolution):
            raise UserError(f"resolution is {self.resolution!r}. Give one number or WxH, as in 800 or 800x600.")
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
            raise UserError(f"seed is {self.seed}. Give zero or more.")

    def _check_rig(self) -> None:
        if self.elevation and not (len(self.elevation) == 2 and -90 <= self.elevation[0] <= self.elevation[1] <= 90):
            raise UserError(f"elevation is {self.elevation}. Give the lowest and then the highest, from -90 to 90.")
        if not math.isfinite(self.azimuth):
            raise UserError(f"azimuth is {self.azimuth}. Give a number of degrees.")
        if self.layout == "path" and len(self.cameras) > 1:
            raise UserError(f"cameras is {self.cameras}, but a path follows one camera. Name only that one.")
        users = {"cameras": OWN_CAMERAS, "frame_step": ("path",), "elevation": ("hemisphere", "sphere", "spiral")}
        for name, layouts in users.items():
            if getattr(self, name) and self.layout not in layouts:
                raise UserError(
                    f"{name} is given, but the {self.layout} layout does not use it. "
                    f"Leave it out, or choose the layout {' or '.join(layouts)}."
                )


def require_size(name: str, width: int, height: int) -> None:
    if not MIN_SIDE <= min(width, height) <= max(width, height) <= MAX_SIDE:
        raise UserError(f"{name} is {width}x{height}. Give sides from {MIN_SIDE} to {MAX_SIDE} pixels.")


@dataclass(frozen=True)
class Shard:
    """Every `count`th view, from the `number`th on."""

    number: int = 1
    count: int = 1

    @classmethod
    def parse(cls, text: str | None) -> Self:
        """0/N is N/N, so a farm may number its tasks from 0 or from 1."""
        match = re.fullmatch(r"(\d{1,9})/(\d{1,9})", "1/1" if text is None else str(text))
        if not match or not 0 <= int(match[1]) <= int(match[2]) > 0:
            raise UserError(f"shard is {text!r}. Give I/N with I from 1 to N, as in 2/8.")
        return cls(int(match[1]) or int(match[2]), int(match[2]))

    @property
    def share(self) -> slice:
        return slice(self.number - 1, None, self.count)
