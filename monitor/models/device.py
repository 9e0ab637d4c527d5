"""Which device runs the model, and how much it takes at once."""

import torch

from monitor.errors import MonitorError


def pick_device(name: str | None = None) -> torch.device:
    """`auto` is CUDA when present, else MPS, else the CPU."""
    available = {
        "cuda": torch.cuda.is_available(),
        "mps": torch.backends.mps.is_available(),
        "cpu": True,
    }
    usable = [kind for kind, present in available.items() if present]
    usable += [f"cuda:{index}" for index in range(torch.cuda.device_count() * available["cuda"])]
    if name in (None, "auto"):
        return torch.device(usable[0])
    if name not in usable:
        raise MonitorError(f"device {name!r} is not available; use auto or {', '.join(usable)}")
    return torch.device(name)


def batch_size_for(device: torch.device, size: int) -> int:
    """A CPU is fastest while a batch's activations stay in its cache; a GPU wants them large."""
    pixels, most = (200_000, 256) if device.type == "cpu" else (6_400_000, 1024)
    return max(2, min(most, pixels // size**2))


def has_fast_bfloat16(device: torch.device) -> bool:
    if device.type == "cuda":
        return bool(torch.cuda.is_bf16_supported(including_emulation=False))
    return device.type == "cpu" and bool(torch.cpu.get_capabilities().get("avx512_bf16"))
