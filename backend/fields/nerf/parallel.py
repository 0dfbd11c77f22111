"""Data-parallel steps of the networks.

The leader trains as it would alone: it draws the batch, steps the weights and saves. The others hold no state. In each
step they get the weights and a share of the rays, and their gradients are summed. So the result does not depend on
their number, and a run can resume with any.
"""

from dataclasses import asdict

import torch
from torch import Tensor, distributed

from ....datasets.errors import UserError
from ...core.cuda_graph import CudaGraphRunner
from ...core.scene_space import SceneSpace
from ...runtime.devices import select_hardware
from ...runtime.errors import retry_on_out_of_memory
from ...runtime.events import run_to_end
from ...runtime.process_group import ProcessGroup
from ...runtime.torchrun import collective_errors
from ..base import Field
from .field import NerfField
from .model import CoarseAndFine
from .recipes import Recipe


def distribute_steps(field: Field, group: ProcessGroup) -> None:
    """From now on the field's steps are shared with the others, who `serve_steps` until the leader gathers None."""
    assert isinstance(field, NerfField)
    if field.recipe.rays < group.size:
        raise UserError(f"A step has {field.recipe.rays} rays, too few for {group.size} processes. Raise --rays.")
    group.gather(
        {"recipe": asdict(field.recipe), "mixed": field.model.mixed_precision, "device": field.hardware.device.type}
    )
    field.distributed_step = Sharing(field, group).lead_step


def serve_steps(group: ProcessGroup) -> None:
    if plan := group.gather()[0]:
        hardware = select_hardware(plan["device"])
        model = CoarseAndFine(Recipe(**plan["recipe"]), plan["mixed"], torch.Generator(hardware.device))
        sharing = Sharing(NerfField(SceneSpace(), hardware, model, None), group)
        while widths := group.gather()[0]:
            sharing.summed(widths)


class Sharing:
    def __init__(self, field: NerfField, group: ProcessGroup) -> None:
        self.field, self.group, self.graph_runner = field, group, CudaGraphRunner(field.hardware.device)
        self.parameters = list(field.model.parameters())
        self.sizes = [parameter.numel() for parameter in self.parameters]
        self.rows = -(-field.recipe.rays // group.size)  # of a share, which is padded to this

    def lead_step(self, rate: float, *inputs: Tensor) -> Tensor:
        table, size = torch.cat(inputs, 1), self.group.size
        padded = torch.nn.functional.pad(table, (0, 0, 0, self.rows * size - len(table)))
        shares = list(padded.view(self.rows, size, -1).transpose(0, 1).contiguous())
        widths = [tensor.shape[1] for tensor in inputs]
        self.group.gather(widths)
        return self.field.optimiser.step(self._adopt, rate, self.summed(widths, shares))[0]

    def summed(self, widths: list[int], shares: list[Tensor] | None = None) -> Tensor:
        """Everyone calls this together. The leader gives the shares, and gets the gradients and then the errors."""
        with collective_errors(), torch.no_grad():
            weights = torch.cat([parameter.flatten() for parameter in self.parameters])
            share = weights.new_empty(self.rows, sum(widths))
            distributed.broadcast(weights, 0)
            distributed.scatter(share, shares, 0)
            for parameter, values in zip(self.parameters, weights.split(self.sizes), strict=True):
                parameter.copy_(values.view_as(parameter))
        inputs = share[: len(self.group.shard(range(self.field.recipe.rays)))].split(widths, 1)
        (total,) = run_to_end(
            retry_on_out_of_memory(lambda: self.graph_runner(self._gradients, *inputs), self._reduce_memory)
        )
        self.group.gather()  # where the others learn that one has failed
        with collective_errors():
            distributed.reduce(total, 0)
        return total

    def _gradients(self, *inputs: Tensor) -> tuple[Tensor]:
        self.field.model.zero_grad()
        errors = inputs[0].new_zeros(self.field.recipe.rays)
        errors[self.group.rank :: self.group.size] = self.field.backward(*inputs)[0]
        gradients = [parameter.grad.flatten() for parameter in self.parameters if parameter.grad is not None]
        return (torch.cat([*gradients, errors]),)

    def _adopt(self, total: Tensor) -> tuple[Tensor]:
        *gradients, errors = total.split([*self.sizes, self.field.recipe.rays])
        for parameter, gradient in zip(self.parameters, gradients, strict=True):
            parameter.grad = gradient.view_as(parameter)
        return (errors,)

    def _reduce_memory(self) -> str:
        self.graph_runner.reset()
        if (economy := self.field.reduce_memory()) is None:
            raise UserError("Out of memory. Close other programs, or use more processes or fewer --rays.")
        return economy
