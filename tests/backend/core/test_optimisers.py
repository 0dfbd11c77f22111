import copy

import pytest
import torch

from nerfsmith.backend.core.optimisers import NetworkOptimiser, orthogonalised


def test_steps_match_plain_adam_when_replayed_with_new_inputs_lrs_and_shapes(hardware):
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


def test_muon_keeps_singular_vectors_and_evens_out_the_values():
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(2, 8, 12), full_matrices=False)
    core = left.mT @ orthogonalised(left * torch.logspace(0, -2, 8) @ right) @ right.mT
    values = core.diagonal(dim1=1, dim2=2)
    assert values.min() > 0.6 and values.max() < 1.3
    torch.testing.assert_close(core, torch.diag_embed(values), atol=1e-3, rtol=0)
