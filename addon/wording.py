"""Advice that is worded for the command line, in the panel's words."""

from ..datasets.splits import OPTING_OUT

UNSAVED = "Stopped without saving"  # how training begins its last notice, if so
# Whole phrases, so that a name which looks like an option stays as it is.
PHRASES = {
    OPTING_OUT: "",
    " (--allow-missing)": " under Rendering",
    "Use --device cpu or --device auto": "Set Device to CPU or Auto",
    "use a larger --downscale or --device cpu": "raise Downscale, or set Device to CPU",
    "; --downscale trains": "; Downscale trains",
    "Use a smaller size, or --downscale": "Use a smaller size",
    "Allow more --seconds or --steps": "Choose a greater Length",
    "Give a larger --seconds or --steps": "Set Length to Time or Steps",
    " Give its new place with --dataset.": "",
    "Try another --seed, or --precision float32": "Try another Method or Device",
    "with `nerfsmith inspect`, or try another --seed": "with the camera button beside Dataset",
}


def for_the_panel(text: str) -> str:
    for phrase, ours in PHRASES.items():
        text = text.replace(phrase, ours)
    return text
