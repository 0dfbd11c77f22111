"""The checks of the installed packages, the devices and Blender. Each check gives a `Finding`."""

import ctypes
import os
import platform
import re
import sys
from collections.abc import Iterator
from dataclasses import asdict, dataclass
from importlib import metadata
from pathlib import Path
from typing import Any, Literal

from ....datasets.errors import UserError
from ...config.train import Device
from ...runtime.events import Job, Progress
from ...runtime.gpu_check import run_trial
from ...runtime.nvidia import newest_gpu, why_too_old
from ...runtime.processes import run_with_timeout, stderr_tail
from ..capture import OLDEST_BLENDER, blender_command, bpy_python

# The libraries that Blender loads on Linux, with Debian's package for each. EEVEE and Workbench need libEGL to render
# without a screen.
LIBRARIES = {
    "libGL.so.1": "libgl1",
    "libSM.so.6": "libsm6",
    "libXfixes.so.3": "libxfixes3",
    "libXi.so.6": "libxi6",
    "libxkbcommon.so.0": "libxkbcommon0",
    "libXrender.so.1": "libxrender1",
    "libXxf86vm.so.1": "libxxf86vm1",
    "libEGL.so.1": "libegl1",
}
PRINT_BPY_VERSION = "import bpy, os; print('Blender', bpy.app.version_string, flush=True); os._exit(0)"


@dataclass(frozen=True)
class Finding:
    topic: str
    text: str
    verdict: Literal["ok", "warning", "problem"] = "ok"  # a warning limits what can be done, and a problem is a fault


def run_diagnostics(device: Device, blender: Path | None) -> Job[dict[str, Any]]:
    """Run every check. The GPU is skipped if `device` is cpu, and required if it is cuda."""
    yield Progress("Checking", 0.0)
    packages, findings = _check_packages(), [_check_blender(blender), *_check_system_libraries()]
    yield Progress("Checking", 0.1)
    cpu = _check_cpu()
    yield Progress("Checking", 0.6)
    gpu = [] if device == "cpu" else [_check_gpu(required=device == "cuda")]
    findings = [_describe_system(), packages, cpu, *gpu, *findings]
    yield Progress("Checking", 1.0)
    return {
        "ok": all(finding.verdict != "problem" for finding in findings),
        "can_train": packages.verdict == cpu.verdict == "ok",
        "findings": [asdict(finding) for finding in findings],
    }


def _describe_system() -> Finding:
    python = f"Python {platform.python_version()} in {sys.prefix}"
    return Finding("System", f"{platform.platform(terse=True)}, {os.cpu_count()} processors, {python}")


def _check_packages() -> Finding:
    lines = metadata.requires("nerfsmith") or []
    required = (re.split(r"[^\w.-]", line)[0] for line in lines if "extra ==" not in line)
    versions = {name: _installed_version(name) for name in ("nerfsmith", *required)}
    if missing := [name for name, version in versions.items() if version is None]:
        return Finding("Packages", f"{', '.join(missing)} missing. Install nerfsmith again, or repair it.", "problem")
    return Finding("Packages", ", ".join(f"{name} {version}" for name, version in versions.items()))


def _installed_version(package: str) -> str | None:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return None


def _check_cpu() -> Finding:
    outcome = run_trial("cpu")
    if not outcome.fault:
        return Finding("CPU", f"{outcome.hardware} trains and renders correctly")
    advice = "Install nerfsmith again, or repair it."
    if "DLL" in outcome.fault.upper():
        advice = "Install Microsoft's Visual C++ Redistributable."
    return Finding("CPU", f"The trial failed: {outcome.fault}. {advice}", "problem")


def _check_gpu(required: bool) -> Finding:
    outcome, card = run_trial("cuda"), newest_gpu()
    driver = f" with driver {card.driver}" if card else ""
    if not outcome.absent and not outcome.fault:
        return Finding("GPU", f"{outcome.hardware}{driver} trains correctly, and renders as the CPU does")
    if outcome.fault:
        text = f"{outcome.hardware}{driver} failed the trial and is not used: {outcome.fault}."
        return Finding("GPU", f"{text} Close other programs that use it, or update its driver.", "problem")
    if card is None:
        return Finding("GPU", f"Training uses the CPU, as {outcome.absent}", "problem" if required else "ok")
    if reason := why_too_old(card.capability):  # no driver or build of torch would help
        return Finding("GPU", f"{card.name} is not used, as {reason}", "problem" if required else "ok")
    text = f"{card.name}{driver} is not used, as {outcome.absent}."
    advice = (
        "Update the driver and install a CUDA build of torch for this card. In Blender, Repair installs that build."
    )
    return Finding("GPU", f"{text} {advice}", "problem" if required else "warning")


def _check_blender(blender: Path | None) -> Finding:
    try:
        program = blender_command(blender)[0]
    except UserError as error:
        if blender:
            return Finding("Blender", str(error), "problem")
        return Finding("Blender", "None was found. Only the commands capture and demo need it.", "warning")
    is_module = program == bpy_python()
    where = "the bpy module" if is_module else program
    process = run_with_timeout([program, "-P", "-c", PRINT_BPY_VERSION] if is_module else [program, "--version"], 120)
    match = re.search(r"^Blender ((\d+)\.(\d+).*)", process.stdout, re.MULTILINE)
    if match is None:
        return Finding("Blender", f"Cannot run {where}: {stderr_tail(process)}.", "problem")
    if (int(match[2]), int(match[3])) < OLDEST_BLENDER:
        return Finding("Blender", f"{match[1]}, {where}, is too old. Use 4.2 or later.", "problem")
    return Finding("Blender", f"{match[1]}, {where}")


def _check_system_libraries() -> Iterator[Finding]:
    if sys.platform == "linux" and (missing := [name for name in LIBRARIES if not _can_load(name)]):
        command = f"sudo apt-get install {' '.join(LIBRARIES[name] for name in missing)}"
        yield Finding("Libraries", f"Blender lacks {', '.join(missing)}. On Debian or Ubuntu: {command}", "warning")


def _can_load(library: str) -> bool:
    try:
        ctypes.CDLL(library)
    except OSError:
        return False
    return True
