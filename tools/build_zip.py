"""Build the extension's zip with Blender's own builder, and validate it. The Python must have the bpy module.

python tools/build_zip.py [FOLDER] [--index]

With --index, the folder also gets the index that makes it a repository, from which Blender can install and update.
"""

import argparse
import tomllib
from importlib import import_module
from pathlib import Path
from tempfile import TemporaryDirectory

ROOT = Path(__file__).resolve().parents[1]
SHIPPED_PATTERNS = (
    *("blender_manifest.toml", "pyproject.toml", "constraints.txt", "README.md", "LICENSE", "py.typed", "__*__.py"),
    *(f"{package}/**/*.py" for package in ("addon", "backend", "datasets")),
)


def build_zip(folder: Path) -> Path:
    manifest = tomllib.loads((ROOT / "blender_manifest.toml").read_text("utf-8"))
    archive = folder / "{id}-{version}.zip".format(**manifest)
    folder.mkdir(parents=True, exist_ok=True)
    # The zip is built from a copy of the shipped files, since a clone may also hold its user's datasets and runs.
    with TemporaryDirectory() as source:
        for pattern in SHIPPED_PATTERNS:
            for path in ROOT.glob(pattern):
                (copy := Path(source) / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(path.read_bytes())
        extension_command("build", "--source-dir", source, "--output-filepath", str(archive))
    extension_command("validate", str(archive))
    return archive


def build_index(folder: Path) -> Path:
    """List the folder's zips in index.json for Blender, and in index.html for a browser."""
    extension_command("server-generate", "--repo-dir", str(folder), "--html")
    return folder / "index.json"


def extension_command(*arguments: str) -> None:
    import_module("bpy")  # this puts Blender's own scripts, such as bl_pkg, on the import path
    if import_module("bl_pkg.cli.blender_ext").main(list(arguments)):
        raise RuntimeError("Blender refused the extension. Its message above says why.")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", nargs="?", type=Path, default=ROOT / "dist")
    parser.add_argument("--index", action="store_true")
    options = parser.parse_args()
    print(build_zip(options.folder))
    if options.index:
        print(build_index(options.folder))
