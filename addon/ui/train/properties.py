"""The scene settings of the Train step."""

from bpy.props import FloatVectorProperty

from ....backend.config.train import DEFAULT_SECONDS, PAPER_STEPS, SPLAT_COUNT_RANGE, TrainSettings
from ..property_helpers import bool_property, enum_property, folder_property, int_property

DEFAULTS = TrainSettings()

# A .blend file stores a choice by the number at the end of its row.
PRESETS = [
    ("fast", "Fast Grid", "fast: a sparse grid with a small shading network. For a quick look, and for meshes", 0),
    ("splats", "Gaussian Splats", "splats: 3D Gaussians. For the best quality, for photos, and to share or render", 3),
    ("nerf", "Full NeRF", "nerf: the paper's coarse and fine networks, with empty space skipped", 1),
    ("paper", "Paper Recipe", "paper: the same networks, trained as released. Needs a GPU or great patience", 2),
]


LENGTHS = [
    ("default", "Default", "The method's usual length"),
    ("seconds", "Time", "Fit the whole run into a set time"),
    ("steps", "Steps", "Train for a set number of steps"),
]


DEVICES = [
    ("auto", "Auto", "An NVIDIA GPU where one works, else the CPU"),
    ("cpu", "CPU", "The processor, even if there is a GPU"),
    ("cuda", "CUDA", "An NVIDIA GPU, or else an error that says why not"),
]


SPACES = [
    ("auto", "Auto", "Decide from the cameras and the images"),
    ("bounded", "Bounded", "A lone object"),
    ("forward-facing", "Forward-Facing", "A scene that all the cameras face from one side"),
    ("unbounded", "Unbounded", "A subject with its surroundings, at any distance. Needs Fast Grid or Gaussian Splats"),
]


BACKGROUNDS = [
    ("auto", "Auto", "Decide from the images and the masks"),
    ("transparent", "Transparent", "The images' alpha tells the subject from the background"),
    ("masks", "Cut Out by Masks", "The masks outline the subject, and the rest is transparent"),
    ("colour", "Flat Colour", "The subject stands in front of one colour, which becomes transparent"),
    ("scene", "Part of the Scene", "Reconstruct everything that the images show"),
]


UPS = [
    ("auto", "Auto", "Decide from how the cameras were held"),
    *((axis, axis.upper(), f"The dataset's {axis} axis points up") for axis in ("+x", "+y", "+z", "-x", "-y", "-z")),
    ("direction", "Direction", "Any direction in the dataset's coordinates"),
]


class TrainProperties:
    preset: enum_property("Method", "The kind of field to train", PRESETS, DEFAULTS.preset)
    dataset: folder_property("Dataset", "What to train on. A capture fills this in, or choose a dataset made elsewhere")
    length: enum_property("Length", "How long to train", LENGTHS, "default")
    seconds: int_property("Seconds", "How long to train, loading and saving included", DEFAULT_SECONDS[DEFAULTS.preset])
    steps: int_property("Steps", "How many steps to train for", PAPER_STEPS["synthetic"])
    limit_splats: bool_property("Max Splats", "Cap the number of splats, which otherwise follows the time and memory")
    max_splats: int_property("Splats", "The most splats that the run may have", 200_000, *SPLAT_COUNT_RANGE)
    downscale: int_property("Downscale", "Divide the images' width and height by this", DEFAULTS.downscale)
    device: enum_property("Device", "Auto takes CUDA where it works, else the CPU", DEVICES, DEFAULTS.device)
    space: enum_property("Space", "The kind of scene that the dataset shows", SPACES, DEFAULTS.space)
    dataset_background: enum_property("Background", "What lies behind the subject", BACKGROUNDS, DEFAULTS.background)
    key_colour: FloatVectorProperty(
        name="Colour", description="The background's colour", subtype="COLOR_GAMMA", default=(1, 1, 1), min=0, max=1
    )
    up: enum_property("Up", "Which way is up in the dataset, for orbits and upright results", UPS, DEFAULTS.up)
    up_direction: FloatVectorProperty(name="Direction", description="Up in the dataset", default=(0, 0, 1))
    keep_bad_views: bool_property("Keep Bad Views", "Also train on views that disagree with all the others")

    def to_train_settings(self) -> TrainSettings:
        length = {} if self.length == "default" else {self.length: getattr(self, self.length)}
        colour = "#" + bytes(round(255 * channel) for channel in self.key_colour).hex()
        return TrainSettings(
            preset=self.preset,
            downscale=self.downscale,
            device=self.device,
            space="auto" if self.preset == "paper" else self.space,  # the panel greys it out
            background=colour if self.dataset_background == "colour" else self.dataset_background,
            up=",".join(map(str, self.up_direction)) if self.up == "direction" else self.up,
            keep_bad_views=self.keep_bad_views,
            max_splats=self.max_splats if self.preset == "splats" and self.limit_splats else None,
            **length,
        )
