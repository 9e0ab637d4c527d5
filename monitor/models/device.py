"""Which device runs a model, and how to run it fast there."""

import copy
import re
from itertools import pairwise
from typing import TypeVar

import torch
from torch import nn
from torch.nn.utils.fusion import fuse_conv_bn_eval

from monitor.common.errors import MonitorError

AnyModule = TypeVar("AnyModule", bound=nn.Module)
# PyTorch, onnxruntime, OpenVINO and cuDNN each word this error differently.
OUT_OF_MEMORY = re.compile(r"out of memory|(failed to|can't) allocate|alloc_failed|bad_alloc", re.I)


def pick_device(name: str | None = None) -> torch.device:
    """Return the named device. `auto` is CUDA when present, else MPS, else the CPU."""
    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    usable = [kind for kind, present in available.items() if present]
    if available["cuda"]:
        usable += [f"cuda:{index}" for index in range(torch.cuda.device_count())]
    if name in (None, "auto"):
        return torch.device(usable[0])
    if name not in usable:
        raise MonitorError(f"device {name!r} is not available; use auto or {', '.join(usable)}")
    return torch.device(name)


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
