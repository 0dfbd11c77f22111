"""Checkpoint files: replacing several of them atomically, and safetensors files that hold only finite numbers.

A checkpoint's files are written into a staging folder, and one rename marks that folder as ready. From then on the
checkpoint counts as written. If the writer is killed while it moves the files into place, whoever opens the run next
moves the rest.
"""

import os
import shutil
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from pathlib import Path

import safetensors
import safetensors.torch
import torch

from ...datasets.errors import UserError
from ...datasets.files import WriteError, explain_write_errors, retry_while_held
from ..core.state import State
from ..runtime.errors import is_out_of_memory

PARTIAL, READY = ".checkpoint.partial", ".checkpoint.ready"
CHECKSUM = "checksum"  # the name of the tensor that holds the CRC-32 of all the others
RESTORE_HINT = "Restore it or train again."


@contextmanager
def writing_checkpoint(folder: Path) -> Iterator[Path]:
    """Yield a staging folder, whose files will replace those of the same names in `folder`, all or none.

    An empty file removes the file of its name. The caller must hold the lock on `folder`.
    """
    finish_checkpoint(folder)
    staging = folder / PARTIAL
    try:
        with explain_write_errors(folder):
            discard_partial_checkpoint(folder)
            staging.mkdir()
            yield staging
            for path in _files(staging):
                with retry_while_held(path.open, "rb+") as file:
                    os.fsync(file.fileno())  # otherwise a power cut could keep the rename and lose the content
            retry_while_held(staging.rename, folder / READY)
    finally:
        discard_partial_checkpoint(folder)
    with suppress(WriteError):  # the checkpoint is safe, and the next reader or writer moves what is left of it
        finish_checkpoint(folder)


def discard_partial_checkpoint(folder: Path) -> None:
    shutil.rmtree(folder / PARTIAL, ignore_errors=True)


def finish_checkpoint(folder: Path) -> None:
    """Move the files of a ready checkpoint into place.

    This needs no lock: each move is atomic, and one that another process has already made is skipped.
    """
    ready = folder / READY
    if not ready.is_dir():
        return
    with explain_write_errors(folder):
        for path in _files(ready):
            target = folder / path.relative_to(ready)
            if ready.is_symlink() or not target.parent.resolve().is_relative_to(folder.resolve()):
                raise UserError(f"A link in {folder} leads {target.name} out of the folder.", "Remove the link.")
            with suppress(FileNotFoundError):
                if path.stat().st_size:
                    target.parent.mkdir(exist_ok=True)
                    retry_while_held(path.replace, target)
                else:
                    retry_while_held(partial(target.unlink, missing_ok=True))
                    retry_while_held(path.unlink)
    for subfolder, _, _ in os.walk(ready, topdown=False):
        with suppress(OSError):
            Path(subfolder).rmdir()


def first_non_finite(state: State) -> str | None:
    """Return the name of a tensor that holds NaN or infinity, if there is one."""
    for name, tensor in state.items():
        # A NaN shows in the minimum and maximum, and unlike isfinite() they need no second tensor of the same size.
        if tensor.is_floating_point() and tensor.numel() and not torch.stack(tensor.aminmax()).isfinite().all():
            return name
    return None


def write_tensors(path: Path, state: State, run_id: str) -> None:
    """Raises FloatingPointError, and writes nothing, if the state is not finite."""
    if name := first_non_finite(state):
        raise FloatingPointError(name)
    path.touch()
    mode = path.stat().st_mode
    try:
        on_host = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
        on_host[CHECKSUM] = torch.tensor(_checksum(on_host), device="cpu")
        # safetensors would write several keys of metadata in a random order, and a run should repeat to the byte.
        safetensors.torch.save_file(on_host, path, {"run": run_id})
    except safetensors.SafetensorError as error:
        raise OSError(None, str(error).rpartition("I/O error: ")[2]) from error
    path.chmod(mode)  # safetensors would leave the file readable by its owner alone


def read_tensors(path: Path, prefixes: tuple[str, ...]) -> tuple[State, str | None]:
    """Return the tensors whose names start with any of `prefixes`, and the id of the file's run."""
    try:
        with safetensors.safe_open(path, "pt") as file:
            run_id = (file.metadata() or {}).get("run")
            state = {name: file.get_tensor(name) for name in file.keys() if name.startswith(prefixes)}  # noqa: SIM118
    except (OSError, safetensors.SafetensorError) as error:
        raise UserError(f"{path} cannot be read: it is cut short or damaged ({error}).", RESTORE_HINT) from error
    if name := first_non_finite(state):
        raise UserError(f"{path} is damaged: {name} holds numbers that are not finite.", RESTORE_HINT)
    # Only a whole file can be checked. One that another program has saved again has no run id and a stale checksum.
    if (checksum := state.pop(CHECKSUM, None)) is not None and run_id and checksum.tolist() != _checksum(state):
        raise UserError(f"{path} is damaged: its content does not match its checksum.", RESTORE_HINT)
    return state, run_id


@contextmanager
def tensor_error_context(path: Path) -> Iterator[None]:
    """Report a tensor that the block finds missing, or of the wrong shape, as a fault of the file at `path`."""
    try:
        yield
    except (LookupError, RuntimeError, TypeError, ValueError) as error:
        if is_out_of_memory(error):
            raise
        cause = f"it has no {error}" if isinstance(error, KeyError) else " ".join(str(error).split())[:200]
        raise UserError(
            f"{path} does not hold what the config.json beside it describes ({cause}).", "Restore both or train again."
        ) from error


def _checksum(state: State) -> int:
    checksum = 0
    for name in sorted(state):
        checksum = zlib.crc32(state[name].reshape(-1).view(torch.uint8).numpy().data, checksum)
    return checksum


def _files(folder: Path) -> list[Path]:
    return [Path(subfolder, name) for subfolder, _, names in os.walk(folder) for name in names]
