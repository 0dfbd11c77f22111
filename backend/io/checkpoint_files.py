"""Replacing several files of a folder as one, so that no kill leaves some new and some old.

The files are written into a draft folder, and one rename makes it ready. From then on they count as written, and
whoever opens the folder next moves into place any that are still waiting.
"""

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from ...datasets.errors import UserError
from ...datasets.files import writing_to
from ..core.field import State
from ..runtime.errors import is_out_of_memory

DRAFT, READY = ".checkpoint.partial", ".checkpoint.ready"


@contextmanager
def replacing_together(folder: Path) -> Iterator[Path]:
    """Yield a folder whose files will replace their namesakes in `folder`. An empty file removes its namesake.

    The caller holds the lock on `folder`.
    """
    draft = folder / DRAFT
    try:
        with writing_to(folder):
            discard_draft(folder)
            draft.mkdir()
            yield draft
            for path in _files(draft):
                with path.open("rb+") as file:
                    os.fsync(file.fileno())  # else a power cut could keep the rename and lose the content
            draft.rename(folder / READY)
    finally:
        discard_draft(folder)
    finish_replacing(folder)


def discard_draft(folder: Path) -> None:
    shutil.rmtree(folder / DRAFT, ignore_errors=True)


def finish_replacing(folder: Path) -> None:
    """Needs no lock: each move is atomic, and one that another process has made is skipped."""
    ready = folder / READY
    if not ready.is_dir():
        return
    with writing_to(folder):
        for path in _files(ready):
            target = folder / path.relative_to(ready)
            if ready.is_symlink() or not target.parent.resolve().is_relative_to(folder.resolve()):
                raise UserError(f"A link in {folder} leads {target.name} out of the folder. Remove the link.")
            with suppress(FileNotFoundError):
                if path.stat().st_size:
                    target.parent.mkdir(exist_ok=True)
                    path.replace(target)
                else:
                    target.unlink(missing_ok=True)
                    path.unlink()
    for place, _, _ in os.walk(ready, topdown=False):
        with suppress(OSError):
            Path(place).rmdir()


def _files(folder: Path) -> list[Path]:
    return [Path(place, name) for place, _, names in os.walk(folder) for name in names]


def first_non_finite(state: State) -> str | None:
    """The name of a tensor that holds NaN or infinity."""
    for name, tensor in state.items():
        # The extremes carry a NaN with them, and unlike isfinite() need no tensor of the same size.
        if tensor.is_floating_point() and tensor.numel() and not torch.stack(tensor.aminmax()).isfinite().all():
            return name
    return None


def write_tensors(path: Path, state: State, run_id: str) -> None:
    """Raises FloatingPointError, and writes nothing, for a state that is not finite."""
    if name := first_non_finite(state):
        raise FloatingPointError(name)
    path.touch()
    mode = path.stat().st_mode
    try:
        on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
        safetensors.torch.save_file(on_host, path, {"run": run_id})
    except safetensors.SafetensorError as error:
        raise OSError(None, str(error).rpartition("I/O error: ")[2]) from error
    path.chmod(mode)  # safetensors would leave it readable to its owner alone


def read_tensors(path: Path, run_id: str, prefix: str = "") -> State:
    """Those whose names start with `prefix`. Files and runs of format 1 have no id to compare."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            owner = (file.metadata() or {}).get("run")
            state = {name: file.get_tensor(name) for name in file.keys() if name.startswith(prefix)}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(
            f"{path} cannot be read: it is cut short or damaged ({error}). Restore it or train again."
        ) from error
    if owner and owner != run_id:
        raise UserError(f"{path} belongs to another run than the config.json beside it. Restore this run's own files.")
    if name := first_non_finite(state):
        raise UserError(f"{path} is damaged: {name} holds numbers that are not finite. Restore it or train again.")
    return state


@contextmanager
def interpreting(path: Path) -> Iterator[None]:
    """Blame the file for tensors that the block finds missing or of the wrong shape."""
    try:
        yield
    except (LookupError, RuntimeError, TypeError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        cause = f"it has no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:200]
        raise UserError(
            f"{path} does not hold what the config.json beside it describes ({cause}). Restore both or train again."
        ) from error
