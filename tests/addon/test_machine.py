"""What the set-up decides for machines other than this one."""

import os
import zipfile
from dataclasses import replace

import pytest

from nerfsmith.addon.setup.folders import extended_length, replacing_folder, unpack_wheel
from nerfsmith.addon.setup.machine import Machine, this_machine, torch_build
from nerfsmith.addon.setup.recipe import Recipe
from nerfsmith.addon.setup.tools import ToolError
from nerfsmith.backend.runtime.nvidia import GpuInfo

LINUX = Machine("linux", "x86_64", (2, 28), (3, 11), has_venv=True)
MAC = Machine("darwin", "arm64", (15, 0), (3, 13), has_venv=True)
WINDOWS = Machine("win32", "amd64", (), (3, 11), has_venv=True)


@pytest.mark.parametrize(
    ("system", "card", "requirement", "cuda"),
    [
        ("linux", None, "torch==2+cpu", False),
        ("win32", None, "torch==2", False),
        ("darwin", None, "torch==2", False),
        ("linux", GpuInfo("RTX 4090", 8.9, "580.65.06"), "torch==2", True),
        ("win32", GpuInfo("RTX 5090", 12.0, "581.15"), "torch==2+cu130", True),
        ("win32", GpuInfo("RTX 3060", 8.6, "560.94"), "torch==2+cu126", True),
        ("linux", GpuInfo("GTX 1080", 6.1, "580.65.06"), "torch==2+cu126", True),
        ("linux", GpuInfo("GTX 970", 5.2, "580.65.06"), "torch==2+cpu", False),
        ("win32", GpuInfo("RTX 5090", 12.0, "572.16"), "torch==2", False),
        ("linux", GpuInfo("RTX 2080", 7.5, "515.43"), "torch==2+cpu", False),
    ],
)
def test_each_machine_gets_a_torch_that_runs_on_it(system, card, requirement, cuda):
    build = torch_build(system, card)
    assert (build.requirement("2"), build.cuda) == (requirement, cuda)


def test_supported_machines_are_accepted():
    assert [machine.unsupported_reason() for machine in (LINUX, MAC, WINDOWS, this_machine())] == [""] * 4


@pytest.mark.parametrize(
    ("machine", "words"),
    [
        (replace(MAC, processor="x86_64"), "Apple silicon"),
        (replace(MAC, release=(13, 6), python=(3, 11)), "macOS 14"),
        (replace(MAC, release=(14, 7)), "macOS 15"),
        (replace(WINDOWS, processor="arm64"), "not published"),
        (replace(LINUX, release=(2, 17)), "glibc 2.28"),
        (replace(LINUX, release=()), "glibc 2.28"),
        (replace(LINUX, python=(3, 15)), "Python 3.15"),
        (replace(LINUX, has_venv=False), "python3-venv"),
    ],
)
def test_an_unsupported_machine_is_told_why(machine, words):
    assert words in machine.unsupported_reason()


def test_the_newest_python_and_the_oldest_macos_are_supported():
    assert not replace(LINUX, python=(3, 14)).unsupported_reason()
    assert not replace(MAC, release=(14, 0), python=(3, 11)).unsupported_reason()


def test_only_new_libraries_or_another_python_version_need_a_download(tmp_path):
    wanted = Recipe.wanted()
    assert Recipe.installed(tmp_path) is None
    wanted.save(tmp_path)
    assert Recipe.installed(tmp_path) == wanted
    assert wanted.has_same_libraries(replace(wanted, source="other", version="0", interpreter="moved"))
    for change in ({"python": "3.0"}, {"torch": "1"}, {"requirements": []}):
        assert not wanted.has_same_libraries(replace(wanted, **change))


def test_a_lost_connection_is_not_blamed_on_the_package():
    output = "WARNING: Retrying (Retry(total=0)) after connection broken\nERROR: No matching distribution found for x\n"
    assert str(ToolError("Downloading", output)).splitlines() == [
        "Downloading failed: No matching distribution found for x",
        "Check the internet connection and any proxy, and try again.",
    ]


def test_long_windows_paths_get_their_prefix():
    assert extended_length(r"C:\Users\a") == r"\\?\C:\Users\a"
    assert extended_length(r"\\server\home\a") == r"\\?\UNC\server\home\a"


def test_an_unpacked_wheel_keeps_its_programs_executable(tmp_path):
    program = zipfile.ZipInfo("torch/bin/tool")
    program.external_attr = 0o755 << 16
    with zipfile.ZipFile(tmp_path / "torch.whl", "w") as wheel:
        wheel.writestr(program, "abc")
        wheel.writestr("torch/__init__.py", "d")
    assert list(unpack_wheel(tmp_path / "torch.whl", tmp_path / "site")) == [0.75, 1]
    assert os.access(tmp_path / "site/torch/bin/tool", os.X_OK)


def test_a_folder_is_replaced_only_by_a_complete_one(tmp_path):
    folder = tmp_path / "backend"
    (folder / "old").mkdir(parents=True)
    with pytest.raises(GeneratorExit), replacing_folder(folder, tmp_path / "aside"):
        (folder / "half").mkdir(parents=True)
        raise GeneratorExit
    assert [path.name for path in folder.iterdir()] == ["old"]
    with replacing_folder(folder, tmp_path / "aside"):
        (folder / "new").mkdir(parents=True)
    assert [path.name for path in folder.iterdir()] == ["new"]
