"""Imports run one way, and what the add-on shares with the backend stays light."""

import ast
import itertools
import re
import sys
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
BLENDER = {
    "addon_utils",
    "bl_math",
    "bl_ui",
    "blf",
    "bmesh",
    "bpy",
    "bpy_extras",
    "gpu",
    "gpu_extras",
    "imbuf",
    "mathutils",
}
BUNDLED = {"numpy", "OpenImageIO", "PyOpenColorIO", "openvdb", "pyopenvdb"}
BACKEND_ORDER = (
    *("config", "runtime", "protocol", "core", "io", "data", "fields"),
    *("runs", "render", "train", "jobs", "server", "api", "cli"),
)
PUBLISHED_AS = {"OpenEXR": "openexr", "PIL": "pillow", "skimage": "scikit_image"}


def imports_of(path):
    """The names of outside packages, and the paths of the project's own files."""
    outside, own = set(), set()
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Import):
            outside |= {alias.name.split(".")[0] for alias in node.names}
        elif isinstance(node, ast.ImportFrom) and node.level == 0:
            outside.add(node.module.split(".")[0])
        elif isinstance(node, ast.ImportFrom):
            base = path.parents[node.level - 1].joinpath(*(node.module or "").split("."))
            candidates = [base.with_suffix(".py"), base / "__init__.py", *(base / f"{a.name}.py" for a in node.names)]
            own |= {candidate for candidate in candidates if candidate.is_file()}
    return outside, own


def reach(package):
    outside, seen, waiting = set(), set(), set((ROOT / package).rglob("*.py"))
    while waiting:
        seen.add(path := waiting.pop())
        names, own = imports_of(path)
        outside |= names
        waiting |= own - seen
    return outside - sys.stdlib_module_names, {path.relative_to(ROOT).parts[0] for path in seen}


@pytest.mark.parametrize(("package", "allowed"), [("datasets", {"numpy"}), ("addon", BUNDLED | BLENDER)])
def test_needs_only_what_blender_bundles(package, allowed):
    outside, _ = reach(package)
    assert "numpy" in outside
    assert outside <= allowed


def test_backend_never_imports_blender():
    outside, packages = reach("backend")
    assert "torch" in outside
    assert not outside & BLENDER
    assert packages == {"backend", "datasets"}


def test_no_files_import_each_other_in_a_circle():
    files = [path for package in ("addon", "backend", "datasets") for path in (ROOT / package).rglob("*.py")]
    needs = {
        path: {own for own in imports_of(path)[1] if own.parent not in path.parents or own.stem != "__init__"}
        for path in files
    }
    assert set(TopologicalSorter(needs).static_order()) >= set(files)


def test_each_backend_folder_imports_only_from_those_before_it():
    assert {path.name for path in (ROOT / "backend").glob("[!_.]*")} == set(BACKEND_ORDER)
    for number, folder in enumerate(BACKEND_ORDER):
        for path in (ROOT / "backend" / folder).rglob("*.py"):
            imported = (own.relative_to(ROOT).parts for own in imports_of(path)[1])
            assert {parts[1] for parts in imported if parts[0] == "backend"} <= set(BACKEND_ORDER[: number + 1]), path


def test_the_tests_mirror_the_backends_folders():
    folders = {path.parent.relative_to(ROOT / "tests") for path in (ROOT / "tests" / "backend").rglob("test_*.py")}
    assert Path("backend") not in folders and all((ROOT / folder).is_dir() for folder in folders)


def test_datasets_stand_alone():
    assert reach("datasets")[1] == {"datasets"}


def test_the_declared_dependencies_are_those_that_the_backend_imports():
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]
    required, optional = (
        {re.split(r"[^\w-]", line)[0].replace("-", "_") for line in lines}
        for lines in (project["dependencies"], itertools.chain(*project["optional-dependencies"].values()))
    )
    imported = {PUBLISHED_AS.get(name, name) for name in reach("backend")[0]}
    assert imported - optional == required
