import copy

import pytest
import torch

from nerfsmith.backend.core.optimisers import NetworkOptimiser


def test_steps_match_plain_adam_when_replayed_with_new_inputs_rates_and_shapes(hardware):
    torch.manual_seed(0)
    reference = torch.nn.Sequential(torch.nn.Linear(4, 8), torch.nn.Tanh(), torch.nn.Linear(8, 1))
    network = copy.deepcopy(reference).to(hardware.device)

    def backward(inputs, model=network):
        loss = (model(inputs) - inputs[:, :1]).square().mean()
        loss.backward()
        return (loss.detach(),)

    optimiser = NetworkOptimiser(network, 0.99, 1e-8)
    adam = torch.optim.Adam(reference.parameters(), betas=(0.9, 0.99))
    for step in range(20):
        inputs, adam.param_groups[0]["lr"] = torch.randn(16 if step < 10 else 24, 4), 0.05 / (step + 1)
        adam.zero_grad()
        (expected,) = backward(inputs, reference)
        adam.step()
        (loss,) = optimiser.step(backward, 0.05 / (step + 1), inputs.to(hardware.device))
        assert loss.item() == pytest.approx(expected.item(), rel=1e-3)
    assert (optimiser.graph_runner.graph is not None) == (hardware.arch == "cuda")
