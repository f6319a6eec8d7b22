import copy

import pytest
import torch
from torch import nn

from foveal.training.optimisers import AdamW, orthogonalised
from foveal.training.recipe import Recipe


def test_adamw_matches_torch():
    torch.manual_seed(0)
    ours = nn.Linear(5, 3, bias=False)
    theirs, x = copy.deepcopy(ours), torch.randn(9, 5)
    optimiser = AdamW(ours, Recipe(model="", epochs=1, learning_rate=0.1, weight_decay=0.2))
    reference = torch.optim.AdamW(theirs.parameters(), betas=AdamW.betas, weight_decay=0.2, foreach=False)
    for step in range(10):
        reference.param_groups[0]["lr"] = 0.1 * optimiser.schedule(step, 10)
        for layer in (ours, theirs):
            layer.zero_grad()
            layer(x).sin().sum().backward()
        optimiser.step(step, 10)
        reference.step()
    torch.testing.assert_close(ours.weight, theirs.weight)


@pytest.mark.parametrize("shape", [(16, 72), (72, 16)])
def test_orthogonalising_approaches_the_polar_factor(shape):
    matrix = torch.randn(shape, generator=torch.Generator().manual_seed(0))
    left, _, right = torch.linalg.svd(matrix, full_matrices=False)
    assert torch.linalg.matrix_norm(orthogonalised(matrix).float() - left @ right, 2) < 0.4
