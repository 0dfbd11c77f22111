"""The files that a scene depends on: finding missing ones, and detecting changes."""

import glob
import hashlib
import re
from collections.abc import Iterator
from importlib import import_module
from pathlib import Path
from urllib.parse import unquote

import bpy

from ...datasets.errors import UserError
from ...datasets.files import read_json
from .contents import SceneContents
from .loading import USD_SUFFIXES
from .shading import rendered_nodes


def missing_files(scene: bpy.types.Scene, contents: SceneContents) -> list[str]:
    """Return missing linked libraries and textures that the render needs. Blender would leave holes or show pink."""
    images = {node.image for node in rendered_nodes(scene, contents) if getattr(node, "image", None)}
    on_disk = [image for image in images if image.source != "GENERATED" and not image.packed_files]
    paths = [bpy.path.abspath(image.filepath, library=image.library) for image in on_disk]
    paths += [bpy.path.abspath(library.filepath) for library in bpy.data.libraries if library.is_missing]
    return sorted({path for path in paths if not _matching_files(path)})


def unread_colour_files(path: Path) -> list[str]:
    """Return the names of the files that hold a model's colours, if Blender could read none of them."""
    if path.suffix.lower() == ".obj":
        *named, _ = libraries = list(_sidecar_files(path))
        return [] if any(library.is_file() for library in libraries) else [library.name for library in named]
    if path.suffix.lower() == ".ply":  # Blender's importer ignores textures
        with path.open("rb") as file:
            header = file.read(2**12).partition(b"end_header")[0].decode(errors="replace")
        return re.findall(r"^comment TextureFile (.*\S)", header, re.MULTILINE)
    return []


def fingerprint(path: Path, remedies: list[str]) -> str:
    """Hash the loaded scene's file, every file that it depends on, and the `remedies` that change its images.

    Only contents are hashed, because paths differ between the machines of a render farm.
    """
    named = [*bpy.utils.blend_paths(absolute=True), *map(str, _sidecar_files(path))]
    files = {path, *(file for name in named for file in _matching_files(name))}
    return hashlib.sha256(b"".join(sorted(set(map(_digest, files)))) + "".join(remedies).encode()).hexdigest()


def point_cache_folder(blend: Path) -> Path:
    """Return the folder of a file's cloth, particle and soft body caches. Blender finds it by the file's name."""
    return blend.with_name(f"blendcache_{blend.stem}")


def _sidecar_files(path: Path) -> Iterator[Path]:
    """Yield the files that Blender reads while loading `path` but does not list in `blend_paths`."""
    match path.suffix.lower():
        case ".blend":
            yield from point_cache_folder(path).glob("*.bphys")
        case ".gltf":
            content = read_json(path)
            uris = [part.get("uri", "data:") for kind in ("buffers", "images") for part in content.get(kind, [])]
            yield from (path.parent / unquote(uri) for uri in uris if not uri.startswith("data:"))
        case ".obj":
            with path.open(encoding="utf-8", errors="replace") as lines:
                yield from (path.parent / line[7:].strip().strip('"') for line in lines if line.startswith("mtllib "))
            yield path.with_suffix(".mtl")
        case suffix if suffix in USD_SUFFIXES:
            yield from _usd_layers(path)


def _usd_layers(path: Path) -> list[Path]:
    """Return the files that a USD stage is composed of. A Blender without USD's Python module gives none."""
    getattr(bpy.utils, "expose_bundled_modules", lambda: None)()
    try:
        stage = import_module("pxr.Usd").Stage.Open(str(path))
    except ImportError:
        return []
    return [Path(layer.realPath) for layer in stage.GetUsedLayers() if layer.realPath]


def _matching_files(path: str) -> list[Path]:
    """Return the existing files that `path` stands for. A UDIM image's path matches several."""
    pattern = re.sub("<UDIM>|<UVTILE>", "*", glob.escape(path))
    return [file for file in map(Path, glob.glob(pattern)) if file.is_file()]  # noqa: PTH207


def _digest(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise UserError(
            f"Cannot read {path}, which the scene uses: {error.strerror}.", "Check its permissions."
        ) from error
