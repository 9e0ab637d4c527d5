"""What a bundle holds. It is JSON and safetensors, so loading it runs no code."""

from dataclasses import dataclass
from pathlib import Path

import safetensors.numpy
import safetensors.torch
from pydantic import BaseModel, ConfigDict, ValidationError

from monitor.bundle.folder import damaged, read_folder, write_folder
from monitor.calibration.result import Calibration, Summary
from monitor.errors import describe_invalid
from monitor.models.classifier import Architecture, Classifier
from monitor.scoring.signals import Signals


class Manifest(BaseModel):
    model_config = ConfigDict(extra="forbid")

    model: Architecture
    calibration: Summary


@dataclass(frozen=True)
class Bundle:
    id: str
    """A hash of its whole content."""
    classifier: Classifier
    calibration: Calibration


def save_bundle(folder: Path, classifier: Classifier, calibration: Calibration) -> None:
    manifest = Manifest(model=classifier.architecture, calibration=calibration.summary)
    weights = {name: value.contiguous() for name, value in classifier.network.state_dict().items()}
    parts = {
        "weights": safetensors.torch.save(weights),
        "training": safetensors.numpy.save({"hashes": classifier.trained_on}),
        "bank": safetensors.numpy.save(vars(calibration.bank)),
    }
    write_folder(folder, manifest.model_dump(mode="json"), parts)


def load_bundle(folder: Path) -> Bundle:
    contents = read_folder(folder)
    try:
        manifest = Manifest.model_validate(contents.manifest)
        network = manifest.model.build()
        network.load_state_dict(safetensors.torch.load(contents.parts["weights"]))
        trained_on = safetensors.numpy.load(contents.parts["training"])["hashes"]
        bank = Signals(**safetensors.numpy.load(contents.parts["bank"]))
    except ValidationError as error:
        raise damaged(folder, describe_invalid(error)) from error
    except KeyError as error:
        raise damaged(folder, f"the manifest names no {error} file") from error
    except RuntimeError as error:
        raise damaged(folder, "the weights do not fit the model in the manifest") from error
    return Bundle(
        contents.id,
        Classifier(manifest.model, network.eval(), trained_on),
        Calibration(manifest.calibration, bank),
    )
