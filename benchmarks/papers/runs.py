"""The data sets, and the trainings that the experiments need."""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from monitor.calibration.presets import DIGITS, NATURAL
from monitor.training.recipe import Recipe

BACKGROUNDS = "pacs/photo"


@dataclass(frozen=True)
class Setup:
    """A data set with its default training recipe, its shifts and its real targets."""

    name: str
    recipe: Recipe
    shifts: str
    source: str
    test: str | None
    """What the synthetic sets are made of. With None, every fourth source image is set aside."""
    targets: tuple[str, ...] = ()


LENET, RESNET = Recipe(backbone="lenet5"), Recipe(backbone="resnet18", epochs=10)
MNIST = Setup(
    "MNIST",
    LENET,
    DIGITS,
    "digits/mnist-train",
    "digits/mnist-test",
    ("digits/svhn", "digits/usps", "digits/mnist-m"),
)
KMNIST = Setup("KMNIST", LENET, DIGITS, "digits/kmnist", None)
FASHION = Setup(
    "Fashion-MNIST", replace(LENET, epochs=7), DIGITS, "fashion-mnist:train", "fashion-mnist:test"
)
CIFAR10 = Setup(
    "CIFAR-10",
    RESNET,
    NATURAL,
    "cifar10/train",
    "cifar10/test",
    ("cifar10/stl10", "cifar10/tiny-imagenet"),
)
CIFAR100 = Setup(
    "CIFAR-100", replace(RESNET, epochs=15), NATURAL, "cifar100/train", "cifar100/test"
)
PACS = Setup(
    "PACS",
    Recipe(init="timm:resnet18.a1_in1k", epochs=20),
    NATURAL,
    "pacs/photo",
    None,
    ("pacs/art_painting", "pacs/cartoon", "pacs/sketch"),
)
SETUPS = (MNIST, CIFAR10, CIFAR100, KMNIST, FASHION, PACS)
DIGIT_SETUPS, TABLE_SETUPS = (MNIST, KMNIST, FASHION), (MNIST, CIFAR10, PACS)
TASK_SETUPS = (*DIGIT_SETUPS, CIFAR10, CIFAR100)


@dataclass(frozen=True)
class Run:
    """One training of a setup, with a recipe that may differ from the setup's default."""

    setup: Setup
    recipe: Recipe

    @property
    def changes(self) -> dict[str, Any]:
        values = {each.name: getattr(self.recipe, each.name) for each in fields(Recipe)}
        return {
            key: each for key, each in values.items() if each != getattr(self.setup.recipe, key)
        }

    @property
    def name(self) -> str:
        changes = (f"{key}={value}".replace(" ", "") for key, value in self.changes.items())
        return " ".join([self.setup.name, *changes])

    @property
    def in_table_1(self) -> bool:
        return self.setup in TABLE_SETUPS and self.changes in TABLE_1_MODELS


def run(setup: Setup, **changes: Any) -> Run:
    return Run(setup, replace(setup.recipe, **changes))


TABLE_1_MODELS: tuple[dict[str, Any], ...] = ({}, {"task": "rotation"}, {"task": "none"})
TASKS = ("simclr", "moco-v1", "moco-v2", "byol", "rotation")
BACKBONES = (
    *("lenet5", "densenet40", "resnet18", "resnet34", "resnet50"),
    *("vgg11", "vgg19", "resnet26", "resnet44"),
)
SCHEDULES = (2, 10, 40)
SEEDS = (0, 1, 2)
GROUP_SIZES = (8, 32, 64, 256, 1000)
UNSEEN = {
    "erasing and posterizing": ("occlusion", "posterize"),
    "pepper and smoothing": ("dead_pixels", "blur"),
}
"""The rotation paper's two groups of new transforms, as our nearest families."""
ABLATIONS: Mapping[str, Mapping[str, Any]] = {
    **{f"crop strength {each}": {"crop_strength": each} for each in (0.0, 0.5, 1.3, 1.7)},
    **{f"colour strength {each}": {"colour_strength": each} for each in (0.0, 0.5, 1.25)},
    **{f"τ = {each}": {"temperature": each} for each in (0.02, 0.2, 0.5)},
    **{f"λ = {each}": {"task_weight": each} for each in (0.1, 2.0)},
    "pre-training, then a linear head": {"pretrain": "linear"},
    "pre-training, then fine-tuning": {"pretrain": "fine-tune"},
    "no second task": {"task": "none"},
}


def all_runs() -> list[Run]:
    """Every run that the page needs, with those for its main tables first."""
    runs = [run(setup, **model) for model in TABLE_1_MODELS for setup in TABLE_SETUPS]
    runs += [run(CIFAR100), *(run(setup, seed=seed) for seed in SEEDS for setup in DIGIT_SETUPS)]
    for task in TASKS:
        runs += [run(setup, task=task) for setup in TASK_SETUPS]
    runs += [run(CIFAR10, backbone=name) for name in BACKBONES]
    runs += [run(setup, **changes) for changes in ABLATIONS.values() for setup in DIGIT_SETUPS]
    runs += [run(CIFAR10, epochs=each) for each in SCHEDULES]
    return list(dict.fromkeys(runs))
