"""The training loop."""

from collections.abc import Callable, Iterator
from itertools import islice

import torch
from torch import Tensor, nn

from monitor.dataset import Dataset
from monitor.errors import MonitorError
from monitor.imaging.ops import to_images
from monitor.models.attached import Attached
from monitor.models.device import place
from monitor.progress import progress_bar

Loss = Callable[[Tensor, Tensor], Tensor]
"""From a batch of images and their labels."""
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
) -> None:
    """Train in place. Randomness comes from torch's global generator."""
    # Channels-last breaks some uses of `view`, which a user's model may make.
    (network.to(device) if isinstance(network, Attached) else place(network, device)).train()
    optimiser = torch.optim.AdamW(network.parameters(), learning_rate, weight_decay=0.05)
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimiser, lambda step: min((step + 1) / (0.1 * steps + 1), 1 - step / steps)
    )
    with progress_bar(title, steps, "step") as bar:
        for step, chosen in enumerate(islice(_batches(len(data), batch_size), steps), 1):
            images = to_images(data.pixels(chosen.numpy()), device)
            loss = loss_of(images, torch.from_numpy(data.labels[chosen.numpy()]).to(device))
            optimiser.zero_grad()
            loss.backward()
            optimiser.step()
            schedule.step()
            # Reading the loss makes the CPU wait for a GPU, so it is done rarely.
            if step % CHECK_EVERY == 0 or step == steps:
                if not loss.isfinite():
                    raise MonitorError(f"training diverged by step {step}; try another --seed")
                bar.set_postfix(loss=loss.item(), refresh=False)
            bar.update()
    network.eval().cpu()


def steps_per_epoch(images: int, batch_size: int) -> int:
    return -(-images // batch_size)


def _batches(images: int, batch_size: int) -> Iterator[Tensor]:
    while True:
        yield from torch.randperm(images).tensor_split(steps_per_epoch(images, batch_size))
