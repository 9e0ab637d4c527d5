"""Opens models from timm and torchvision by name."""

import logging
import math
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import torch
from torch import nn

from monitor.common.errors import MonitorError, explained
from monitor.models.adapters.checkpoint import State, load_strictly, read_state
from monitor.models.adapters.runner import Opened, Origin, Request
from monitor.models.adapters.torch_runner import TorchRunner
from monitor.models.pretrained import fetch_weights

log = logging.getLogger(__name__)

OPTIONS = {"in_chans", "img_size", "image_size", "aux_logits", "transform_input", "init_weights"}
"""The only constructor options that are passed on. Others would let a bundle name files to read."""
WITH_AUXILIARY_HEADS = ("googlenet", "inception_v3")


def build(origin: Origin, state: State, source: object) -> TorchRunner:
    _check_name(origin.kind, origin.name)
    options: dict[str, Any] = {key: origin.options[key] for key in OPTIONS & origin.options.keys()}
    if origin.kind == "timm":
        import timm

        # Some have no head by default. Its size comes from the weights.
        module: nn.Module = timm.create_model(origin.name, num_classes=1000, **options)
    else:
        import torchvision

        module = torchvision.models.get_model(origin.name, **options)
    load_strictly(module, state, source)
    return TorchRunner(module, origin)


def open_timm(name: str, request: Request) -> Opened:
    import timm

    _check_name("timm", name)
    with explained(f"timm has no weights named {name!r}"):
        published = timm.get_pretrained_cfg(name)
    config = published.to_dict() if published else {}
    options: dict[str, Any] = {}
    if request.shape and config.get("fixed_input_size"):
        options["img_size"] = list(request.shape)
    if request.weights:
        state = read_state(request.weights, trust_code=request.trust_code)
        if _takes_grey(state, config):
            options["in_chans"] = 1
    else:
        state = _published_timm(name, config, options, request)
    origin = Origin(kind="timm", name=name, options=options)
    runner = build(origin, state, request.weights or name)
    preprocessing = timm_preprocessing(config)
    if "in_chans" in options:
        preprocessing = {key: preprocessing[key] for key in preprocessing.keys() - {"mean", "std"}}
        preprocessing["channels"] = "grey"
    return Opened(runner, preprocessing, _imagenet_names(config))


def _takes_grey(state: State, config: dict[str, Any]) -> bool:
    """Whether the weights are for one input channel.

    The first layer is found by name: a file's order says nothing, and depthwise layers look grey.
    """
    names = config.get("first_conv") or ()
    endings = tuple(f".{name}.weight" for name in ([names] if isinstance(names, str) else names))
    keys = [key for key in state if f".{key}".endswith(endings)]
    return bool(keys) and state[min(keys, key=len)].shape[1:2] == (1,)


def timm_preprocessing(config: dict[str, Any]) -> dict[str, Any]:
    if not config:
        return {}
    _, height, width = config["input_size"]
    enlarged = tuple(math.floor(side / config["crop_pct"]) for side in (height, width))
    known = {"shape": (height, width), **{key: config[key] for key in ("mean", "std")}}
    known["interpolation"] = config["interpolation"]
    if config["crop_mode"] == "squash":
        return known | {"resize": enlarged}
    if config["crop_mode"] == "center" and height == width:
        return known | {"resize": enlarged[0]}
    return {key: known[key] for key in ("mean", "std")}


def open_torchvision(name: str, request: Request) -> Opened:
    """Open a model named like `resnet50`, or with a weights version, `resnet50.IMAGENET1K_V1`."""
    import torchvision

    name, _, version = name.partition(".")
    _check_name("torchvision", name)
    versions = torchvision.models.get_model_weights(name).__members__
    if not (published := versions.get(version.upper() or "DEFAULT")):
        raise MonitorError(f"torchvision's {name} has the weights {', '.join(versions)}")
    if request.weights:
        state = read_state(request.weights, trust_code=request.trust_code)
    else:
        state = _published_torchvision(published, offline=request.offline)
    transforms = published.transforms()
    options: dict[str, Any] = {}
    if name in WITH_AUXILIARY_HEADS:
        auxiliary = any("aux" in key.lower() for key in state)
        options = {"aux_logits": auxiliary, "transform_input": True, "init_weights": False}
    if name.startswith("vit_"):
        options["image_size"] = (request.shape or transforms.crop_size)[0]
    origin = Origin(kind="torchvision", name=name, options=options)
    preprocessing = {
        "shape": (transforms.crop_size[0],) * 2,
        "resize": transforms.resize_size[0],
        "interpolation": transforms.interpolation.value,
        "mean": transforms.mean,
        "std": transforms.std,
    }
    runner = build(origin, state, request.weights or name)
    return Opened(runner, preprocessing, published.meta["categories"])


def _check_name(library: str, name: str) -> None:
    """Refuse a name that is not registered: timm would also take a hub repository or a folder."""
    if library == "timm":
        import timm

        known = timm.is_model(name) and not set(name) & set(":/")
    else:
        import torchvision

        known = name in torchvision.models.list_models(torchvision.models)
    if not known:
        raise MonitorError(f"{library} has no classifier named {name!r}")


def _published_timm(
    name: str, config: dict[str, Any], options: dict[str, Any], request: Request
) -> State:
    import timm

    if not config.get("hf_hub_id"):
        raise MonitorError(f"timm has no published weights for {name!r}; pass --weights")
    if not config["num_classes"] and not request.to_train:
        raise MonitorError(f"timm:{name} has no class head; `monitor train --init` can add one")
    # timm's own loader fits them to another input size, and adds a missing head.
    source = {"state_dict": fetch_weights(config["hf_hub_id"], offline=request.offline)}
    with explained(f"cannot load timm:{name}"):
        module = timm.create_model(
            name,
            pretrained=True,
            pretrained_cfg_overlay=source | {"hf_hub_id": None, "custom_load": False},
            num_classes=config["num_classes"] or 1000,
            **options,
        )
    return module.state_dict()


def _published_torchvision(published: Any, *, offline: bool) -> State:
    import torchvision

    cached = Path(torch.hub.get_dir(), "checkpoints", Path(urlsplit(published.url).path).name)
    if not cached.exists():
        if offline:
            raise MonitorError(f"{published} is not cached, and --offline forbids a download")
        log.info("Fetching %s", published.url)
    name = type(published).__name__.removesuffix("_Weights").lower()
    with explained(f"cannot get {published}"):
        # Through its builder, which renames the keys of old files.
        state: State = torchvision.models.get_model(name, weights=published).state_dict()
    return state


def _imagenet_names(config: dict[str, Any]) -> list[str]:
    from timm.data.imagenet_info import ImageNetInfo, infer_imagenet_subset

    if not (subset := infer_imagenet_subset(config or {"num_classes": 0})):
        return []
    info = ImageNetInfo(subset)
    return [info.index_to_description(index) for index in range(info.num_classes())]
