"""Trains a classifier as a team would without us: plain PyTorch, cross-entropy alone.

OUT gets model.pt (a state dict), model.onnx, and unseen.csv: the images of DATA that it was not
trained on, for `monitor attach`.
"""

import csv
from pathlib import Path
from typing import Any

import click
import timm
import torch
from torch import nn
from torch.utils.data import DataLoader, random_split
from torchvision import datasets, transforms
from tqdm import trange

from monitor.imaging.preprocessing import IMAGENET_MEAN, IMAGENET_STD


def lenet5(classes: int = 10) -> nn.Module:
    return nn.Sequential(
        *(nn.Conv2d(1, 6, 5, padding=2), nn.ReLU(), nn.MaxPool2d(2)),
        *(nn.Conv2d(6, 16, 5), nn.ReLU(), nn.MaxPool2d(2), nn.Flatten()),
        *(nn.Linear(400, 120), nn.ReLU(), nn.Linear(120, 84), nn.ReLU(), nn.Linear(84, classes)),
    )


def pipeline(kind: str) -> Any:
    if kind == "lenet5":
        steps, mean, std = [transforms.Grayscale(), transforms.Resize((28, 28))], [0.13], [0.31]
    else:
        steps = [transforms.Resize(256), transforms.CenterCrop(224)]
        mean, std = list(IMAGENET_MEAN), list(IMAGENET_STD)
    return transforms.Compose([*steps, transforms.ToTensor(), transforms.Normalize(mean, std)])


@click.command(help=__doc__)
@click.argument("kind", type=click.Choice(["lenet5", "resnet18"]))
@click.argument("data", type=click.Path(exists=True, path_type=Path))
@click.argument("out", type=click.Path(path_type=Path))
@click.option("--unseen", default=1000, show_default=True)
@click.option("--epochs", default=4, show_default=True)
def main(kind: str, data: Path, out: Path, unseen: int, epochs: int) -> None:
    torch.manual_seed(0)
    images = datasets.ImageFolder(data.absolute(), pipeline(kind))
    seen, rest = random_split(images, [len(images) - unseen, unseen])
    count = len(images.classes)
    if kind == "lenet5":
        model, rate = lenet5(count), 3e-3
    else:
        model, rate = timm.create_model("resnet18.a1_in1k", True, num_classes=count), 1e-3
    batches = DataLoader(seen, 32, shuffle=True, drop_last=True)
    optimiser = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, rate, epochs * len(batches))
    for _ in trange(epochs):
        for inputs, labels in batches:
            optimiser.zero_grad()
            nn.functional.cross_entropy(model(inputs), labels).backward()
            optimiser.step()
            schedule.step()

    out.mkdir(parents=True, exist_ok=True)
    torch.save(model.eval().state_dict(), out / "model.pt")
    torch.onnx.export(model, (inputs,), out / "model.onnx", dynamic_shapes=({0: "batch"},))
    with (out / "unseen.csv").open("w", newline="") as file:
        samples = (images.samples[row] for row in rest.indices)
        csv.writer(file).writerows((path, images.classes[label]) for path, label in samples)


if __name__ == "__main__":
    main()
