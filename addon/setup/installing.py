"""The jobs that install and check the backend's environment. They never change Blender's own Python."""

import json
import shutil
import sys
import sysconfig
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from ...backend.runtime.events import Job, Notice
from ...backend.runtime.nvidia import newest_gpu
from ...backend.runtime.processes import Command, venv_program
from ...datasets.errors import UserError
from ...datasets.files import lock_folder
from .folders import archive_long_paths, bytes_of_wheels, remove_folder, replacing_folder, unpack_wheel
from .machine import InstallSizes, TorchBuild, format_size, torch_build
from .recipe import ROOT, Recipe, source_files
from .tools import ProgressStage, ToolError, run_tool

PREPARING = ProgressStage("Preparing", 0.0, 0.05)
DOWNLOADING = ProgressStage("Downloading", 0.05, 0.55)
UNPACKING = ProgressStage("Unpacking PyTorch", 0.55, 0.65)
LIBRARIES = ProgressStage("Installing libraries", 0.65, 0.8)
BACKEND = ProgressStage("Installing nerfsmith", 0.8, 0.85)
CHECKING = ProgressStage("Checking", 0.85, 1.0)

WHEELS_ONLY = ("--only-binary", ":all:", "--progress-bar", "off")


def set_up(environment: Path, gpu: bool, afresh: bool, blender: str) -> Job[dict[str, Any]]:
    """Install or update `environment` to match this extension, and return the report of `nerfsmith doctor`."""
    wanted, scratch = Recipe.wanted(), environment.with_name("downloads")
    with lock_folder(environment.parent):
        remove_folder(scratch)
        scratch.mkdir()
        try:
            installer = Installer(environment, scratch)
            if downloads := afresh or not wanted.has_same_libraries(Recipe.installed(environment)):
                with replacing_folder(environment, backup=scratch / "earlier"):
                    yield from installer.install_libraries(wanted, gpu)
            # An interruption from here on leaves the set-up unfinished, but needs no new download.
            replace(wanted, source="").save(environment)
            if not downloads:
                yield from installer.link_python()
            archive_long_paths(installer.site_packages)
            yield from installer.install_backend()
            report = yield from run_doctor(venv_program(environment, "nerfsmith"), scratch, blender, CHECKING)
            if report["can_train"]:
                wanted.save(environment)
            return report
        finally:
            remove_folder(scratch)


def run_doctor(program: Path, scratch: Path, blender: str, stage: ProgressStage) -> Job[dict[str, Any]]:
    """Return the report of `nerfsmith doctor`. Its trial training also fills the kernel cache for the first run."""
    command: Command = [program, "doctor", "--json", *(["--blender", blender] if blender else [])]
    try:
        output = yield from run_tool(command, scratch, stage)
    except ToolError as error:  # the doctor also exits with an error when it finds a problem
        output = error.output
        if "can_train" not in output:
            raise
    return json.loads(output.splitlines()[-1])


@dataclass(frozen=True)
class Installer:
    environment: Path
    scratch: Path

    def install_libraries(self, recipe: Recipe, gpu: bool) -> Job[None]:
        yield PREPARING.at(0)
        card = newest_gpu() if gpu else None
        build = torch_build(sys.platform, card)
        if gpu and not build.cuda:
            yield Notice("The NVIDIA card or its driver is too old or does not answer, so training will use the CPU.")
        sizes = InstallSizes.of(sys.platform, build.cuda)
        if (free := shutil.disk_usage(self.scratch).free) < sizes.peak:
            raise UserError(
                f"Setting up needs {format_size(sizes.peak)} in {self.scratch.parent}, "
                f"and {format_size(free)} is free.",
                "Free some space and try again.",
            )
        yield from self.link_python()
        yield from run_tool([self._python, "-m", "ensurepip"], self.scratch, PREPARING, lambda: 0.2)
        # The pip in Blender 4.2 reads a whole wheel into memory, and does not trust the system's certificates.
        yield from run_tool(self._install(*WHEELS_ONLY, "--upgrade", "pip"), self.scratch, PREPARING, lambda: 0.6)

        torch = yield from self._download_torch(build, recipe.torch, sizes)
        yield from self._download([torch, *recipe.requirements], sizes)
        for done in unpack_wheel(torch, self.site_packages):
            yield UNPACKING.at(done)
        wheels = [wheel for wheel in self._wheels.glob("*.whl") if wheel != torch]
        command = self._install("--no-index", "--no-deps", *wheels)
        yield from run_tool(command, self.scratch, LIBRARIES, lambda: self._count_installed() / len(wheels))

    def link_python(self) -> Job[None]:
        """Create the environment, or point an existing one at this Blender's Python while keeping its packages."""
        for link in self._python.parent.glob("python*"):  # venv would keep a link to a Blender that was removed
            link.unlink()
        yield from run_tool([sys.executable, "-m", "venv", "--without-pip", self.environment], self.scratch, PREPARING)

    def install_backend(self) -> Job[None]:
        # A build writes into its source folder, so it gets a copy of the extension.
        source = self.scratch / "source"
        for path in source_files():
            (source / path).parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(ROOT / path, source / path)
        offline = ("--no-index", "--no-deps", "--no-build-isolation")  # setuptools came with torch
        yield from run_tool(self._install(*offline, "--force-reinstall", source), self.scratch, BACKEND)

    def _download_torch(self, build: TorchBuild, version: str, sizes: InstallSizes) -> Job[Path]:
        """Download torch's wheel. PyTorch's index is used only for this wheel, and only if pip's sources lack it."""
        request = ["--no-deps", build.requirement(version)]
        try:
            yield from self._download(request, sizes)
        except ToolError:
            if not build.label:
                raise
            yield from self._download([*request, "--extra-index-url", build.index], sizes)
        return next(self._wheels.glob("torch-*.whl"))

    def _download(self, request: Command, sizes: InstallSizes) -> Job[str]:
        command = self._pip("download", *WHEELS_ONLY, "--dest", self._wheels, *request)
        return run_tool(command, self.scratch, DOWNLOADING, lambda: bytes_of_wheels(self.scratch) / sizes.download)

    def _install(self, *arguments: str | Path) -> Command:
        """Build a `pip install` command that overrides any destination in the user's pip configuration."""
        destination = ("--no-user", "--target=", "--root", self.environment.anchor, "--prefix", self.environment)
        return self._pip("install", *destination, "--no-compile", "--no-warn-script-location", *arguments)

    def _pip(self, *arguments: str | Path) -> Command:
        return [self._python, "-m", "pip", "--no-input", "--disable-pip-version-check", *arguments]

    def _count_installed(self) -> int:
        return len(list(self.site_packages.glob("*.dist-info")))

    @property
    def _python(self) -> Path:
        return venv_program(self.environment, "python")

    @property
    def site_packages(self) -> Path:
        return Path(sysconfig.get_path("platlib", "venv", dict.fromkeys(("base", "platbase"), str(self.environment))))

    @property
    def _wheels(self) -> Path:
        return self.scratch / "wheels"
