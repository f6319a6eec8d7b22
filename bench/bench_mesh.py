"""Real frames. foveal does the lookup, the sampling and the network through `model.predict`, with a new `Camera` each
time. Its pose stays the same, so the mesh is built only once.

ONNX Runtime is handed the nodes and runs the network alone. Upstream's time to build a mesh and its search tree was
recorded on another AMD EPYC, and that one figure stands for every kind of mesh; the benchmark does not build upstream.
"""

import json

import numpy as np
import pytest
import torch
from bare_onnx import on_one_thread
from msgspec.structs import replace
from onnx import helper
from PIL import Image
from plain_camvid import ExampleNetwork, balanced_focal_loss

import foveal
from foveal.kernels.mesh import sample
from foveal.losses import focal_loss
from foveal.mesh import Camera, MeshSpec
from foveal.mesh.structure import LayerPlan
from foveal.nn import registry
from foveal.nn.graph import GraphNetwork
from foveal.runtime.mesh import MeshPredictor
from foveal.runtime.metadata import IR_VERSION, OPSET
from foveal.training.mesh_onnx import mesh_graph
from foveal.training.mesh_optimisers import Adam
from foveal.training.mesh_recipe import MeshRecipe

UPSTREAM_BUILD_SECONDS = {"upstream, as recorded": 0.079}  # for about 100,000 nodes


@pytest.fixture(scope="module")
def example(data):
    return foveal.load(data / "visualmesh/example/model.yaml", intersections=6)


def golden_frame(data, name):
    about = json.loads((data / f"visualmesh/golden/frame_{name}.json").read_text())
    return np.asarray(Image.open(data / "visualmesh" / about["image"])), Camera(about["lens"], about["Hoc"])


def network_inputs(model, image, camera):
    frame = model.predict(image, camera)
    off_screen = np.full((1, model.spec.degree), len(frame.pixels), np.int32)
    return sample(image, frame.pixels), np.vstack([frame.neighbours, off_screen])


def race_frame(race, work, contender, model, image, camera, target, pixel_format=None):
    features, neighbours = network_inputs(model, image, camera)
    work = f"frame, {work}, per node of {len(features) - 1:,}"
    if contender == "foveal":
        race(
            work,
            contender,
            lambda: model.predict(image, camera.at(camera.Hoc), pixel_format),
            target=target,
            items=len(features),
        )
        return
    graph = mesh_graph(model.engine, model.spec.degree, "out")
    content = helper.make_model(graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION)
    session = on_one_thread(content.SerializeToString())
    feeds = {"features": features, "neighbours": neighbours}
    race(work, contender, lambda: session.run(None, feeds), target=target, items=len(features))


@pytest.mark.parametrize("contender", ["foveal", "ONNX Runtime"])
@pytest.mark.parametrize("frame", ["00", "28", "09"])
def test_frame(race, data, example, frame, contender):
    race_frame(race, "example network, RGB", contender, example.exact(), *golden_frame(data, frame), 2.5)


@pytest.mark.parametrize("contender", ["foveal", "ONNX Runtime"])
def test_bayer_frame(race, data, example, contender):
    image, camera = golden_frame(data, "28")
    race_frame(race, "example network, Bayer", contender, example.exact(), image[..., 1].copy(), camera, 2.5, "RGGB")


@pytest.mark.parametrize("contender", ["foveal", "ONNX Runtime"])
@pytest.mark.parametrize(("mesh", "width"), [("XMGRID8", 11), ("RING4", 20), ("RING6", 32), ("XYGRID6", 64)])
def test_other_networks(race, data, example, mesh, width, contender):
    plans = [LayerPlan(width, "relu", dilation=dilation) for dilation in (1, 2, 4, 8, 1)] + [LayerPlan(5, "softmax")]
    spec = MeshSpec(model=mesh, radius=0.095, max_distance=10)
    model = MeshPredictor(replace(example.contract, mesh=spec), GraphNetwork(plans, spec.degree).layers())
    race_frame(race, f"{mesh}, {width} wide", contender, model, *golden_frame(data, "28"), 2)


@pytest.mark.parametrize("contender", ["foveal", "ONNX Runtime"])
@pytest.mark.parametrize("name", ["dilated-small", "dilated", "dilated-large"])
def test_named_networks(race, data, example, name, contender):
    model = MeshPredictor(example.exact().contract, registry.builder(name, "mesh")(6, 5, "softmax").layers())
    race_frame(race, f"`{name}`", contender, model, *golden_frame(data, "28"), 2)


@pytest.mark.parametrize(
    ("mesh", "intersections", "distance"),
    [("RING6", 6, 17), ("XYGRID6", 7, 20), ("XMGRID6", 6, 13), ("NMGRID6", 6, 8.2)],
)
def test_build(race, mesh, intersections, distance):
    spec = MeshSpec(model=mesh, radius=0.095, intersections=intersections, max_distance=distance)
    work, items = f"building {mesh}, per 100,000 nodes", len(spec.build(1.2)) / 1e5
    race(work, "foveal", lambda: spec.build(1.2), target=4, items=items, recorded=UPSTREAM_BUILD_SECONDS)


@pytest.mark.parametrize("contender", ["foveal", "eager torch", "compiled torch"])
@pytest.mark.parametrize(("frame", "copies"), [("00", 1), ("00", 8), ("09", 4)])
def test_training_step(race, data, example, frame, copies, contender):
    """Forward, upstream's loss, backward and Adam."""
    features, neighbours = map(torch.from_numpy, network_inputs(example.exact(), *golden_frame(data, frame)))
    neighbours = torch.cat([neighbours + len(features) * copy for copy in range(copies)])
    features = features.repeat(copies, 1)
    labels = torch.randint(5, (len(features),))
    if contender == "foveal":
        network = GraphNetwork.of(example.engine, 6)
        optimiser = Adam(
            network, MeshRecipe(model="example", epochs=1, mesh=example.spec, label=example.label, learning_rate=1e-6)
        )

        def step():
            focal_loss(network(features, neighbours), labels, balance="visualmesh").backward()
            optimiser.step(1, 2)
    else:
        network, table = ExampleNetwork(5), torch.cat([torch.arange(len(features))[:, None], neighbours], 1)
        optimiser = torch.optim.Adam(network.parameters(), 1e-6, fused=True)

        def loss():
            return balanced_focal_loss(network(features, table), labels)

        if contender == "compiled torch":  # a frame's size varies, so training would compile for any
            loss = torch.compile(loss, dynamic=True)

        def step():
            optimiser.zero_grad()
            loss().backward()
            optimiser.step()

    race(f"training step, per node of {len(features):,}", contender, step, target=3, items=len(features))
