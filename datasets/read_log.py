"""What a reader has to tell the user: the views that it left out, and the values that it corrected."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

from .dataset import Dataset, summarise_names
from .errors import UserError

Item = TypeVar("Item")

MAX_UNUSABLE_FRACTION = 1 / 3  # With this many views unusable, the fault lies in the whole export.


@dataclass
class ReadLog:
    strict: bool = False  # refuse any unusable view, as where each camera is a frame to render
    notes: list[str] = field(default_factory=list)
    unusable: dict[Path, UserError] = field(default_factory=dict)  # the fault of each view left out, by its image

    def usable(self, images: Sequence[Path], read: Callable[[int], Item]) -> list[Item]:
        """Call `read` with the index of each image, and leave out those for which it raises UserError.

        If too many are left out, the first error is raised.
        """
        items, faults = [], []
        for index, image in enumerate(images):
            try:
                items.append(read(index))
            except UserError as error:
                faults.append((image, error))
        if faults and (self.strict or len(faults) >= MAX_UNUSABLE_FRACTION * len(images)):
            first, count = faults[0][1], f" Of {len(images)} views, {len(faults)} are unusable."
            raise UserError(first.cause + count * (len(faults) > 1), *first.hints) from first
        self.unusable.update(faults)
        return items

    def added_to(self, dataset: Dataset) -> Dataset:
        """Return the dataset with each note once, and with a note that names the views left out."""
        notes = list(dict.fromkeys(self.notes))
        if self.unusable:
            names, first = summarise_names([image.name for image in self.unusable]), next(iter(self.unusable.values()))
            notes.append(f"Unusable views are left out ({len(self.unusable)}): {names}. {first.cause}")
        return replace(dataset, unusable=(*dataset.unusable, *self.unusable)).with_notes(*notes)
