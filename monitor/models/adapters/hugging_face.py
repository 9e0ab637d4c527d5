"""Opens image classifiers of the transformers library."""

import json
import logging
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import torch
from PIL import Image
from pydantic import ValidationError

from monitor.common.errors import MonitorError, explained, require_extra, some
from monitor.imaging.model_input import model_input
from monitor.imaging.ops import to_images
from monitor.imaging.preprocessing import Preprocessing
from monitor.models.adapters.checkpoint import UNTRUSTED
from monitor.models.adapters.runner import MODEL_WEIGHTS, Opened, Origin, Request
from monitor.models.adapters.torch_runner import TorchRunner

log = logging.getLogger(__name__)

NAMES_CODE = (
    *("auto_map", "attn_implementation", "experts_implementation"),
    *("quantization_config", "fusion_config", "distributed_config"),
)
"""Keys of a config that make transformers fetch or run more than its own code."""
NAMES_FILES = ("transformers_weights", "backbone", "configuration_files")


class HuggingFaceRunner(TorchRunner):
    """Runs a transformers model, and saves its weights as transformers does."""

    def files(self) -> dict[str, bytes]:
        # In the published layout, which later releases read even when they rename the layers.
        with tempfile.TemporaryDirectory() as folder:
            self.module.save_pretrained(folder, max_shard_size="1000GB")  # type: ignore[operator]
            return {MODEL_WEIGHTS: Path(folder, MODEL_WEIGHTS).read_bytes()}


def open_hugging_face(name: str, request: Request) -> Opened:
    """Open a model from the Hugging Face hub, or from a folder."""
    transformers = _transformers()
    if not request.offline and not Path(name).is_dir():
        log.info("Fetching %s from Hugging Face, unless it is cached", name)
    source = {"local_files_only": request.offline, "trust_remote_code": request.trust_code}
    with explained(f"cannot load {name}"):
        settings = transformers.PreTrainedConfig.get_config_dict(name, **source)[0]
        if "model_type" not in settings or settings["model_type"] == "timm_wrapper":
            raise MonitorError(f"{name} is no model of transformers; for timm's, use timm:NAME")
        if "auto_map" in settings and not request.trust_code:
            raise MonitorError(f"{name} brings its own code: {UNTRUSTED}")
        own_code = "auto_map" in settings
        config = transformers.AutoConfig.from_pretrained(name, **source) if own_code else None
        module, missing = _load(name, config or _config(settings), **source)
    if missing and not request.to_train:
        raise MonitorError(f"{name} is not a trained classifier: it lacks {some(missing, 4)}")
    classes = [module.config.id2label[index] for index in range(module.config.num_labels)]
    if own_code:
        runner = TorchRunner(module, Origin(kind="code", name=f"hf:{name}"))
    else:
        origin = Origin(kind="hf", name=Path(name).name, config=module.config.to_json_string())
        runner = HuggingFaceRunner(module, origin)
    named = not classes[0].startswith("LABEL_")
    return Opened(runner, _preprocessing(name, source), classes if named else ())


def restore_hugging_face(origin: Origin, weights: bytes, outputs: int) -> TorchRunner:
    with tempfile.TemporaryDirectory() as folder, explained(f"cannot load {origin.name}"):
        config = _config(json.loads(origin.config))
        config.num_labels = outputs
        Path(folder, MODEL_WEIGHTS).write_bytes(weights)
        module, _ = _load(folder, config, local_files_only=True, trust_remote_code=False)
        return HuggingFaceRunner(module, origin)


def _transformers() -> Any:
    require_extra("hf", "transformers")
    import transformers

    return transformers


def _config(settings: dict[str, Any]) -> Any:
    def plain(value: Any) -> Any:
        if isinstance(value, list):
            return list(map(plain, value))
        if not isinstance(value, dict):
            return value
        if value.get("model_type", "").startswith("timm"):
            raise MonitorError("a transformers config that wraps a timm model is not supported")
        return {
            key: plain(each)
            for key, each in value.items()
            if not key.startswith("_") and key not in NAMES_CODE + NAMES_FILES
        }

    transformers = _transformers()
    # Making the config of some other kinds of model fetches their backbone's.
    classifiers = (
        transformers.models.auto.modeling_auto.MODEL_FOR_IMAGE_CLASSIFICATION_MAPPING_NAMES
    )
    if (kind := settings.get("model_type")) not in classifiers:
        raise MonitorError(f"transformers has no image classifier of the type {kind!r}")
    return transformers.AutoConfig.for_model(**plain(settings))


def _load(name: str, config: Any, **source: bool) -> tuple[Any, list[str]]:
    """Return the model, and the names of the weights that its files lacked."""
    module, report = _transformers().AutoModelForImageClassification.from_pretrained(
        name, config=config, dtype=torch.float32, output_loading_info=True, **source
    )
    return module, sorted(report["missing_keys"])


def _preprocessing(name: str, source: dict[str, bool]) -> dict[str, Any]:
    """Return the `Preprocessing` fields that match the model's image processor.

    The result is empty unless they give the same input as the processor does on a test picture.
    """
    try:
        processor = _transformers().AutoImageProcessor.from_pretrained(name, **source)
    except (OSError, ValueError):
        return {}
    coarse = np.random.default_rng(0).integers(256, size=(15, 21, 3), dtype=np.uint8)
    picture = Image.fromarray(coarse).resize((421, 300), Image.Resampling.BICUBIC)
    theirs = processor(picture, return_tensors="pt")["pixel_values"]
    known = _read_processor(processor.to_dict()) | {"shape": tuple(theirs.shape[-2:])}
    try:
        ours = Preprocessing.of(**known)
    except ValidationError:
        return {}
    images = to_images(np.array(ours.fit(picture))[None], torch.device("cpu"))
    if (model_input(images, ours) - theirs).abs().mean() > min(ours.std) ** -1 / 255:
        log.warning("The image processor of %s does more than resize, crop and normalise", name)
        return {}
    return known


def _read_processor(settings: dict[str, Any]) -> dict[str, Any]:
    size = dict(settings.get("size") or {})
    shortest, share = size.get("shortest_edge"), settings.get("crop_pct")
    resize: Any = None
    if shortest and share:
        # ConvNeXt's processor, which ResNets use too, stretches from 384 px up.
        resize = int(shortest / share) if shortest < 384 else None
    elif settings.get("do_center_crop"):
        resize = shortest or (size.get("height"), size.get("width"))
    levels = 255 * (settings["rescale_factor"] if settings.get("do_rescale") else 1)
    mean, std = (0, 1)
    if settings.get("do_normalize"):
        mean, std = settings["image_mean"], settings["image_std"]
    return {
        "resize": resize,
        "interpolation": Image.Resampling(settings.get("resample", 2)).name.lower(),
        "crop_rounding": "down",
        "channels": "bgr" if settings.get("do_flip_channel_order") else "rgb",
        "mean": (np.resize(mean, 3) / levels).tolist(),
        "std": (np.resize(std, 3) / levels).tolist(),
    }
