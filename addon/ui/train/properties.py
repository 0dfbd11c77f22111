"""The Train step's share of the scene's settings."""

from ....backend.config.train import DEFAULT_SECONDS, PAPER_STEPS, TrainSettings
from ..property_kinds import choice_property, count_property, folder_property

TRAIN = TrainSettings()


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
    preset: choice_property("Method", "The kind of field to train", PRESETS, TRAIN.preset)
    dataset: folder_property("Dataset", "What to train on. A capture fills this in, or choose a dataset made elsewhere")
    length: choice_property("Length", "How long to train", LENGTHS, "default")
    seconds: count_property("Seconds", "How long to train, loading and saving included", DEFAULT_SECONDS[TRAIN.preset])
    steps: count_property("Steps", "How many steps to train for", PAPER_STEPS["synthetic"])
    downscale: count_property("Downscale", "Divide the images' width and height by this", TRAIN.downscale)
    device: choice_property("Device", "Auto takes CUDA where it works, else the CPU", DEVICES, TRAIN.device)

    def for_training(self) -> TrainSettings:
        length = {} if self.length == "default" else {self.length: getattr(self, self.length)}
        return TrainSettings(preset=self.preset, downscale=self.downscale, device=self.device, **length)
