"""Training on camera frames through a Visual Mesh."""

from collections.abc import Iterator, Sequence
from typing import Any, cast

import msgspec
import numpy as np
import onnx
import torch
from numpy.typing import NDArray
from torch import Tensor

from foveal.classes import Classes
from foveal.data.dataset import Dataset, Rows, Split
from foveal.data.frames import Decoding, Frames, Strays, report_strays
from foveal.errors import FovealError
from foveal.evaluation.mesh import mean_iou
from foveal.kernels.graph import Layer
from foveal.losses import focal_loss, seeker_loss
from foveal.mesh.augment import Spotlight
from foveal.mesh.frames import LabelledFrame, NodeBatcher, check_in_view
from foveal.mesh.labels import Classification, Label, Seeker, classes_of
from foveal.mesh.structure import check_output
from foveal.nn.graph import GraphNetwork
from foveal.nn.registry import builder
from foveal.progress import warn
from foveal.runtime.mesh_graph import MeshContract, describe, nodes_digest
from foveal.runtime.metadata import OPSET
from foveal.runtime.session import Feeds
from foveal.training.mesh_onnx import mesh_graph
from foveal.training.mesh_optimisers import MESH_OPTIMISERS
from foveal.training.mesh_recipe import CUSTOM, MeshRecipe, default_settings
from foveal.training.optimisers import Optimiser
from foveal.training.recipe import Effort, Settings
from foveal.training.task import Batch, Calibration, Examples, ExportOptions, Feeder, Graph, Task

CENSUS_FRAMES = 200  # enough to tell how rare each class is
EXAMPLE_NODES = 3000


class MeshTask(Task[MeshRecipe]):
    kind = "mesh"
    recipe_type = MeshRecipe
    inherited = ("model", "layers", "activation")
    bfloat16 = False  # it would round away most of what a layer adds to the identity in its weights
    fewest_samples = 1

    network: GraphNetwork

    def __init__(self, recipe: MeshRecipe, classes: Classes) -> None:
        super().__init__(recipe, classes_of(recipe.label))
        self._decoded: dict[int, tuple[Sequence[LabelledFrame], Strays]] = {}
        self._balance: str | Tensor | None = recipe.balance if isinstance(recipe.balance, str) else None

    @classmethod
    def check(cls, dataset: Dataset) -> None:
        """Frames can be judged only once the mesh is known, in `check_recipe`."""

    @classmethod
    def defaults(cls, dataset: Dataset, effort: Effort, chosen: Settings) -> Settings:
        train = dataset.splits["train"]
        config = cast(Frames, train.samples).config
        if config is None and not {"mesh", "label"} <= chosen.keys():
            raise FovealError(
                f"{dataset.name} has no config.yaml with `label` and `projection`; name one with --config"
            )
        return default_settings(config, len(train), effort, chosen)

    def build_network(self) -> GraphNetwork:
        recipe, label, degree = self.recipe, self.recipe.label, self.recipe.mesh.degree
        if recipe.model != CUSTOM:
            activation = "tanh" if isinstance(label, Seeker) else recipe.activation
            network = cast(GraphNetwork, builder(recipe.model, self.kind)(degree, label.outputs, activation))
        elif recipe.layers:
            # Fine-tuning for other classes keeps every layer but the last one's width.
            head = msgspec.structs.replace(recipe.layers[-1], units=label.outputs)
            network = GraphNetwork([*recipe.layers[:-1], head], degree)
        else:
            raise FovealError(f"the model {CUSTOM} needs a list of layers")
        check_output(network.plans[-1].units, network.plans[-1].activation, label)
        if isinstance(label, Classification) and network.plans[-1].activation == "softmax":
            label.check_exclusive()
        return network

    def _frames(self, split: Split) -> tuple[Sequence[LabelledFrame], Strays]:
        if (key := id(split.samples)) not in self._decoded:
            self._decoded[key] = cast(Frames, split.samples).decoded(self.recipe.flavours(augmented=False))
        return self._decoded[key]

    def check_recipe(self, dataset: Dataset) -> None:
        """Every frame of every split, so that no bad file waits until training is over."""
        flavours = self.recipe.flavours(augmented=False)
        if self.recipe.training_mesh and self.recipe.training_mesh.degree != flavours.spec.degree:
            raise FovealError("training_mesh must have as many neighbours as mesh")
        if self.recipe.data.classes and dataset.classes != self.classes:
            raise FovealError("the settings' `label` lists other classes than those chosen; take it out of --config")
        for name, split in dataset.splits.items():
            rows = split.rows.tolist()
            if name == "test":  # it is read only once more, which does not repay caching it
                check_in_view(
                    Decoding(cast(Frames, split.samples).sources, flavours).stream(rows, "checking"), flavours
                )
            else:
                check_in_view(map(self._frames(split)[0].__getitem__, rows), flavours)
        report_strays(self._frames(dataset.splits["train"])[1])

    def _batcher(self, split: Split, augmented: bool) -> NodeBatcher:
        return NodeBatcher(
            self._frames(split)[0], self.recipe.flavours(augmented), self.recipe.seed if augmented else 0
        )

    def feeder(self, split: Split) -> Feeder:
        plain, augmented = self._batcher(split, False), self._batcher(split, True)

        def feed(rows: Rows, epoch: int | None) -> Batch:
            features, neighbours, labels = map(
                torch.from_numpy, plain(rows, 0) if epoch is None else augmented(rows, epoch)
            )
            return Batch((features, neighbours), labels)

        return feed

    def padded(self, batch: Batch) -> Batch:
        """Up to a quarter more nodes, which are unlabelled and their own only neighbours."""
        (features, neighbours), labels = batch
        count = len(features)
        extra = -count % (1 << max(count.bit_length() - 3, 0))
        loops = torch.arange(count, count + extra, dtype=neighbours.dtype)[:, None].expand(-1, neighbours.shape[1])
        unlabelled = labels.new_full((extra, *labels.shape[1:]), torch.nan if labels.is_floating_point() else 0)
        inputs = torch.cat([features, features.new_zeros(extra, 3)]), torch.cat([neighbours, loops])
        return Batch(inputs, torch.cat([labels, unlabelled]))

    def order(self, train: Split, epoch: int) -> Rows:
        if self.recipe.batches_per_epoch is None:
            return super().order(train, epoch)
        wanted, rng = (
            self.recipe.batches_per_epoch * self.recipe.batch_size,
            np.random.default_rng([self.recipe.seed, epoch]),
        )
        passes = range(-(-wanted // len(train)))
        return np.concatenate([rng.permutation(train.rows) + lap * len(train.samples) for lap in passes])[:wanted]

    def prepare(self, train: Split) -> None:
        if isinstance(self.recipe.label, Seeker):
            return
        batcher = self._batcher(train, augmented=True)
        counts = sum(batcher([row], 0).labels.sum(axis=0) for row in train.rows[:: len(train) // CENSUS_FRAMES + 1])
        if not np.any(counts):
            raise FovealError(
                "no node of the training frames has a class: check the classes' colours against the masks"
            )
        if absent := [name for name, count in zip(self.classes.labels, np.asarray(counts), strict=True) if not count]:
            warn(f"Few or no nodes of the training frames are labelled {', '.join(absent)}")
        if not isinstance(self.recipe.balance, str):
            shares = np.asarray(counts) / np.sum(counts)
            weights = shares.clip(1e-4) ** -self.recipe.balance
            self._balance = torch.from_numpy(weights / (weights @ shares)).float()

    def loss(self, output: Tensor, target: Tensor) -> Tensor:
        if isinstance(self.recipe.label, Seeker):
            return seeker_loss(self.network.activate(output), target)
        if isinstance(self._balance, Tensor):
            self._balance = self._balance.to(output.device)
        return focal_loss(output, target, self.recipe.gamma, self.network.plans[-1].activation, self._balance)

    def optimiser(self) -> Optimiser:
        if kind := MESH_OPTIMISERS.get(self.recipe.optimiser.lower()):
            return kind(self.network, self.recipe)
        if self.recipe.schedule:
            raise FovealError(f"a schedule is for {', '.join(MESH_OPTIMISERS)}; {self.recipe.optimiser} has its own")
        return super().optimiser()

    def score(self, results: Iterator[tuple[Tensor, Tensor]]) -> dict[str, float]:
        losses, count = [], len(self.classes)
        confusion = np.zeros(count * count, np.int64)
        for output, target in results:
            losses.append(self.loss(output, target).item())
            if count:
                truth, guesses = target.cpu().numpy(), output.cpu().numpy().argmax(axis=1)
                confusion += np.bincount(
                    (truth.argmax(axis=1) * count + guesses)[truth.any(axis=1)], minlength=count**2
                )
        scores = {"mean_iou": mean_iou(confusion.reshape(count, count)) or 0.0} if count else {}
        return {"loss": float(np.mean(losses)), **scores}

    def examples(self, split: Split) -> Examples:
        """The first nodes of a few frames. Links beyond them go to the last, which is as good a test."""
        batch = self._batcher(split, augmented=False)(split.rows[:4], 0)
        rows = min(len(batch.features), EXAMPLE_NODES)
        return {"features": batch.features[:rows], "neighbours": batch.neighbours[:rows].clip(max=rows - 1)}

    def layers(self, options: ExportOptions) -> tuple[list[Layer], Label, list[int]]:
        """The network as it is exported, with its label and the outputs that it keeps."""
        layers, label = self.network.layers(), self.recipe.label
        if not options.classes or isinstance(label, Seeker):
            if options.classes:
                raise FovealError("a seeker has no classes to choose from")
            return layers, label, list(range(label.outputs))
        kept, head = self.classes.choose(options.classes, "the model"), layers[-1]
        layers[-1] = head._replace(weights=head.weights[..., kept], biases=head.biases[kept])
        return layers, label.only(options.classes, "the model"), kept

    def graph(self, calibration: Calibration, examples: Examples, options: ExportOptions) -> Graph:
        (layers, label, kept), spec = self.layers(options), self.recipe.mesh
        graph = mesh_graph(layers, spec.degree, "offsets" if isinstance(label, Seeker) else "probabilities")
        model = onnx.helper.make_model(graph, opset_imports=[onnx.helper.make_opsetid("", OPSET)])
        contract = MeshContract(
            mesh=spec,
            label=label,
            orientation="Spotlight" if isinstance(self.recipe.orientation, Spotlight) else "Ground",
            layers=describe(layers),
            graph=nodes_digest(model.SerializeToString()),
        )

        def checks() -> Iterator[tuple[Feeds, NDArray[Any]]]:
            for rows in {min(size, len(examples["features"])) for size in (1, 13, EXAMPLE_NODES)}:
                features, neighbours = examples["features"][:rows], examples["neighbours"][:rows].clip(max=rows - 1)
                values = self.network(torch.tensor(features), torch.tensor(neighbours))[:, kept]
                yield {"features": features, "neighbours": neighbours}, self.network.activate(values).numpy()

        return Graph(model, classes_of(label), msgspec.to_builtins(contract), checks())
