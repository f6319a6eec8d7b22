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


@pytest.mark.parametrize("rank", [1, 5, 32])
def test_a_wide_matrix_gets_what_the_steps_do_to_each_singular_value(monkeypatch, rank):
    monkeypatch.setattr("foveal.training.optimisers.has_bfloat16", lambda _: False)
    generator = torch.Generator().manual_seed(0)
    columns = torch.randn(32, rank, generator=generator) * torch.logspace(0, -4, rank)
    matrix = columns @ torch.randn(rank, 300, generator=generator)
    left, values, right = torch.linalg.svd(matrix.double() / matrix.norm(), full_matrices=False)
    for _ in range(4):
        values = 3.4445 * values - 4.775 * values**3 + 2.0315 * values**5
    assert torch.linalg.matrix_norm(orthogonalised(matrix) - left * values @ right, 2) < 2e-3
