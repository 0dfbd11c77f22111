"""A state is a flat dictionary of named tensors, as a checkpoint stores it. Dots in the names nest states."""

from collections.abc import Mapping

import torch
from torch import Tensor

State = dict[str, Tensor]


def prefixed(prefix: str, state: State) -> State:
    return {f"{prefix}.{name}": tensor for name, tensor in state.items()}


def section(prefix: str, state: State) -> State:
    """Return the entries under `prefix`, with the prefix removed. This undoes `prefixed`."""
    return {name.removeprefix(f"{prefix}."): tensor for name, tensor in state.items() if name.startswith(f"{prefix}.")}


def state_from_numbers(numbers: Mapping[str, float]) -> State:
    return {name: torch.tensor(value, dtype=torch.float64, device="cpu") for name, value in numbers.items()}


def numbers_from_state(state: State) -> dict[str, float]:
    return {name: float(tensor) for name, tensor in state.items()}
