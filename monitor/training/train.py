"""Trains a classifier and its self-supervised head on labelled files."""

import hashlib
import logging
import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import torch

from monitor.attaching import fine_tuning
from monitor.attaching.half_views import with_half_views
from monitor.attaching.simclr_head import train_simclr_head
from monitor.common.errors import MonitorError
from monitor.datasets.decoded import MIN_HELD_OUT, Dataset, load_dataset
from monitor.datasets.labelled import LabelledFiles
from monitor.imaging.preprocessing import Preprocessing
from monitor.models.attached import Attached
from monitor.models.classifier import Classifier
from monitor.models.device import has_fast_bfloat16
from monitor.models.network import Network
from monitor.models.objective import Objective
from monitor.models.tasks import find_task
from monitor.models.tasks.base import Task, TaskSettings
from monitor.models.tasks.plain import NoTask
from monitor.models.tasks.rotation import Rotation
from monitor.models.training_checkpoints import Checkpoint
from monitor.models.training_loop import fit, steps_per_epoch
from monitor.models.weights import weights_file
from monitor.training.initial_network import InitialNetwork, initial_network
from monitor.training.recipe import TASK_WEIGHT, Recipe

log = logging.getLogger(__name__)

HELD_OUT_SHARE, MAX_HELD_OUT = 0.25, 4000
SCRATCH_EPOCHS, FINE_TUNING_EPOCHS = 20, 5


def train(
    files: LabelledFiles,
    recipe: Recipe,
    device: torch.device,
    checkpoints: Path | None = None,
    load: Callable[[LabelledFiles, Preprocessing], Dataset] = load_dataset,
) -> tuple[Classifier, Dataset]:
    """Train a classifier. Return it with all the labelled images; the unseen ones calibrate it.

    Progress is kept in the folder `checkpoints`, and training resumes from what it finds there.
    """
    if len(files.classes) < 2:
        raise MonitorError(f"{files.root} has one class; a classifier needs two or more")
    files.check_spelling()
    torch.manual_seed(recipe.seed)
    initial = initial_network(files, recipe)
    architecture, network = initial.architecture, initial.network
    data = load(files.matched_to(architecture.classes), architecture.preprocessing)
    seen, held_out = data.hold_out(min(HELD_OUT_SHARE, MAX_HELD_OUT / len(data)))
    if len(held_out) < MIN_HELD_OUT:
        raise MonitorError(
            f"{files.root} has {len(data)} distinct images, which leaves {len(held_out)} to "
            f"calibrate on; {MIN_HELD_OUT} are needed, and a quarter are held out"
        )
    log.info(
        "Training %s with %s at %d px on %s: %d images of %d classes, %d more held out",
        recipe.init or architecture.backbone,
        "no second task" if recipe.task == NoTask.name else recipe.task,
        *(data.size, device, len(seen), len(files.classes), len(held_out)),
    )

    task = _task(initial, recipe, seen, device)
    steps, batch_size, rate = _schedule(initial, recipe, seen)
    identity = _identity(initial, recipe, seen)
    for title, objective in _phases(network, task, recipe):
        fit(
            objective,
            objective,
            seen,
            title=title,
            steps=steps,
            batch_size=batch_size,
            learning_rate=rate,
            device=device,
            replayable=True,
            checkpoint=Checkpoint(checkpoints, f"{identity}-{title}") if checkpoints else None,
        )
    if isinstance(network, Attached):
        architecture, network = fine_tuning.finish(architecture, network, files)
    rotation_head = task.rotation_head if isinstance(task, Rotation) else None
    architecture = with_half_views(architecture, network)
    classifier = Classifier(architecture, network, seen.hashes, rotation_head)
    if not task.contrastive:
        train_simclr_head(classifier, seen, device)
    return classifier, data


def _task(initial: InitialNetwork, recipe: Recipe, data: Dataset, device: torch.device) -> Task:
    kind, mixed_precision = find_task(recipe.task), recipe.mixed_precision
    if mixed_precision is None:
        mixed_precision = initial.gains_from_bfloat16 and has_fast_bfloat16(device)
    temperature = recipe.temperature or kind.temperature or 1
    settings = TaskSettings(
        initial.architecture.views,
        temperature,
        initial.architecture.width,
        len(data),
        mixed_precision,
    )
    return kind(initial.network, settings)


def _schedule(initial: InitialNetwork, recipe: Recipe, data: Dataset) -> tuple[int, int, float]:
    """Return the steps of a phase, the batch size and the peak learning rate."""
    batch_size = recipe.batch_size or (128 if data.size <= 64 else 32)
    if initial.min_steps is None:
        epochs, rate = FINE_TUNING_EPOCHS, initial.learning_rate * math.sqrt(batch_size / 32)
    else:
        enough = initial.min_steps * batch_size / len(data)
        epochs, rate = max(SCRATCH_EPOCHS, math.ceil(enough)), initial.learning_rate
    steps = (recipe.epochs or epochs) * steps_per_epoch(len(data), batch_size)
    return steps, batch_size, recipe.learning_rate or rate


def _phases(
    network: Network | Attached, task: Task, recipe: Recipe
) -> Iterator[tuple[str, Objective]]:
    weight = recipe.task_weight or TASK_WEIGHT
    if not recipe.pretrain:
        yield "Training", Objective(network, task, weight)
        return
    assert isinstance(network, Network)
    yield "Pre-training", Objective(network, task, weight, with_labels=False)
    network.simclr_head.requires_grad_(False)
    network.backbone.requires_grad_(recipe.pretrain == "fine-tune")
    yield "Training", Objective(network, NoTask(network, task.settings), 0)
    network.requires_grad_()


def _identity(initial: InitialNetwork, recipe: Recipe, data: Dataset) -> str:
    """Hash everything that shapes the weights. Moving the image files does not change it."""
    digest = hashlib.sha256(repr(replace(recipe, offline=False, weights=None)).encode())
    digest.update(repr(initial.architecture.classes).encode())
    for part in (data.hashes.tobytes(), data.labels.tobytes()):
        digest.update(part)
    if recipe.weights:
        digest.update(weights_file(initial.network))
    return digest.hexdigest()[:16]
