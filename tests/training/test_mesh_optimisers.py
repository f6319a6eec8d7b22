"""The optimisers that config.yaml names, against torch's."""

import copy

import pytest
import torch

from foveal.mesh import MeshSpec
from foveal.mesh.config import OneCycle, Static
from foveal.mesh.labels import Seeker
from foveal.training.mesh_optimisers import MESH_OPTIMISERS, SGD
from foveal.training.mesh_recipe import MeshRecipe

THEIRS = {"sgd": torch.optim.SGD, "adam": torch.optim.Adam, "ranger": torch.optim.RAdam}


def recipe(schedule):
    return MeshRecipe(
        model="example", epochs=8, mesh=MeshSpec(radius=1), label=Seeker(1), schedule=schedule, sync_period=4
    )


@pytest.mark.parametrize("name", THEIRS)
def test_steps_equal_torchs(name):
    torch.manual_seed(0)
    ours = torch.nn.Linear(5, 3, bias=False)
    theirs, slow = copy.deepcopy(ours), ours.weight.detach().clone()
    optimiser, reference = MESH_OPTIMISERS[name](ours, recipe(Static(0.05))), THEIRS[name](theirs.parameters(), 0.05)
    for step in range(24):
        x = torch.randn(9, 5)
        for network in ours, theirs:
            network.zero_grad()
            (network(x) - 1).square().mean().backward()
        optimiser.step(step, 24)
        reference.step()
        if name == "ranger" and step % 4 == 3:
            theirs.weight.data.copy_(slow := (slow + theirs.weight.data) / 2)
    torch.testing.assert_close(ours.weight, theirs.weight, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("hot_start", "rates"), [(False, [5, 5, 3, 3]), (True, [1, 1, 3, 3])])
def test_the_rate_changes_each_epoch_and_a_hot_start_begins_the_cycle_again(hot_start, rates):
    resumed = SGD(torch.nn.Linear(1, 1), recipe(OneCycle(1, 5, 0, 4, hot_start)))
    assert [resumed.schedule(step, 16) for step in range(4, 8)] == rates
