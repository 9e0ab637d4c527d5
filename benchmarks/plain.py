"""The research pipeline that speed is measured against.

A DataLoader with a worker a core, Pillow decoding, per-image torchvision transforms, and the same
network in eager fp32.
"""

import copy
from collections.abc import Callable, Sequence

import torch
from PIL import Image
from torch import Tensor
from torch.utils.data import DataLoader, Dataset
from torchvision import transforms

from monitor.imaging.loading import usable_cores
from monitor.imaging.views import BLUR_ABOVE_SIZE
from monitor.models.attached import Attached
from monitor.models.classifier import Classifier
from monitor.scoring.top1 import GROUP_SIZE


class TwoViews(Dataset[tuple[Tensor, Tensor]]):
    def __init__(self, paths: Sequence[str], size: int) -> None:
        self.paths = paths
        blur = transforms.RandomApply([transforms.GaussianBlur(size // 20 * 2 + 1)], 0.5)
        self.clean = transforms.Compose([transforms.Resize((size, size)), transforms.ToTensor()])
        self.view = transforms.Compose(
            [
                transforms.RandomResizedCrop(size),
                transforms.RandomHorizontalFlip(),
                transforms.RandomApply([transforms.ColorJitter(0.8, 0.8, 0.8, 0.2)], 0.8),
                transforms.RandomGrayscale(0.2),
                *([blur] if size > BLUR_ABOVE_SIZE else []),
                transforms.ToTensor(),
            ]
        )

    def __len__(self) -> int:
        return len(self.paths)

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        image = Image.open(self.paths[index]).convert("RGB")
        return self.clean(image), self.view(image)


def _eager(classifier: Classifier, device: torch.device) -> Callable[[Tensor], Tensor]:
    """From images to embeddings, with none of our own speed-ups."""
    if isinstance(classifier.network, Attached):
        attached = copy.deepcopy(classifier.network).to(device)
        return lambda images: attached(images.to(device)).embeddings
    network = classifier.architecture.build().eval().to(device)
    network.load_state_dict(classifier.network.state_dict())

    def embed(images: Tensor) -> Tensor:
        # Not `network(images)`, which turns to channels-last.
        features = network.backbone((images.to(device) - network.mean) / network.std)
        network.class_head(features)
        return torch.nn.functional.normalize(network.simclr_head(features))

    return embed


@torch.no_grad()
def plain_top1(classifier: Classifier, paths: Sequence[str], device: torch.device) -> float:
    size = classifier.architecture.preprocessing.size
    embed = _eager(classifier, device)
    loader = DataLoader(
        TwoViews(paths, size),
        256 if size <= 64 else 64,
        num_workers=usable_cores(),
        pin_memory=device.type == "cuda",
    )
    hits = 0
    for clean, views in loader:
        groups = zip(embed(clean).split(GROUP_SIZE), embed(views).split(GROUP_SIZE), strict=True)
        for ours, theirs in groups:
            hits += int(((ours @ theirs.T).argmax(1).cpu() == torch.arange(len(ours))).sum())
    return hits / len(paths)
