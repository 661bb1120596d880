"""The process group of a training run that `torchrun` starts. It uses gloo on CPUs and NCCL on GPUs."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import torch
from torch import distributed

from taxel_core.errors import InvalidArgumentError


@dataclass(frozen=True)
class DistributedContext:
    """This process's device and rank. Only rank 0 validates, logs and saves."""

    device: str = "cpu"
    rank: int = 0
    world_size: int = 1


@contextmanager
def join_process_group(device: str | None) -> Iterator[DistributedContext]:
    """Join the process group that the environment variables describe, if any.

    Args:
        device: "cpu", "cuda" or "cuda:N". The default is this process's GPU, or the CPU if there is none.

    Raises:
        InvalidArgumentError: The device is not available.
    """
    device = _select_device(device)
    if int(os.environ.get("WORLD_SIZE", 1)) == 1:
        yield DistributedContext(device)
        return
    if device != "cpu":
        torch.cuda.set_device(device)
    distributed.init_process_group("gloo" if device == "cpu" else "nccl")
    try:
        yield DistributedContext(device, distributed.get_rank(), distributed.get_world_size())
    finally:
        distributed.destroy_process_group()


def _select_device(requested_device: str | None) -> str:
    available_devices = ["cpu"]
    default_device = "cpu"
    if torch.cuda.is_available():
        available_devices.append("cuda")
        default_device = "cuda"
    available_devices += [f"cuda:{index}" for index in range(torch.cuda.device_count())]

    device = requested_device or default_device
    if device == "cuda" and "LOCAL_RANK" in os.environ:
        device = f"cuda:{os.environ['LOCAL_RANK']}"
    if device not in available_devices:
        raise InvalidArgumentError(f"device must be one of {', '.join(available_devices)}, got {device!r}")
    return device
