"""Training in several processes, under torchrun. Each takes a share of every batch, and the first one writes."""

import atexit
import hashlib
import os
from collections.abc import Iterator
from contextlib import contextmanager

import msgspec
import numpy as np
import torch
from torch import Tensor, distributed, nn

from foveal import kernels
from foveal.data.dataset import Rows
from foveal.errors import FovealError
from foveal.progress import silenced


def _from_torchrun(name: str, otherwise: int) -> int:
    return int(os.environ[name]) if "TORCHELASTIC_RUN_ID" in os.environ else otherwise


def count() -> int:
    return _from_torchrun("WORLD_SIZE", 1)


def rank() -> int:
    return _from_torchrun("RANK", 0)


def local_rank() -> int:
    """This process's number on its own machine, and so its GPU's."""
    return _from_torchrun("LOCAL_RANK", 0)


@contextmanager
def joined(device: torch.device) -> Iterator[None]:
    """Meet the other processes, and share the machine's cores with them. Only the first one speaks."""
    if count() == 1:
        yield
        return
    if device.type == "cuda":
        if device.index != local_rank():
            raise FovealError("under torchrun each process takes its own GPU; choose them with CUDA_VISIBLE_DEVICES")
        torch.cuda.set_device(device)
    if not distributed.is_initialized():
        # Sizes go from host to host, so that no step waits for a GPU to learn them.
        distributed.init_process_group("cpu:gloo,cuda:nccl" if device.type == "cuda" else "gloo")
        atexit.register(_leave)
    threads = kernels.threads()
    kernels.set_threads(min(threads, max((os.cpu_count() or 1) // _from_torchrun("LOCAL_WORLD_SIZE", 1), 1)))
    try:
        with silenced(rank() > 0):
            yield
    except RuntimeError as error:
        if "gloo/transport" not in str(error) and not isinstance(error, distributed.DistError):
            raise
        raise FovealError(f"lost touch with another process; go on with --resume\n{error}") from None
    finally:
        kernels.set_threads(threads)


def _leave() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()


def check_agreement(state: object) -> None:
    """Machines with other data, or without the run folder to resume from, would otherwise train a muddle."""
    if count() > 1:
        digests = _from_each(torch.tensor(list(hashlib.sha256(msgspec.json.encode(state)).digest())))
        if any(not torch.equal(digest, digests[0]) for digest in digests):
            raise FovealError("the processes differ in their data, settings or checkpoint; give every machine the same")


def share(rows: Rows) -> Rows:
    """This process's part of a batch."""
    return rows[len(rows) * rank() // count() : len(rows) * (rank() + 1) // count()]


def averaging(network: nn.Module, device: torch.device, uses_every_weight: bool) -> nn.Module:
    """The network, with its gradients averaged over the processes."""
    devices = [device] if device.type == "cuda" else None
    return nn.parallel.DistributedDataParallel(network, devices, find_unused_parameters=not uses_every_weight)


def follow_first(network: nn.Module) -> None:
    """Take the first process's running averages, which are the ones that are saved."""
    for buffer in network.buffers() if count() > 1 else ():
        distributed.broadcast(buffer, 0)


def seed_step(seed: int, step: int, device: torch.device) -> None:
    """Dropout must differ between processes, yet a checkpoint holds the generator of only one."""
    set_seed = torch.cuda.manual_seed if device.type == "cuda" else torch.default_generator.manual_seed
    set_seed(int(np.random.SeedSequence([seed, step, rank()]).generate_state(1)[0]))


def gathered(part: Tensor) -> Tensor:
    """Every process's rows, in order, with this one's still part of autograd. Short rows are filled out with NaN."""
    if count() == 1:
        return part
    shapes = torch.stack(_from_each(torch.tensor(part.shape)))
    padded = part.new_full(shapes.amax(0).tolist(), torch.nan if part.is_floating_point() else 0)
    padded[tuple(map(slice, part.shape))] = part
    parts = _from_each(padded.detach())
    parts[rank()] = padded
    return torch.cat([rows[:length] for rows, length in zip(parts, shapes[:, 0].tolist(), strict=True)])


def _from_each(tensor: Tensor) -> list[Tensor]:
    distributed.all_gather(tensors := [torch.empty_like(tensor) for _ in range(count())], tensor)
    return tensors
