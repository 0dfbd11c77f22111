"""Set Up Backend, in real bpy with real pip. Stub wheels and a stub command line replace any download."""

import re
import sys
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest

from nerfsmith.addon.setup.recipe import ROOT, Recipe, source_files

LONG_LICENCE = "third_party/library/" * 6 + "LICENSE"
COMMAND_LINE = """
import json, sys, torch
def main():
    report = {"ok": True, "can_train": True, "findings": [{"topic": "CPU", "text": sys.prefix, "verdict": "ok"}]}
    print(json.dumps(report) if "doctor" in sys.argv else "GREETING")
"""


def write_zip(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


def extension(path, greeting):
    names = [*source_files(), Path("blender_manifest.toml"), Path("constraints.txt")]
    files = {name.as_posix(): (ROOT / name).read_text("utf-8") for name in names}
    files["pyproject.toml"] = re.sub(
        r"(?s)\ndependencies = \[.*?\n\]", '\ndependencies = ["torch"]', files["pyproject.toml"]
    )
    return write_zip(path, files | {"backend/cli/__init__.py": COMMAND_LINE.replace("GREETING", greeting)})


def write_wheels(folder):
    tools, version = distribution("setuptools"), f"{Recipe.wanted().torch}+cpu"
    files = {file.as_posix(): file.read_binary() for file in tools.files if file.suffix != ".pyc"}
    write_zip(folder / f"setuptools-{tools.version}-py3-none-any.whl", files)
    about = {
        "METADATA": f"Metadata-Version: 2.1\nName: torch\nVersion: {version}\nRequires-Dist: setuptools>=77\n",
        "WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n",
        "RECORD": "",
        f"licenses/{LONG_LICENCE}": "The licence's text",
    }
    files = {f"torch-{version}.dist-info/{name}": text for name, text in about.items()}
    write_zip(folder / f"torch-{version}-py3-none-any.whl", files | {"torch/__init__.py": ""})


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("setup")


@pytest.fixture(scope="module")
def observed(in_blender, folder):
    write_wheels(folder)
    archives = [extension(folder / f"{greeting}.zip", greeting) for greeting in ("first", "second")]
    return in_blender("setting_up.py", "backend_life_cycle", *archives, folder, folder / "elsewhere")


def test_nothing_is_downloaded_unless_blender_allows_it(observed):
    assert observed["at first"] == "absent"
    assert "Preferences > System > Network" in observed["offline"]


def test_cancelling_leaves_nothing(observed):
    cancelled = observed["cancelled"]
    assert (cancelled["notices"], cancelled["state"], cancelled["left"]) == (["Stopped."], "absent", [])
    assert cancelled["exit"] == 0


def test_it_installs_the_extensions_own_backend_in_the_user_folder(observed):
    done = observed["set up"]
    assert (done["error"], done["state during"], done["state"], done["greeting"]) == (
        "",
        "installing",
        "ready",
        "first",
    )
    assert [Path(path).parts[-4:] for path in done["left"]] == [(".user", "user_default", "nerfsmith", "backend")]
    assert Path(done["findings"][0]["text"]).samefile(done["left"][0])
    assert done["fractions"] == sorted(done["fractions"]) and done["fractions"][-1] >= 0.8


def test_no_installed_path_is_too_long_for_blender_on_windows(observed):
    (site_packages,) = Path(observed["set up"]["left"][0]).rglob("site-packages")
    (licences,) = site_packages.glob("torch-*/licenses")
    assert max(len(str(path.relative_to(site_packages))) for path in licences.rglob("*")) <= 100
    assert zipfile.ZipFile(licences / "long-paths.zip").read(LONG_LICENCE) == b"The licence's text"


def test_a_backend_without_its_python_is_not_ready(observed):
    assert observed["lost python"] == "unfinished"


def test_pips_configuration_gives_the_sources_but_not_the_destination(observed, folder):
    assert "download.pytorch.org" not in observed["set up"]["log"]
    assert not (folder / "elsewhere").exists()


def test_an_updated_extension_refuses_its_stale_backend_and_updates_it_offline(observed):
    state, program, refusal = observed["stale"]
    assert (state, program) == ("stale", None) and "Update Backend" in refusal
    assert (observed["updated"]["state"], observed["updated"]["greeting"]) == ("ready", "second")
    assert "download --" not in observed["updated"]["log"]


def test_a_check_leaves_the_backend_usable_and_brings_the_findings(observed):
    assert observed["checked"]["state during"] == "ready"
    assert [finding["topic"] for finding in observed["checked"]["findings"]] == ["CPU"]


def test_a_repair_that_fails_says_why_and_keeps_the_backend(observed):
    repair = observed["failed repair"]
    assert "torch==" in repair["error"] and "pip's configuration" in repair["error"]
    assert (repair["state"], repair["greeting"], len(repair["left"])) == ("ready", "second", 1)
    assert ("download.pytorch.org/whl/cpu" in repair["log"]) == (sys.platform == "linux")


def test_an_existing_environment_is_used_and_never_changed(observed):
    training, repair = observed["wrong choice"]
    assert "nerfsmith is not installed in" in training and "never changes" in repair
    assert Path(observed["chosen"]).parents[1] == Path(sys.prefix)


def test_a_choice_relative_to_the_open_file_is_stored_in_full(observed, folder):
    assert Path(observed["relative choice"]) == (folder / "elsewhere").resolve()
