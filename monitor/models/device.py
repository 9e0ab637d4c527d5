"""Which device runs a model, and how to run it fast there."""

import copy
import logging
import re
from itertools import pairwise
from pathlib import Path
from typing import TypeVar

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from monitor.common.errors import MonitorError, explained
from monitor.models.thread_limit import limit_threads_to_usable_cores

log = logging.getLogger(__name__)

AnyModule = TypeVar("AnyModule", bound=nn.Module)
# PyTorch, onnxruntime, OpenVINO and cuDNN each word this error differently.
OUT_OF_MEMORY = re.compile(r"out of memory|(failed to|can't) allocate|alloc_failed|bad_alloc", re.I)
NVIDIA_DRIVER = Path("/proc/driver/nvidia")


def pick_device(name: str | None = None) -> torch.device:
    """Return the named device. `auto` is CUDA if it works, else MPS, else the CPU.

    All work with a model starts here, so this also fits the threads to a container's quota.
    """
    limit_threads_to_usable_cores()
    others = ["mps", "cpu"] if torch.backends.mps.is_available() else ["cpu"]
    if name is None or name == "auto":
        if _has_card():
            if not (fault := cuda_fault("cuda")):
                return torch.device("cuda")
            log.warning("Using %s, since the NVIDIA card cannot be used: %s", others[0], fault)
        return torch.device(others[0])
    cards = [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name == "cuda" or name in cards:
        if fault := cuda_fault(name):
            raise MonitorError(f"device {name!r} is not available: {fault}")
    elif name not in others:
        raise MonitorError(
            f"device {name!r} is not available; use auto or {', '.join(cards + others)}"
        )
    return torch.device(name)


def cuda_fault(name: str) -> str | None:
    """Say why the card cannot run a model, if it cannot.

    Only running kernels tells: a card that is too old for this PyTorch counts as available.
    """
    try:
        with explained(f"PyTorch {torch.__version__} cannot run a kernel"):
            ones = torch.ones(1, 1, 2, 2, device=name)
            nn.functional.conv2d(ones, ones @ ones).item()
    except MonitorError as error:
        return str(error)
    return None


def _has_card() -> bool:
    # With a driver that is too old, or no device nodes, PyTorch may count no card.
    return torch.cuda.device_count() > 0 or (
        bool(torch.backends.cuda.is_built()) and NVIDIA_DRIVER.exists()
    )


def batch_size_for(device: torch.device, size: int) -> int:
    """Return the batch size for images of `size` px.

    A CPU is fastest while a batch's activations stay in its cache; a GPU wants large batches.
    """
    pixels, most = (410_000, 256) if device.type == "cpu" else (6_400_000, 1024)
    return max(2, min(most, pixels // size**2))


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))


def is_out_of_memory(error: BaseException) -> bool:
    named = isinstance(error, torch.OutOfMemoryError | MemoryError)
    cause = error.__cause__
    return named or bool(OUT_OF_MEMORY.search(str(error)) or (cause and is_out_of_memory(cause)))


def place(module: AnyModule, device: torch.device) -> AnyModule:
    module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]
    return module


def for_inference(module: AnyModule, device: torch.device) -> AnyModule:
    """Return a copy on `device`, each batch norm folded into the convolution declared before it."""
    module = copy.deepcopy(module).eval()
    for parent in list(module.modules()):
        for (first, conv), (second, norm) in pairwise(list(parent.named_children())):
            # Subclasses do more: timm has a batch norm that includes its activation.
            if type(conv) is nn.Conv2d and type(norm) is nn.BatchNorm2d:
                setattr(parent, first, fuse_conv_bn_eval(conv, norm))
                setattr(parent, second, nn.Identity())
    return place(module, device)
