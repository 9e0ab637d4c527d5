"""The research pipeline that speed is measured against.

A DataLoader with a worker a core, Pillow decoding, per-image torchvision transforms, and the same
network in eager fp32.
"""

import copy
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from monitor.common.cores import usable_cores
from monitor.imaging.views import BLUR_ABOVE_SIZE
from monitor.inference.top1 import GROUP_SIZE
from monitor.models.classifier import Classifier
from monitor.sources.files import walk_images


def simclr_transform(size: int) -> Callable[[Image.Image], Tensor]:
    blur = transforms.RandomApply([transforms.GaussianBlur(size // 20 * 2 + 1)], 0.5)
    transform: Callable[[Image.Image], Tensor] = transforms.Compose(
        [
            transforms.RandomResizedCrop(size),
            transforms.RandomHorizontalFlip(),
            transforms.RandomApply([transforms.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
            transforms.RandomGrayscale(0.2),
            *([blur] if size > BLUR_ABOVE_SIZE else []),
            transforms.ToTensor(),
        ]
    )
    return transform


def loader(data: Dataset[Any], batch_size: int, device: torch.device) -> DataLoader[Any]:
    return DataLoader(
        data, batch_size, num_workers=usable_cores(), pin_memory=device.type == "cuda"
    )


def scoring_batch(size: int) -> int:
    return 256 if size <= 64 else 64


class TwoViews(Dataset[tuple[Tensor, Tensor]]):
    """A data set of image files that gives each image resized, and a SimCLR view of it."""

    def __init__(self, paths: Sequence[str], size: int) -> None:
        self.paths, self.view = paths, simclr_transform(size)
        self.clean = transforms.Compose([transforms.Resize((size, size)), transforms.ToTensor()])

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        image = Image.open(self.paths[index]).convert("RGB")
        return self.clean(image), self.view(image)


@torch.no_grad()
def plain_top1(classifier: Classifier, folder: Path, limit: int, device: torch.device) -> float:
    paths = [str(folder / name) for name in walk_images(str(folder))[:limit]]
    size = classifier.architecture.preprocessing.size
    network = copy.deepcopy(classifier.network).to(device)
    hits = 0
    for clean, views in loader(TwoViews(paths, size), scoring_batch(size), device):
        both = (network(each.to(device)).embeddings.split(GROUP_SIZE) for each in (clean, views))
        groups = zip(*both, strict=True)
        for ours, theirs in groups:
            hits += int(((ours @ theirs.T).argmax(1).cpu() == torch.arange(len(ours))).sum())
    return hits / len(paths)
