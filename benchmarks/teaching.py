"""Training and calibration: ours against the same work with per-image transforms in eager fp32.

Both sides start from decoded pixels, and alternate in one run.
"""

import copy
import statistics
from collections.abc import Callable
from pathlib import Path

import click
import numpy as np
import torch
from PIL import Image
from torch import Tensor
from torch.nn import functional
from torchvision import transforms

from benchmarks.ceiling import timed
from benchmarks.plain import loader, scoring_batch, simclr_transform
from monitor.bundle.bundle import Bundle, load_bundle
from monitor.calibration.presets import Preset
from monitor.datasets.decoded import Dataset, load_dataset
from monitor.datasets.labelled import list_labelled
from monitor.imaging.ops import to_images, to_pixels
from monitor.imaging.views import ViewSettings
from monitor.inference.labelled_sets import score_sets
from monitor.inference.lanes import Lanes
from monitor.inference.runtime_choice import choose_runtime
from monitor.models.backbones import find_backbone
from monitor.models.device import has_fast_bfloat16, pick_device
from monitor.models.objective import Objective
from monitor.models.tasks.base import TaskSettings
from monitor.models.tasks.simclr import TEMPERATURE, SimClr, info_nce
from monitor.models.training_loop import fit
from monitor.reporting.tables import table
from monitor.training.recipe import TASK_WEIGHT

SHIFTS, ROUNDS, RATE = 28, 3, 1e-4
Sides = tuple[Callable[[], object], Callable[[], object]]
"""Two functions that do the same work: the plain one, then ours."""


class PerImage(torch.utils.data.Dataset[tuple[Tensor, Tensor, int]]):
    """A plain PyTorch data set that changes each image and makes its view one at a time."""

    def __init__(self, data: Dataset, change: Callable[[int, Image.Image], Image.Image]) -> None:
        self._data, self._change, self._view = data, change, simclr_transform(data.size)

    def __len__(self) -> int:
        return len(self._data)

    def __getitem__(self, row: int) -> tuple[Tensor, Tensor, int]:
        image = self._change(row, Image.fromarray(self._data.pixels(np.array([row]))[0]))
        return transforms.functional.to_tensor(image), self._view(image), self._data.labels[row]


def training(bundle: Bundle, data: Dataset, device: torch.device) -> Sides:
    """Returns both sides' work for one epoch of training."""
    architecture, batch_size = bundle.classifier.architecture, 128 if data.size <= 64 else 32
    nudge = transforms.RandomAffine(0, (0.06, 0.06), (0.9, 1.1), Image.Resampling.BILINEAR)

    def plain() -> None:
        network = copy.deepcopy(bundle.classifier.network).to(device).train()
        optimiser = torch.optim.AdamW(network.parameters(), RATE, weight_decay=0.05)
        pairs = PerImage(data, lambda _, image: nudge(image))
        for images, views, labels in loader(pairs, batch_size, device):
            logits, embeddings, _ = network(torch.cat([images, views]).to(device))
            loss = functional.cross_entropy(logits[: len(labels)], labels.to(device))
            optimiser.zero_grad()
            (loss + TASK_WEIGHT * info_nce(embeddings)).backward()
            optimiser.step()
        network.cpu()

    def ours() -> None:
        network, name = copy.deepcopy(bundle.classifier.network), architecture.backbone
        gains = not isinstance(name, str) or find_backbone(name).gains_from_bfloat16
        mixed = gains and has_fast_bfloat16(device)
        settings = TaskSettings(ViewSettings(), TEMPERATURE, architecture.width, len(data), mixed)
        objective = Objective(network, SimClr(network, settings), TASK_WEIGHT)
        fit(
            *(objective, objective, data),
            title="Training",
            steps=-(-len(data) // batch_size),
            batch_size=batch_size,
            learning_rate=RATE,
            device=device,
            replayable=True,
        )

    return plain, ours


def calibration(bundle: Bundle, data: Dataset, device: torch.device) -> Sides:
    """Returns both sides' work for scoring shifted copies, which is most of a calibration."""
    classifier, witness = bundle.classifier, bundle.calibration.witness
    shifts = Preset().draw(SHIFTS, np.random.default_rng(0), compound=witness.spec.kind == "local")
    lanes = Lanes(choose_runtime(classifier, witness, device))
    network = copy.deepcopy(classifier.network).to(device)
    witness = copy.deepcopy(witness).to(device)
    # A run of rows takes one shift, as a calibration set does.
    sets = np.array_split(np.arange(len(data)), len(shifts))
    shift_of = [shift for shift, rows in zip(shifts, sets, strict=True) for _ in rows]

    def shifted(row: int, image: Image.Image) -> Image.Image:
        alone = to_images(np.array(image)[None], torch.device("cpu"))
        return Image.fromarray(to_pixels(shift_of[row].apply(alone))[0])

    @torch.no_grad()
    def plain() -> None:
        for images, views, _ in loader(PerImage(data, shifted), scoring_batch(data.size), device):
            images = images.to(device)
            for output in (network(images)[0], network(views.to(device))[0], witness(images)):
                output.cpu()

    def ours() -> None:
        changes = [shift.apply for shift in shifts]
        score_sets(lanes, data, list(zip(sets, changes, strict=True)))

    return plain, ours


def race(bundle: Path, folder: Path, limit: int) -> str:
    loaded, device = load_bundle(bundle), pick_device()
    architecture = loaded.classifier.architecture
    data = load_dataset(list_labelled(folder, architecture.classes), architecture.preprocessing)
    data, rows = data.subset(np.arange(len(data))[:limit]), []
    for work in (training, calibration):
        sides = work(loaded, data, device)
        rounds = [list(map(timed, sides)) for _ in range(ROUNDS)]
        plain, ours = map(statistics.median, zip(*rounds, strict=True))
        rates = (f"{len(data) / each:.1f}" for each in (plain, ours))
        rows.append((work.__name__, *rates, f"{plain / ours:.2f}x"))
    return table((f"{len(data)} images on {device}", "plain, images/s", "ours", "speed"), rows)


@click.command(help=__doc__)
@click.argument("bundle", type=click.Path(exists=True, path_type=Path))
@click.argument("folder", type=click.Path(exists=True, path_type=Path))
@click.option("--limit", default=10_000, show_default=True, help="Labelled images a round.")
def main(bundle: Path, folder: Path, limit: int) -> None:
    click.echo(race(bundle, folder, limit))


if __name__ == "__main__":
    main()
