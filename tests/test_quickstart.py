"""Finding the Pythons for the backend and for bpy. Shell scripts stand in for them, and nothing is downloaded."""

import os
import sys
import tomllib
from dataclasses import replace
from importlib import import_module
from pathlib import Path

import pytest

from nerfsmith.addon.setup.machine import PYTHONS

ROOT = Path(__file__).parents[1]


@pytest.fixture
def quickstart(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "tools")
    return import_module("quickstart")


@pytest.fixture
def add_program(quickstart, monkeypatch, tmp_path):
    """Begin a machine with only Python 3.15 and no network. The result puts a program on its PATH."""
    if os.name == "nt":
        pytest.skip("needs a POSIX shell")

    def add(name, version="", condition="true"):
        """The program answers as a Python does, and makes a copy of itself when asked for an environment."""
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        make = 'for last; do :; done; /bin/mkdir -p "$last/bin"; /bin/cp "$0" "$last/bin/python"'
        answer = f"""echo '["{version}", "{path}"]'"""
        path.write_text(f'#!/bin/sh\n{condition} || exit 127\nif [ "$1" = -m ]; then {make}; else {answer}; fi\n')
        path.chmod(0o755)
        return path

    monkeypatch.setenv("PATH", os.pathsep.join([str(tmp_path), str(tmp_path / "later")]))
    monkeypatch.setattr(sys, "executable", str(add("python3", "3.15")))
    monkeypatch.setattr("pythons.DOWNLOADS", tmp_path / "downloads")
    monkeypatch.setattr(quickstart, "download_python", lambda version: None)
    monkeypatch.setattr(quickstart, "BACKEND", replace(quickstart.BACKEND, folder=tmp_path / "venv"))
    monkeypatch.setattr(quickstart, "BLENDER", replace(quickstart.BLENDER, folder=tmp_path / "venv" / "blender"))
    return add


def versions_for(quickstart, command, *options):
    """The Python version of each environment that the command would use."""
    environments = quickstart.create_environments(command, list(options))
    return [next(v for v in each.versions if quickstart.path_if_version([each.python], v)) for each in environments]


def test_each_part_gets_the_newest_python_that_it_runs_on(quickstart, add_program):
    for version in ("3.11", "3.12", "3.13", "3.14"):
        add_program(f"python{version}", version)
    assert versions_for(quickstart, "zip") == ["3.13"]
    assert versions_for(quickstart, "test") == ["3.14", "3.13"]


def test_a_working_environment_is_kept_when_a_newer_python_comes(quickstart, add_program):
    add_program("python3.11", "3.11")
    assert versions_for(quickstart, "demo") == ["3.11", "3.11"]
    add_program("python3.14", "3.14")
    assert versions_for(quickstart, "demo") == ["3.11", "3.11"]


def test_pythons_are_found_in_pyenv_behind_a_broken_one_and_among_the_downloads(quickstart, add_program):
    shim = add_program("python3.13", "3.13", condition='[ "$PYENV_VERSION" = 3.13 ]')
    add_program("python3.12", "3.12", condition="false")
    later = add_program("later/python3.12", "3.12")
    downloaded = add_program("downloads/cpython-3.14.8-linux/bin/python3", "3.14")
    add_program("python3.11", "3.15")
    found = [quickstart.find_python([version]) for version in ("3.14", "3.13", "3.12", "3.11")]
    assert found == [downloaded, shim, later, None]


def test_missing_pythons_are_downloaded(quickstart, add_program, monkeypatch):
    monkeypatch.setattr(quickstart, "download_python", lambda version: add_program(f"new/{version}", version))
    assert versions_for(quickstart, "demo") == ["3.14", "3.13"]


def test_with_only_python_3_15_the_user_is_told_what_to_install(quickstart, add_program):
    with pytest.raises(SystemExit, match=r"Install Python 3\.14 beside"):
        versions_for(quickstart, "demo")


def test_a_python_without_bpy_is_told_the_ways_forward_and_can_still_train(quickstart, add_program):
    add_program("python3.12", "3.12")
    with pytest.raises(SystemExit, match=r"3\.13 or 3\.11.*--blender"):
        versions_for(quickstart, "demo")
    assert versions_for(quickstart, "install") == versions_for(quickstart, "demo", "--blender=b") == ["3.12"]
    add_program("blender")
    assert versions_for(quickstart, "demo") == ["3.12"]
    with pytest.raises(SystemExit, match=r"Install Python 3\.13"):
        versions_for(quickstart, "test")


def test_every_file_names_the_same_pythons(quickstart):
    assert list(quickstart.BACKEND.versions) == [f"{major}.{minor}" for major, minor in reversed(PYTHONS)]
    assert (ROOT / ".python-version").read_text().strip() == quickstart.BACKEND.versions[0]
    required = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["requires-python"]
    assert required == f">=3.{PYTHONS[0][1]},<3.{PYTHONS[-1][1] + 1}"
