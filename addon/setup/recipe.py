"""A description of the environment that this extension needs.

An environment stores the recipe that it was installed from, and is stale if that differs from the extension's.
"""

import hashlib
import os
import sys
import tomllib
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Self

from ...datasets.errors import UserError
from ...datasets.files import read_json, write_json

ROOT = Path(__file__).parents[2]
SOURCE_FILES = ("pyproject.toml", "README.md", "LICENSE", "py.typed", "__init__.py", "__main__.py")
SOURCE_FOLDERS = ("addon", "backend", "datasets")
RECIPE_FILE = "nerfsmith-recipe.json"


@dataclass(frozen=True)
class Recipe:
    version: str
    source: str  # a hash of the source files, as two builds of the extension may share a version
    interpreter: str  # the path of Blender's Python; an environment links to it, and breaks if Blender moves
    python: str
    torch: str
    requirements: list[str]

    @classmethod
    def wanted(cls) -> Self:
        """Return the recipe for this extension and the running Python."""
        project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
        pins = dict(line.split("==") for line in (ROOT / "constraints.txt").read_text("utf-8").split())
        digest = hashlib.sha256()
        for path in source_files():
            digest.update(path.as_posix().encode() + b"\0" + (ROOT / path).read_bytes())
        interpreter, python = os.path.realpath(sys.executable), "{}.{}".format(*sys.version_info)
        return cls(project["version"], digest.hexdigest(), interpreter, python, pins["torch"], project["dependencies"])

    @classmethod
    def installed(cls, environment: Path) -> Self | None:
        """Return the environment's stored recipe, or None if its libraries were never completely installed."""
        try:
            return cls(**read_json(environment / RECIPE_FILE))
        except (UserError, TypeError):
            return None

    def save(self, environment: Path) -> None:
        write_json(environment / RECIPE_FILE, asdict(self))

    def has_same_libraries(self, other: Self | None) -> bool:
        """Return whether an environment installed from `other` can be updated to this recipe without a download."""
        return other is not None and self._libraries == other._libraries

    @property
    def _libraries(self) -> tuple[str, ...]:
        return (self.python, self.torch, *self.requirements)


def source_files() -> list[Path]:
    """Return the files from which the backend is installed, relative to the extension's root."""
    inside = (path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*.py"))
    return [*map(Path, SOURCE_FILES), *sorted(path.relative_to(ROOT) for path in inside)]
