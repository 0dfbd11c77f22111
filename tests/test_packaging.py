"""What pip and Blender install is whole, and nothing more."""

import json
import shutil
import subprocess
import sys
import tomllib
import zipfile
from pathlib import Path

import pytest

from nerfsmith.addon.setup.recipe import ROOT, source_files

PYPROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
MANIFEST = tomllib.loads((ROOT / "blender_manifest.toml").read_text("utf-8"))


def test_the_list_of_packages_is_complete():
    folders = {".".join(("nerfsmith", *path.parent.parts)) for path in source_files()}
    assert sorted(PYPROJECT["tool"]["setuptools"]["packages"]) == sorted(folders)


def test_the_extension_and_the_package_have_one_version():
    assert MANIFEST["version"] == PYPROJECT["project"]["version"]


def test_the_source_that_the_set_up_copies_is_all_that_the_folders_hold():
    files = (path for name in ("addon", "backend", "datasets") for path in (ROOT / name).rglob("*") if path.is_file())
    assert [path for path in files if path.suffix not in (".py", ".pyc") and not path.name.startswith(".")] == []


@pytest.mark.slow
def test_a_wheel_holds_one_package_that_works_away_from_the_clone(tmp_path, balls_dataset):
    for path in source_files():
        (tmp_path / "source" / path).parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(ROOT / path, tmp_path / "source" / path)
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    subprocess.run([sys.executable, "-m", "pip", "wheel", *offline, "./source"], cwd=tmp_path, check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        tops = {name.split("/")[0] for name in wheel.namelist()}
        wheel.extractall(tmp_path / "site")
    assert tops == {"nerfsmith", f"nerfsmith-{MANIFEST['version']}.dist-info"}
    code = "import json, nerfsmith as n, sys; n.train(sys.argv[1], '../run', steps=5); print(json.dumps(n.__file__))"
    place = json.loads(subprocess.check_output([sys.executable, "-c", code, balls_dataset], cwd=tmp_path / "site"))
    assert Path(place).is_relative_to(tmp_path)
