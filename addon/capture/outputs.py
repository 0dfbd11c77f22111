"""The files of a capture: where each goes, and writing those that are not rendered."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ...backend.config.capture import CaptureSettings
from ...datasets.cameras import Array, Camera
from ...datasets.dataset import Dataset, PointCloud, View
from ...datasets.files import replacing
from ...datasets.synthetic import image_path, transforms_path, write_synthetic
from ...datasets.writers import write_dataset
from .png import is_whole_png

NO_POINTS = PointCloud(np.empty((0, 3)), np.empty((0, 3), np.uint8))


@dataclass(frozen=True)
class Shot:
    split: str
    number: int
    camera: Camera
    image: Path
    passes: dict[str, Path]

    @property
    def files(self) -> list[Path]:
        return [self.image, *self.passes.values()]


@dataclass(frozen=True)
class Outputs:
    """Each further format has a folder, because tools choose their format by the files that they find side by side."""

    folder: Path
    cameras: dict[str, list[Camera]]
    dataset_to_scene: Array
    settings: CaptureSettings

    @property
    def shots(self) -> list[Shot]:
        """Training views first."""
        places = {name: self.folder / name for name in self.settings.passes if name != "points"}
        return [
            Shot(
                split,
                number,
                camera,
                image_path(self.folder, split, number),
                {name: image_path(place, split, number) for name, place in places.items()},
            )
            for split, cameras in self.cameras.items()
            for number, camera in enumerate(cameras)
        ]

    @property
    def needs_points(self) -> bool:
        """Splat trainers cannot start from a COLMAP model that has none."""
        return "points" in self.settings.passes or "colmap" in self.settings.formats

    def dataset(self) -> Dataset:
        """Masks are left out: to a trainer, a mask's black means "ignore this", and the emptiness would go unlearnt."""
        splits: dict[str, list[View]] = {split: [] for split in self.cameras}
        for shot in self.shots:
            splits[shot.split].append(View(shot.camera, shot.image, depth=shot.passes.get("depth")))
        return Dataset(splits, self.dataset_to_scene)

    def planned_files(self) -> list[str]:
        """The writers name theirs in a rehearsal, which also refuses cameras that a format cannot hold."""
        with TemporaryDirectory() as folder:
            rehearsal = replace(self, folder=Path(folder))
            paths = [path for shot in rehearsal.shots for path in shot.files]
            paths += [copy for format in self.settings.formats for copy in rehearsal._copies(format).values()]
            paths += rehearsal._write_cameras(NO_POINTS if self.needs_points else None)
            return list(dict.fromkeys(path.relative_to(folder).as_posix() for path in paths))

    def offer_training_views(self) -> None:
        """Once they are all there, training can begin while the rest is rendered."""
        views = [replace(view, depth=None) for view in self.dataset().splits["train"]]
        if not transforms_path(self.folder, "train").exists() and all(is_whole_png(view.image) for view in views):
            write_synthetic(self.folder, Dataset({"train": views}, self.dataset_to_scene))

    def write(self, points: PointCloud | None) -> None:
        for format in self.settings.formats:
            for source, copy in self._copies(format).items():
                with replacing(copy) as draft:
                    shutil.copyfile(source, draft)
        self._write_cameras(points)

    def _copies(self, format: str) -> dict[Path, Path]:
        """In one flat folder, as some tools keep only the last part of an image's name."""
        copies = {}
        for shot in self.shots:
            name = f"{shot.split}_{shot.number:04}.png"
            copies[shot.image] = self.folder / format / "images" / name
            if format == "nerfstudio" and "depth" in shot.passes:
                copies[shot.passes["depth"]] = self.folder / format / "depth" / name
        return copies

    def _write_cameras(self, points: PointCloud | None) -> list[Path]:
        dataset, written = replace(self.dataset(), points=points), []
        for format in self.settings.formats:
            copies = self._copies(format)
            splits = {
                split: [
                    View(view.camera, copies[view.image], depth=view.depth and copies.get(view.depth)) for view in views
                ]
                for split, views in dataset.splits.items()
            }
            written += write_dataset(self.folder / format, replace(dataset, splits=splits), format)
        return written + write_synthetic(self.folder, dataset)
