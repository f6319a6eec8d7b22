"""Mesh networks by name. A builder takes the number of neighbours, the outputs and their activation."""

from collections.abc import Sequence
from functools import partial

from foveal.mesh.structure import LayerPlan
from foveal.nn.graph import GraphNetwork
from foveal.nn.registry import register


def _residual(width: int, dilations: Sequence[int], degree: int, outputs: int, activation: str) -> GraphNetwork:
    """Dilations widen what a node sees from a few nodes to whole objects, at no cost in arithmetic."""
    plans = [
        LayerPlan(width, "relu", kernel_initializer="he_normal"),
        *(LayerPlan(width, "relu", dilation=dilation, kernel_initializer="identity") for dilation in dilations),
        LayerPlan(outputs, activation, kernel_initializer="lecun_normal"),
    ]
    return GraphNetwork(plans, degree, conditioned=True)


def _example(degree: int, outputs: int, activation: str) -> GraphNetwork:
    """The network in the Visual Mesh's example config."""
    layers = [(16, "selu")] * 7 + [(8, "selu")] * 5 + [(outputs, activation)]
    return GraphNetwork([LayerPlan(*layer, kernel_initializer="lecun_normal") for layer in layers], degree)


register("dilated", "mesh", partial(_residual, 32, (1, 2, 4, 8, 16, 4, 2, 1)), "dilated residual layers of 32")
register("dilated-small", "mesh", partial(_residual, 16, (1, 2, 4, 8, 16, 4, 2, 1)), "the same, of 16")
register(
    "dilated-large", "mesh", partial(_residual, 48, (1, 2, 4, 8, 16, 32, 8, 4, 2, 1)), "the same, of 48 and deeper"
)
register("seeker", "mesh", partial(_residual, 16, (1, 2, 2, 4, 2, 1, 1)), "for finding the centres of objects")
register("portable", "mesh", partial(_residual, 16, (1,) * 14), "without dilation, for upstream's engines")
register("example", "mesh", _example, "the Visual Mesh's example network")
