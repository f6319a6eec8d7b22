"""Replaying a step as a CUDA graph. These networks' kernels take less time to run than Python takes to launch them."""

import gc
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn

WARM_UP = 3  # plain calls with each shape, in which libraries choose their kernels and the optimiser makes its state
MOST_GRAPHS = 32

type Work = Callable[[], None]


def is_recurrent(network: nn.Module) -> bool:
    return any(isinstance(module, nn.RNNBase) for module in network.modules())


def is_built_in(network: nn.Module) -> bool:
    homes = [type(module).__module__ for module in network.modules()]
    return homes[0].startswith("foveal.") and all(home.startswith(("foveal.", "torch.nn.")) for home in homes)


def can_replay(network: nn.Module) -> bool:
    """A replay runs no Python, so it would freeze any choice that someone else's module makes there. A recurrent
    network's batches are of too many lengths.
    """
    return is_built_in(network) and not is_recurrent(network)


@contextmanager
def own_stream(device: torch.device) -> Iterator[None]:
    """The default stream cannot be recorded. With all the work on one other, no stream ever waits for another."""
    if device.type != "cuda":
        yield
        return
    torch.cuda.synchronize(device)
    with torch.cuda.device(device), torch.cuda.stream(torch.cuda.Stream(device)):
        yield
    torch.cuda.synchronize(device)


class Recorder:
    """Turns work into a function that repeats its kernels on the same memory. Recording does not do the work."""

    def __init__(self) -> None:
        self.pool = torch.cuda.graph_pool_handle()  # shared, since nothing that a step allocates outlives it

    def __call__(self, work: Work) -> Work:
        graph, collecting = torch.cuda.CUDAGraph(), gc.isenabled()
        gc.disable()  # freeing an earlier run's graph in the middle of a recording would spoil it
        try:
            with torch.cuda.graph(graph, self.pool, torch.cuda.current_stream()):
                work()
        finally:
            if collecting:
                gc.enable()
        return graph.replay


class Replayed:
    """Calls a function of tensors, which leaves its results in place, through a recording for each set of shapes."""

    def __init__(self, function: Callable[..., None]) -> None:
        self.function, self.record = function, Recorder()
        self.calls: Counter[object] = Counter()
        self.recordings: dict[object, tuple[list[Tensor], Work]] = {}

    def __call__(self, *tensors: Tensor) -> None:
        shapes = tuple(tensor.shape for tensor in tensors)
        if shapes not in self.recordings:
            self.calls[shapes] += 1
            if self.calls[shapes] <= WARM_UP or len(self.recordings) == MOST_GRAPHS:
                self.function(*tensors)
                return
            places = [tensor.clone() for tensor in tensors]
            self.recordings[shapes] = places, self.record(lambda: self.function(*places))
        places, replay = self.recordings[shapes]
        for place, tensor in zip(places, tensors, strict=True):
            place.copy_(tensor)
        replay()
