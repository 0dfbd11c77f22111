import torch

from nerfsmith.backend.core.optimisers import orthogonalised


def test_muon_keeps_singular_vectors_and_evens_out_the_values():
    torch.manual_seed(0)
    left, _, right = torch.linalg.svd(torch.randn(2, 8, 12), full_matrices=False)
    core = left.mT @ orthogonalised(left * torch.logspace(0, -2, 8) @ right) @ right.mT
    values = core.diagonal(dim1=1, dim2=2)
    assert values.min() > 0.6 and values.max() < 1.3
    torch.testing.assert_close(core, torch.diag_embed(values), atol=1e-3, rtol=0)
