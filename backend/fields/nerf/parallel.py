"""Data-parallel training of the MLPs under torchrun.

The main process trains as it would alone: it draws the batch, updates the weights and saves. The others hold no state.
In each step, every process gets the weights and a shard of the rays, and their gradients are summed. The result
therefore does not depend on the number of processes, and a run can resume with any number.
"""

from dataclasses import asdict

import torch
from torch import Tensor, distributed

from ....datasets.errors import Hint, UserError
from ...core.cuda_graph import CudaGraphRunner
from ...core.scene_space import SceneSpace
from ...runtime.devices import select_hardware
from ...runtime.errors import is_out_of_memory
from ...runtime.process_group import ProcessGroup
from ...runtime.torchrun import collective_errors, nccl_group
from ..base import Field
from .field import NerfField
from .model import CoarseAndFine
from .recipes import Recipe


def distribute_steps(field: Field, group: ProcessGroup) -> None:
    """Share the field's training steps with the other processes, which must be in `serve_steps`."""
    assert isinstance(field, NerfField)
    if field.recipe.rays < group.size:
        raise UserError(
            f"A step has {field.recipe.rays} rays, too few for {group.size} processes.", Hint("Raise {rays}.")
        )
    group.gather(
        {"recipe": asdict(field.recipe), "mixed": field.model.mixed_precision, "device": field.hardware.device.type}
    )
    field.distributed_step = DataParallelStep(field, group).main_step


def serve_steps(group: ProcessGroup) -> None:
    """Compute gradients for the main process, until it calls `group.gather(None)`."""
    if setup := group.gather()[0]:
        hardware = select_hardware(setup["device"])
        model = CoarseAndFine(Recipe(**setup["recipe"]), setup["mixed"], torch.Generator(hardware.device))
        parallel = DataParallelStep(NerfField(SceneSpace(), hardware, model, None), group)
        while step := group.gather()[0]:
            parallel.sum_gradients(*step)


class DataParallelStep:
    """One process's part in data-parallel steps."""

    def __init__(self, field: NerfField, group: ProcessGroup) -> None:
        self.field, self.group, self.graph_runner = field, group, CudaGraphRunner(field.hardware.device)
        self.parameters = list(field.model.parameters())
        self.sizes = [parameter.numel() for parameter in self.parameters]
        self.shard_rows = -(-field.recipe.rays // group.size)  # every shard is padded to this many rays
        self.nccl = nccl_group(group, field.hardware.device)
        self.exchange_device = field.hardware.device if self.nccl else torch.device("cpu")

    def main_step(self, lr: float, *inputs: Tensor) -> Tensor:
        """Take a step as the main process, and return each ray's error. The inputs are `NerfField.backward`'s."""
        table, size = torch.cat(inputs, 1).to(self.exchange_device), self.group.size
        padded = torch.nn.functional.pad(table, (0, 0, 0, self.shard_rows * size - len(table)))
        shards = list(padded.view(self.shard_rows, size, -1).transpose(0, 1).contiguous())
        widths = [tensor.shape[1] for tensor in inputs]
        self.group.gather([widths, self.field.chunk_samples])
        total = self.sum_gradients(widths, self.field.chunk_samples, shards)
        if total is None:
            raise MemoryError  # the trainer then tells the user, reduces `chunk_samples` and repeats the step
        return self.field.optimiser.step(self._assign_gradients, lr, total.to(self.field.hardware.device))[0]

    def sum_gradients(self, widths: list[int], chunk_samples: int, shards: list[Tensor] | None = None) -> Tensor | None:
        """Broadcast the weights, scatter the rays, and sum the gradients. All processes must call this together.

        A shard holds the inputs side by side, and `widths` gives each input's number of columns. Only the main process
        passes `shards`, and only its result is the sum: one flat tensor of the gradients and then each ray's error.
        The result is None if any process ran out of memory.
        """
        device, self.field.chunk_samples = self.field.hardware.device, chunk_samples
        with collective_errors(), torch.no_grad():
            weights = torch.cat([parameter.flatten() for parameter in self.parameters]).to(self.exchange_device)
            shard = weights.new_empty(self.shard_rows, sum(widths))
            distributed.broadcast(weights, 0, self.nccl)
            distributed.scatter(shard, shards, 0, self.nccl)
            for parameter, values in zip(self.parameters, weights.split(self.sizes), strict=True):
                parameter.copy_(values.view_as(parameter))
        inputs = shard[: len(self.group.shard(range(self.field.recipe.rays)))].to(device).split(widths, 1)
        total = None
        try:
            total = self.graph_runner(self._local_gradients, *inputs)[0].to(self.exchange_device)
        except (MemoryError, RuntimeError) as error:
            if not is_out_of_memory(error):
                raise
        # If a process has failed in another way, the others raise its error here.
        if not all(self.group.gather(total is not None)) or total is None:
            self.graph_runner.reset()
            torch.cuda.empty_cache()
            return None
        with collective_errors():
            distributed.reduce(total, 0, group=self.nccl)
        return total

    def _local_gradients(self, *inputs: Tensor) -> tuple[Tensor]:
        self.field.model.zero_grad()
        errors = inputs[0].new_zeros(self.field.recipe.rays)
        errors[self.group.rank :: self.group.size] = self.field.backward(*inputs)[0]
        gradients = [parameter.grad.flatten() for parameter in self.parameters if parameter.grad is not None]
        return (torch.cat([*gradients, errors]),)

    def _assign_gradients(self, total: Tensor) -> tuple[Tensor]:
        *gradients, errors = total.split([*self.sizes, self.field.recipe.rays])
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient.view_as(parameter)
        return (errors,)
