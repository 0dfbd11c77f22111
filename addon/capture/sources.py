"""The files that a scene is made of: which are missing, and whether any has changed."""

import glob
import hashlib
import re
from collections.abc import Iterator
from pathlib import Path
from urllib.parse import unquote

import bpy

from ...datasets.errors import UserError
from ...datasets.files import read_json
from .shading import rendered_nodes
from .survey import Survey


def missing_files(scene: bpy.types.Scene, survey: Survey) -> list[str]:
    """Linked libraries, and the textures that the render would use. Blender would leave holes or paint pink."""
    images = {node.image for node in rendered_nodes(scene, survey) if getattr(node, "image", None)}
    on_disk = [image for image in images if image.source != "GENERATED" and not image.packed_files]
    paths = [bpy.path.abspath(image.filepath, library=image.library) for image in on_disk]
    paths += [bpy.path.abspath(library.filepath) for library in bpy.data.libraries if library.is_missing]
    return sorted({path for path in paths if not _files_at(path)})


def fingerprint(path: Path) -> str:
    """Of the loaded scene's file and all that it draws on. By content, as a farm's machines keep them elsewhere."""
    named = [*bpy.utils.blend_paths(absolute=True), *map(str, _companions(path))]
    files = {path, *(file for name in named for file in _files_at(name))}
    return hashlib.sha256(b"".join(sorted(set(map(_digest, files))))).hexdigest()


def point_cache_folder(blend: Path) -> Path:
    """Where Blender keeps a file's cloth, particle and soft body caches. Only the file's name leads there."""
    return blend.with_name(f"blendcache_{blend.stem}")


def _companions(path: Path) -> Iterator[Path]:
    """Files that were read while loading, and that Blender keeps no path of."""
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


def _files_at(path: str) -> list[Path]:
    """A tiled image's path stands for several files."""
    pattern = re.sub("<UDIM>|<UVTILE>", "*", glob.escape(path))
    return [file for file in map(Path, glob.glob(pattern)) if file.is_file()]  # noqa: PTH207


def _digest(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            return hashlib.file_digest(file, "sha256").digest()
    except OSError as error:
        raise UserError(f"Cannot read {path}, which the scene uses: {error.strerror}. Check its rights.") from error
