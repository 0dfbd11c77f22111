"""Errors and notices worded for the panel, where a hint names a control and not a command-line option."""

from ..datasets.errors import Message

# A hint that names any other setting is left out, since the panel has no control for it.
CONTROLS = {
    "allow_missing": "Allow Missing Files (under Rendering)",
    "background": "Background",
    "device": "Device",
    "device auto": "Device: Auto",
    "device cpu": "Device: CPU",
    "downscale": "Downscale",
    "inspect": "the camera button beside Dataset",
    "keep_bad_views": "Keep Bad Views",
    "length": "Length",
    "max_splats": "Max Splats",
    "preset": "Method",
    "preset fast": "Method: Fast Grid",
    "preset splats": "Method: Gaussian Splats",
    "run_scripts": "Auto Run Python Scripts (in the preferences)",
    "seconds": "Fitting Time",
    "show_surroundings": "Show Other Objects (under Rendering)",
    "space": "Space",
    "space unbounded": "Space: Unbounded",
}


def for_the_panel(text: str) -> str:
    """Spell the settings in a message's hints as the panel's controls. Plain text is returned unchanged."""
    return text.spelt(CONTROLS.get) if isinstance(text, Message) else text
