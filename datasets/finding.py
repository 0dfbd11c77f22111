"""Finding a dataset's files by names that were written on another system."""

import os
import re
import unicodedata
from pathlib import Path, PureWindowsPath

IMAGE_SUFFIXES = (".png", ".jpg", ".jpeg", ".tif", ".tiff", ".webp", ".bmp", ".tga", ".exr", ".jp2", ".avif")


class Finder:
    """Paths below one folder, matched as Windows and macOS would: in any letter case and Unicode form."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self._listings: dict[Path, dict[str, str]] = {}

    def file(self, *names: str) -> Path | None:
        """The first of `names` that exists. Either slash separates folders."""
        spellings = [name.replace("\\", "/") for name in names]
        for spelling in spellings:
            if _is_file(self.folder / spelling):
                return self.folder / spelling
        for spelling in spellings:
            parts = [part for part in spelling.split("/") if part not in ("", ".")]
            # An absolute path is from where the dataset was made. Some tail of it leads from where it is now.
            for start in range(len(parts) if PureWindowsPath(spelling).root else 1):
                if _is_file(path := self._respelled(parts[start:])):
                    return path
        return None

    def expected(self, name: str) -> Path:
        """The file, or where it should be."""
        return self.file(name) or self.folder / name.replace("\\", "/")

    def image(self, name: str) -> Path:
        """The image, or where it should be. Its name may lack the suffix."""
        suffixed = [name + suffix for suffix in IMAGE_SUFFIXES]
        names = [name, *suffixed] if name.lower().endswith(IMAGE_SUFFIXES) else [*suffixed, name]
        return self.file(*names) or self.expected(names[0])

    def mask_of(self, name: str) -> Path | None:
        """By COLMAP's convention, masks/NAME.png, with or without the image's own suffix."""
        stem = name.rpartition(".")[0]
        return self.file(f"masks/{name}.png", f"masks/{stem}.png", f"masks/{name}")

    def _respelled(self, parts: list[str]) -> Path:
        path = self.folder
        for part in parts:
            if path not in self._listings:
                entries = sorted(path.iterdir()) if os.path.isdir(path) else []  # noqa: PTH112
                self._listings[path] = {folded(entry.name): entry.name for entry in entries}
            path = path / self._listings[path].get(folded(part), part)
        return path


def folded(name: str) -> str:
    """The same for names that some file system takes for one."""
    return unicodedata.normalize("NFC", name).casefold()


def photos_in(folder: Path) -> list[Path]:
    """In the order of their names, without file managers' hidden files."""
    return sorted(path for path in folder.glob("[!.]*") if path.suffix.lower() in IMAGE_SUFFIXES)


def image_folders(folder: Path) -> dict[int, Path]:
    """`images` and its reductions like `images_4`, by their factors."""
    names = (re.fullmatch(r"images(?:_(\d+))?", path.name, re.I) for path in sorted(folder.glob("*")) if path.is_dir())
    return {int(name[1] or 1): folder / name[0] for name in names if name}


def _is_file(path: Path) -> bool:
    return os.path.isfile(path)  # noqa: PTH113  Path.is_file raises on a name that is too long
