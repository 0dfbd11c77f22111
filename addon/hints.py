"""Errors and notices in the panel's words: a hint names a control where the command line names an option."""

from ..datasets.errors import Message

# A hint that names any other setting is left out, since the panel has no control for it.
CONTROLS = {
    "allow_missing": "Allow Missing Files (under Rendering)",
    "device": "Device",
    "device auto": "Device: Auto",
    "device cpu": "Device: CPU",
    "downscale": "Downscale",
    "inspect": "the camera button beside Dataset",
    "length": "Length",
    "preset": "Method",
    "preset fast": "Method: Fast Grid",
    "run_scripts": "Auto Run Python Scripts (in the preferences)",
}


def for_the_panel(text: str) -> str:
    return text.spelt(CONTROLS.get) if isinstance(text, Message) else text
