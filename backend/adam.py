"""Adam, by torch's fused function. Its optimiser classes take over a second to import their compiler."""

from typing import Any

import torch
from torch import Tensor
from torch.optim.adam import adam

from .field import State


class Adam:
    def __init__(self, parameters: State, beta2: float, epsilon: float) -> None:
        self.parameters = parameters
        self.steps = [torch.zeros((), device=value.device) for value in parameters.values()]
        self.means, self.squares = ([torch.zeros_like(value) for value in parameters.values()] for _ in range(2))
        self.options: dict[str, Any] = {"beta1": 0.9, "beta2": beta2, "eps": epsilon, "weight_decay": 0}
        self.options |= {"amsgrad": False, "maximize": False, "fused": True}

    @torch.no_grad()
    def step(self, gradients: list[Any], rate: float | Tensor) -> None:
        """A rate in a tensor may change between replays of a CUDA graph."""
        values = list(self.parameters.values())
        adam(values, gradients, self.means, self.squares, [], self.steps, lr=rate, **self.options)

    def state(self) -> State:
        """Not copies."""
        kinds = {"step": self.steps, "exp_avg": self.means, "exp_avg_sq": self.squares}
        return {
            f"{name}.{kind}": each[number]
            for number, name in enumerate(self.parameters)
            for kind, each in kinds.items()
        }
