"""The files of a capture: their paths, and writing the ones that are not rendered."""

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from ...backend.config.capture import CaptureSettings
from ...datasets.cameras import Array, Camera
from ...datasets.dataset import Dataset, PointCloud, View
from ...datasets.files import atomic_write
from ...datasets.formats.nerf_synthetic import image_path, transforms_path, write_synthetic
from ...datasets.formats.write import write_dataset
from .png import is_complete_png

NO_POINTS = PointCloud(np.empty((0, 3)), np.empty((0, 3), np.uint8))


@dataclass(frozen=True)
class PlannedView:
    """A view to render, with the paths of its image and of its passes."""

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
    """The layout of a capture's folder.

    NeRF-synthetic is at the top. Each extra format has a subfolder, because other tools detect the format from the
    files that they find in a folder.
    """

    folder: Path
    cameras: dict[str, list[Camera]]
    dataset_to_scene: Array
    settings: CaptureSettings

    @property
    def views(self) -> list[PlannedView]:
        """All views of the capture, with the training views first."""
        pass_folders = {name: self.folder / name for name in self.settings.passes if name != "points"}
        return [
            PlannedView(
                split,
                number,
                camera,
                image_path(self.folder, split, number),
                {name: image_path(folder, split, number) for name, folder in pass_folders.items()},
            )
            for split, cameras in self.cameras.items()
            for number, camera in enumerate(cameras)
        ]

    @property
    def needs_points(self) -> bool:
        """Whether to write a point cloud. COLMAP models need one, because Gaussian splatting is initialised from it."""
        return "points" in self.settings.passes or "colmap" in self.settings.formats

    def dataset(self) -> Dataset:
        """Return the capture as a dataset without masks.

        Trainers ignore the pixels where a mask is black, so with masks they would never learn that space is empty.
        """
        splits: dict[str, list[View]] = {split: [] for split in self.cameras}
        for view in self.views:
            splits[view.split].append(View(view.camera, view.image, depth=view.passes.get("depth")))
        return Dataset(splits, self.dataset_to_scene)

    def planned_files(self) -> list[str]:
        """Return the relative path of every file that the finished capture will have.

        The camera files are found by a dry run in a temp folder, which also refuses cameras that a format cannot store.
        """
        with TemporaryDirectory() as folder:
            dry_run = replace(self, folder=Path(folder))
            paths = [path for view in dry_run.views for path in view.files]
            paths += [copy for format in self.settings.formats for copy in dry_run._image_copies(format).values()]
            paths += dry_run._write_cameras(NO_POINTS if self.needs_points else None)
            return list(dict.fromkeys(path.relative_to(folder).as_posix() for path in paths))

    def write_training_transforms(self) -> None:
        """Write the training split's transforms once its images exist, so that training can start early."""
        views = [replace(view, depth=None) for view in self.dataset().splits["train"]]
        if not transforms_path(self.folder, "train").exists() and all(is_complete_png(view.image) for view in views):
            write_synthetic(self.folder, Dataset({"train": views}, self.dataset_to_scene))

    def write(self, points: PointCloud | None) -> None:
        """Copy the images into each extra format's folder, and write all camera files."""
        for format in self.settings.formats:
            for source, copy in self._image_copies(format).items():
                with atomic_write(copy) as temp_path:
                    shutil.copyfile(source, temp_path)
        self._write_cameras(points)

    def _image_copies(self, format: str) -> dict[Path, Path]:
        """Map each image to its copy for `format`. The folder is flat, because some tools keep only base names."""
        copies = {}
        for view in self.views:
            name = f"{view.split}_{view.number:04}.png"
            copies[view.image] = self.folder / format / "images" / name
            if format == "nerfstudio" and "depth" in view.passes:
                copies[view.passes["depth"]] = self.folder / format / "depth" / name
        return copies

    def _write_cameras(self, points: PointCloud | None) -> list[Path]:
        dataset, written = replace(self.dataset(), points=points), []
        for format in self.settings.formats:
            copies = self._image_copies(format)
            splits = {
                split: [
                    View(view.camera, copies[view.image], depth=view.depth and copies.get(view.depth)) for view in views
                ]
                for split, views in dataset.splits.items()
            }
            written += write_dataset(self.folder / format, replace(dataset, splits=splits), format)
        return written + write_synthetic(self.folder, dataset)
