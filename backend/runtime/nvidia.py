"""The NVIDIA card as its driver reports it, whatever torch can see. Standard library only."""

import shutil
from dataclasses import dataclass

from .processes import run_briefly

TOOL = "nvidia-smi"  # comes with the driver, on the PATH


@dataclass(frozen=True)
class Card:
    name: str
    capability: float  # CUDA's number for the card's generation
    driver: str


def has_driver() -> bool:
    """Starts no process."""
    return shutil.which(TOOL) is not None


def newest_card() -> Card | None:
    """None also for a driver that is broken, or too old to answer the question, and so too old for torch."""
    ended = run_briefly([TOOL, "--query-gpu=name,compute_cap,driver_version", "--format=csv,noheader"], 30)
    try:
        rows = [line.rsplit(", ", 2) for line in ended.stdout.strip().splitlines()]
        cards = [Card(name, float(capability), driver) for name, capability, driver in rows]
    except ValueError:
        return None
    return max(cards, key=lambda card: card.capability, default=None)
