"""Fetches pretrained weights from Hugging Face, or from its cache."""

import logging
from dataclasses import dataclass

from safetensors.torch import load_file
from torch import Tensor

from monitor.common.errors import MonitorError

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Pretrained:
    """A backbone's published weights, and the normalisation that they expect."""

    backbone: str
    weights: dict[str, Tensor]
    mean: tuple[float, float, float]
    std: tuple[float, float, float]


def is_our_backbone(spec: str) -> bool:
    """Whether `spec` is built as our own backbone, loaded with timm's weights.

    Ours adapts to small images, which timm's own does not.
    """
    return spec.partition(".")[0] == "timm:resnet18"


def fetch_pretrained(spec: str, *, offline: bool) -> Pretrained:
    import timm

    name = spec.removeprefix("timm:")
    backbone = name.partition(".")[0]
    try:
        config = timm.get_pretrained_cfg(name, allow_unregistered=False)
    except RuntimeError as error:
        raise MonitorError(f"timm has no weights named {name!r}") from error
    assert config is not None
    weights = {
        key: value
        for key, value in fetch_weights(str(config.hf_hub_id), offline=offline).items()
        if not key.startswith(f"{config.classifier}.")
    }
    (red, green, blue), (red_std, green_std, blue_std) = config.mean, config.std
    return Pretrained(backbone, weights, (red, green, blue), (red_std, green_std, blue_std))


def fetch_weights(repository: str, *, offline: bool) -> dict[str, Tensor]:
    from huggingface_hub import hf_hub_download

    if not offline:
        log.info("Fetching %s from Hugging Face, unless it is cached", repository)
    try:
        return load_file(hf_hub_download(repository, "model.safetensors", local_files_only=offline))
    except Exception as error:  # The hub client's errors share no base class.
        reason = "it is not cached, and --offline forbids a download" if offline else error
        raise MonitorError(f"cannot get {repository}: {reason}") from error
