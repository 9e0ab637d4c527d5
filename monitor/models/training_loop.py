"""The training loop."""

import logging
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn

from monitor.common.errors import MonitorError
from monitor.common.progress import progress_bar
from monitor.datasets.decoded import Dataset
from monitor.imaging.ops import to_images
from monitor.models.attached import Attached
from monitor.models.device import place
from monitor.models.replay import Replayed
from monitor.models.training_checkpoints import Checkpoint

log = logging.getLogger(__name__)

Loss = Callable[[Tensor, Tensor], Tensor]
"""A function from a batch of images and their labels to the loss."""
CHECK_EVERY = 100


def fit(
    network: nn.Module,
    loss_of: Loss,
    data: Dataset,
    *,
    title: str,
    steps: int,
    batch_size: int,
    learning_rate: float,
    device: torch.device,
    replayable: bool = False,
    checkpoint: Checkpoint | None = None,
) -> None:
    """Train in place. Randomness comes from torch's global generator.

    A loss is `replayable` if it runs the same kernels on every batch.
    """
    # Channels-last breaks some uses of `view`, which a user's model may make.
    users = any(isinstance(each, Attached) for each in network.modules())
    (network.to(device) if users else place(network, device)).train()
    replayed = replayable and not users and device.type == "cuda"
    optimiser = _optimiser(network, device if replayed else None)

    def learn(pixels: Tensor, labels: Tensor) -> Tensor:
        loss = loss_of(to_images(pixels, device), labels.to(device))
        optimiser.zero_grad()
        loss.backward()
        optimiser.step()
        return loss.detach()

    take_step = Replayed(learn, device) if replayed else learn
    done, batches = _resume(checkpoint, network, optimiser, device)
    if done:
        log.info("%s resumes from its checkpoint, at step %d of %d", title, done, steps)
    per_epoch = steps_per_epoch(len(data), batch_size)
    with progress_bar(title, steps - done, "step") as bar:
        for step in range(done, steps):
            if step % per_epoch == 0:
                batches = torch.randperm(len(data)).tensor_split(per_epoch)
            # Batches differ in size by one. A CUDA graph has one shape, so it takes the smaller.
            rows = batches[step % per_epoch][: len(batches[-1]) if replayed else None].numpy()
            _set_rate(optimiser, learning_rate * _schedule(step, steps))
            loss = take_step(*map(torch.from_numpy, (data.pixels(rows), data.labels[rows])))
            done = step + 1
            saving = checkpoint and (checkpoint.due or done == steps)
            # Reading the loss makes the CPU wait for a GPU, so it is done rarely.
            if saving or done % CHECK_EVERY == 0 or done == steps:
                if not loss.isfinite():
                    raise MonitorError(
                        f"training diverged by step {done}; try a lower --learning-rate"
                    )
                bar.set_postfix(loss=loss.item(), refresh=False)
            if checkpoint and saving:
                checkpoint.save(_state(network, optimiser, device, done, batches))
            bar.update()
    optimiser.zero_grad()
    network.eval().cpu()


def steps_per_epoch(images: int, batch_size: int) -> int:
    return -(-images // batch_size)


def _schedule(step: int, steps: int) -> float:
    return min((step + 1) / (0.1 * steps + 1), 1 - step / steps)


def _optimiser(network: nn.Module, replayed_on: torch.device | None) -> torch.optim.Optimizer:
    options: dict[str, Any] = {}
    if replayed_on:
        # The rate is a tensor, because a CUDA graph would fix a plain number when recorded.
        options = {"lr": torch.zeros((), device=replayed_on), "fused": True, "capturable": True}
    return torch.optim.AdamW(network.parameters(), weight_decay=0.05, **options)


def _set_rate(optimiser: torch.optim.Optimizer, rate: float) -> None:
    (group,) = optimiser.param_groups
    group["lr"] = group["lr"].fill_(rate) if isinstance(group["lr"], Tensor) else rate


def _state(
    network: nn.Module,
    optimiser: torch.optim.Optimizer,
    device: torch.device,
    done: int,
    batches: tuple[Tensor, ...],
) -> dict[str, Any]:
    generators = {"cpu": torch.get_rng_state()}
    if device.type != "cpu":
        generators[device.type] = torch.get_device_module(device).get_rng_state(device)
    return {
        "weights": network.state_dict(),
        "moments": optimiser.state_dict()["state"],
        "generators": generators,
        "done": done,
        "batches": batches,
    }


def _resume(
    checkpoint: Checkpoint | None,
    network: nn.Module,
    optimiser: torch.optim.Optimizer,
    device: torch.device,
) -> tuple[int, tuple[Tensor, ...]]:
    """Restore a checkpoint, if any. Return the steps already taken, and that epoch's batches."""
    if not checkpoint or not (state := checkpoint.load()):
        return 0, ()
    network.load_state_dict(state["weights"])
    # The optimiser's own settings stay, since the device may be another one.
    optimiser.load_state_dict(optimiser.state_dict() | {"state": state["moments"]})
    torch.set_rng_state(state["generators"]["cpu"])
    if device.type != "cpu" and device.type in state["generators"]:
        torch.get_device_module(device).set_rng_state(state["generators"][device.type], device)
    return state["done"], state["batches"]
