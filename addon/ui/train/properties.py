"""The scene settings of the Train step."""

from ....backend.config.train import DEFAULT_SECONDS, PAPER_STEPS, TrainSettings
from ..property_helpers import enum_property, folder_property, int_property

DEFAULTS = TrainSettings()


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


DEVICES = [
    ("auto", "Auto", "An NVIDIA GPU where one works, else the CPU"),
    ("cpu", "CPU", "The processor, even if there is a GPU"),
    ("cuda", "CUDA", "An NVIDIA GPU, or else an error that says why not"),
]


class TrainProperties:
    preset: enum_property("Method", "The kind of field to train", PRESETS, DEFAULTS.preset)
    dataset: folder_property("Dataset", "What to train on. A capture fills this in, or choose a dataset made elsewhere")
    length: enum_property("Length", "How long to train", LENGTHS, "default")
    seconds: int_property("Seconds", "How long to train, loading and saving included", DEFAULT_SECONDS[DEFAULTS.preset])
    steps: int_property("Steps", "How many steps to train for", PAPER_STEPS["synthetic"])
    downscale: int_property("Downscale", "Divide the images' width and height by this", DEFAULTS.downscale)
    device: enum_property("Device", "Auto takes CUDA where it works, else the CPU", DEVICES, DEFAULTS.device)

    def to_train_settings(self) -> TrainSettings:
        length = {} if self.length == "default" else {self.length: getattr(self, self.length)}
        return TrainSettings(preset=self.preset, downscale=self.downscale, device=self.device, **length)
