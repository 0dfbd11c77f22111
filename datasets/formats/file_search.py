"""Search for a dataset's files, whose names may have been written on another operating system."""

import os
import re
import unicodedata
from collections import deque
from pathlib import Path, PureWindowsPath

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".tga", ".exr", ".jp2", ".avif")
MASK_FOLDER = re.compile(r"[._]?masks?", re.I)
PASS_WORDS = {"mask", "depth", "disp", "disparity", "normal", "alpha", "albedo", "seg", "segmentation", "thumbnail"}
MAX_SEARCH_DEPTH, MAX_SEARCHED_FOLDERS = 5, 5000
# A subfolder with one of these holds another dataset, or a command's output. Its images have cameras of their own.
OWN_CAMERAS = re.compile(r"transforms(_train)?\.json|poses_bounds\.npy|sparse|.*\.record", re.I)


class FileFinder:
    """A search below one folder that ignores letter case and Unicode form, as Windows and macOS do."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listings: dict[Path, dict[str, str]] = {}

    def find(self, *names: str) -> Path | None:
        """Return the path of the first of `names` that exists, or None. Either slash separates folders."""
        spellings = [name.replace("\\", "/") for name in names]
        for spelling in spellings:
            if _is_file(self.folder / spelling):
                return self.folder / spelling
        for spelling in spellings:
            parts = [part for part in spelling.split("/") if part not in ("", ".")]
            # An absolute path belongs to the machine that made the dataset, so each tail of it is tried below `folder`.
            for start in range(len(parts) if PureWindowsPath(spelling).root else 1):
                if _is_file(path := self._match_on_disk(parts[start:])):
                    return path
        return None

    def find_or_expected(self, name: str) -> Path:
        """Return the file's path if it exists, and otherwise the path where it should be."""
        return self.find(name) or self.folder / name.replace("\\", "/")

    def image_path(self, name: str) -> Path:
        """Return the image's path if it exists, and otherwise where it should be. `name` may lack its suffix."""
        suffixed = [name + suffix for suffix in IMAGE_SUFFIXES]
        names = [name, *suffixed] if name.lower().endswith(IMAGE_SUFFIXES) else [*suffixed, name]
        return self.find(*names) or self.find_or_expected(names[0])

    def _match_on_disk(self, parts: list[str]) -> Path:
        """Join `parts` below the folder, spelling each as the file or folder on disk that matches it, if any does."""
        path = self.folder
        for part in parts:
            if path not in self._listings:
                entries = sorted(path.iterdir()) if os.path.isdir(path) else []  # noqa: PTH112
                self._listings[path] = {normalise_file_name(entry.name): entry.name for entry in entries}
            path = path / self._listings[path].get(normalise_file_name(part), part)
        return path


class ImageIndex:
    """The image files below a dataset's folder, by the folder that holds them."""

    def __init__(self, root: Path) -> None:
        self.root = root
        self.files: dict[Path, list[Path]] = {}
        queue = deque([root])  # The search is breadth first, so that its limits cut off only the remotest folders.
        while queue and len(self.files) < MAX_SEARCHED_FOLDERS:
            folder = queue.popleft()
            _, subfolders, files = next(os.walk(folder), ("", [], []))
            if folder != root and any(map(OWN_CAMERAS.fullmatch, files + subfolders)):
                continue
            self.files[folder] = [folder / name for name in sorted(files) if _is_image_name(name)]
            if len(folder.relative_to(root).parts) < MAX_SEARCH_DEPTH:
                visible = (
                    name for name in subfolders if not name.startswith((".", "__")) or MASK_FOLDER.fullmatch(name)
                )
                queue.extend(folder / name for name in sorted(visible))


def split_reduction(folder_name: str) -> tuple[str, int]:
    """Split a name such as `images_4` into that of the full-size folder, normalised, and the downscale factor."""
    name = normalise_file_name(folder_name)
    match = re.fullmatch(r"(images?|masks?|rgb|photos)_([1-9]\d?)", name)
    return (match[1], int(match[2])) if match else (name, 1)


def is_pass_name(name: str) -> bool:
    """Return whether a file's or folder's name says that it holds masks, depths or the like, and not photos."""
    return any(word.removesuffix("s") in PASS_WORDS for word in re.findall("[a-z]+", name.lower()))


def normalise_file_name(name: str) -> str:
    """Normalise a name's case and Unicode form, so that names which some file system treats as one are equal."""
    return unicodedata.normalize("NFC", name).casefold()


def list_images(folder: Path) -> list[Path]:
    """List the images in `folder` in order of name, without hidden files such as those that file managers leave."""
    return sorted(path for path in folder.glob("*") if _is_image_name(path.name))


def image_folders(folder: Path) -> dict[int, Path]:
    """Return the folder `images` and its downscaled copies such as `images_4`, keyed by downscale factor."""
    matches = (
        re.fullmatch(r"images(?:_(\d+))?", path.name, re.I) for path in sorted(folder.glob("*")) if path.is_dir()
    )
    return {int(match[1] or 1): folder / match[0] for match in matches if match}


def _is_image_name(name: str) -> bool:
    return not name.startswith(".") and name.lower().endswith(IMAGE_SUFFIXES)


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  Path.is_file raises on a name that is too long.
