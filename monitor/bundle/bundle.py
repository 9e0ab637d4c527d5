"""Saves and loads a bundle's contents. They are JSON, safetensors and ONNX, so no code is run."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy
import safetensors.torch
from pydantic import BaseModel, ConfigDict, ValidationError
from torch import nn

from monitor.bundle.folder import damaged, read_folder, write_folder
from monitor.bundle.migration import from_format_1
from monitor.calibration.result import Calibration, Summary
from monitor.common.errors import describe_invalid
from monitor.estimators.base import Array
from monitor.inference.signals import Signals
from monitor.models.adapters.specs import restore_model
from monitor.models.attached import Attached
from monitor.models.classifier import Architecture, Classifier
from monitor.models.network import Network
from monitor.models.tasks.rotation import TURNS, Rotation
from monitor.models.weights import WEIGHTS, weights_file
from monitor.models.witness import Witness, WitnessSpec

ROTATION_HEAD = "rotation.safetensors"


class Manifest(BaseModel):
    """What a bundle's manifest.json says of the model, the witness and the calibration."""

    model_config = ConfigDict(extra="forbid")

    model: Architecture
    witness: WitnessSpec
    calibration: Summary


@dataclass(frozen=True)
class Bundle:
    """A loaded bundle: a classifier and its calibration."""

    id: str
    """A hash of its whole content."""
    classifier: Classifier
    calibration: Calibration


def save_bundle(folder: Path, classifier: Classifier, calibration: Calibration) -> None:
    manifest = Manifest(
        model=classifier.architecture,
        witness=calibration.witness.spec,
        calibration=calibration.summary,
    )
    arrays: dict[str, Array] = {}
    document = _take_arrays_out(manifest.model_dump(), arrays)
    parts = {
        **classifier.network.files(),
        "training.safetensors": safetensors.numpy.save({"hashes": classifier.trained_on}),
        "witness.safetensors": weights_file(calibration.witness),
        "negatives.safetensors": safetensors.numpy.save(vars(calibration.negatives)),
        "arrays.safetensors": safetensors.numpy.save(arrays),
        "scatter.png": calibration.scatter,
    }
    if classifier.rotation_head:
        parts[ROTATION_HEAD] = weights_file(classifier.rotation_head)
    write_folder(folder, document, parts)


def load_bundle(folder: Path, code: str | nn.Module | None = None) -> Bundle:
    """Load a bundle. `code` is the model itself, where the bundle could hold only its weights."""
    contents = read_folder(folder)
    parts = contents.parts
    try:
        arrays = safetensors.numpy.load(parts["arrays.safetensors"])
        document = _put_arrays_in(contents.manifest, arrays)
        if contents.version == 1:
            from_format_1(document)
        manifest = Manifest.model_validate(document)
        network, witness = _network(manifest.model, parts, code), Witness(manifest.witness)
        witness.load_state_dict(safetensors.torch.load(parts["witness.safetensors"]))
        trained_on = safetensors.numpy.load(parts["training.safetensors"])["hashes"]
        rotation_head = _rotation_head(manifest.model, parts)
        negatives = Signals(**safetensors.numpy.load(parts["negatives.safetensors"]))
        calibration = Calibration(
            manifest.calibration, witness.eval(), negatives, parts["scatter.png"]
        )
    except ValidationError as error:
        raise damaged(folder, describe_invalid(error)) from error
    except KeyError as error:
        raise damaged(folder, f"it lacks {error}") from error
    except RuntimeError as error:
        raise damaged(folder, "the weights do not fit the model in the manifest") from error
    classifier = Classifier(manifest.model, network.eval(), trained_on, rotation_head)
    return Bundle(contents.id, classifier, calibration)


def _rotation_head(architecture: Architecture, parts: Mapping[str, bytes]) -> nn.Linear | None:
    if architecture.task != Rotation.name:
        return None
    head = nn.Linear(architecture.width, TURNS)
    head.load_state_dict(safetensors.torch.load(parts[ROTATION_HEAD]))
    return head


def _network(
    architecture: Architecture, parts: Mapping[str, bytes], code: str | nn.Module | None
) -> Network | Attached:
    weights, adaptation = safetensors.torch.load(parts[WEIGHTS]), architecture.backbone
    if isinstance(adaptation, str):
        network = architecture.build()
        network.load_state_dict(weights)
        return network
    runner = restore_model(adaptation.origin, parts, adaptation.outputs, code)
    attached = Attached(runner, adaptation, architecture.preprocessing)
    attached.simclr_head.load_state_dict(weights)
    attached.eval().check_unchanged()
    return attached


def _take_arrays_out(value: Any, arrays: dict[str, Array]) -> Any:
    """Move the arrays in `value` to `arrays`, and leave `{"array": name}` in their place."""
    match value:
        case np.ndarray():
            arrays[name := str(len(arrays))] = np.ascontiguousarray(value)
            return {"array": name}
        case dict():
            return {key: _take_arrays_out(each, arrays) for key, each in value.items()}
        case list():
            return [_take_arrays_out(each, arrays) for each in value]
    return value


def _put_arrays_in(value: Any, arrays: Mapping[str, Array]) -> Any:
    match value:
        case {"array": str(name)}:
            return arrays[name]
        case dict():
            return {key: _put_arrays_in(each, arrays) for key, each in value.items()}
        case list():
            return [_put_arrays_in(each, arrays) for each in value]
    return value
