"""Build the extension's zip with Blender's own builder, and validate it. The Python must have the bpy module.

python tools/build_zip.py [FOLDER]
"""

import sys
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
    import_module("bpy")  # this puts Blender's own scripts, such as bl_pkg, on the import path
    extension_command = import_module("bl_pkg.cli.blender_ext").main
    manifest = tomllib.loads((ROOT / "blender_manifest.toml").read_text("utf-8"))
    archive = folder / "{id}-{version}.zip".format(**manifest)
    folder.mkdir(parents=True, exist_ok=True)
    # The zip is built from a copy of the shipped files, since a clone may also hold its user's datasets and runs.
    with TemporaryDirectory() as source:
        for pattern in SHIPPED_PATTERNS:
            for path in ROOT.glob(pattern):
                (copy := Path(source) / path.relative_to(ROOT)).parent.mkdir(parents=True, exist_ok=True)
                copy.write_bytes(path.read_bytes())
        build_arguments = ["build", "--source-dir", source, "--output-filepath", str(archive)]
        if extension_command(build_arguments) or extension_command(["validate", str(archive)]):
            raise RuntimeError("Blender refused the extension. Its message above says why.")
    return archive


if __name__ == "__main__":
    print(build_zip(Path(sys.argv[1]) if sys.argv[1:] else ROOT / "dist"))
