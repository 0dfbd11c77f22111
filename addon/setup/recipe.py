"""What this extension needs of its environment. The environment keeps a copy, by which it is known to be stale."""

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
RECORD = "nerfsmith-recipe.json"


@dataclass(frozen=True)
class Recipe:
    version: str
    source: str  # a hash, as two builds of the extension may share a version
    interpreter: str  # an environment only points at it, so stops working when Blender moves
    python: str
    torch: str
    requirements: list[str]

    @classmethod
    def wanted(cls) -> Self:
        project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
        pins = dict(line.split("==") for line in (ROOT / "constraints.txt").read_text("utf-8").split())
        digest = hashlib.sha256()
        for path in source_files():
            digest.update(path.as_posix().encode() + b"\0" + (ROOT / path).read_bytes())
        interpreter, python = os.path.realpath(sys.executable), "{}.{}".format(*sys.version_info)
        return cls(project["version"], digest.hexdigest(), interpreter, python, pins["torch"], project["dependencies"])

    @classmethod
    def recorded(cls, environment: Path) -> Self | None:
        """None unless the environment's libraries were installed to the end."""
        try:
            return cls(**read_json(environment / RECORD))
        except (UserError, TypeError):
            return None

    def record(self, environment: Path) -> None:
        write_json(environment / RECORD, asdict(self))

    def shares_libraries(self, other: Self | None) -> bool:
        """Whether the other's environment becomes this one's without a download."""
        return other is not None and self._libraries == other._libraries

    @property
    def _libraries(self) -> tuple[str, ...]:
        return (self.python, self.torch, *self.requirements)


def source_files() -> list[Path]:
    """The backend that ships in the extension, relative to its root."""
    inside = (path for folder in SOURCE_FOLDERS for path in (ROOT / folder).rglob("*.py"))
    return [*map(Path, SOURCE_FILES), *sorted(path.relative_to(ROOT) for path in inside)]
