"""Picks the adapter for a model that a user names or a bundle holds. It lists every format."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
from torch import nn

from monitor.common.errors import MonitorError
from monitor.models.adapters import zoos
from monitor.models.adapters.checkpoint import load_strictly, read_state
from monitor.models.adapters.code import FUNCTION, open_file, open_function, open_module
from monitor.models.adapters.hugging_face import open_hugging_face, restore_hugging_face
from monitor.models.adapters.onnx_graph import check_self_contained, open_onnx
from monitor.models.adapters.onnx_runner import OnnxRunner
from monitor.models.adapters.runner import (
    MODEL_GRAPH,
    MODEL_WEIGHTS,
    Opened,
    Origin,
    Request,
    Runner,
)
from monitor.models.adapters.torch_runner import TorchRunner

ZOOS = {"timm": zoos.open_timm, "torchvision": zoos.open_torchvision}


def open_model(request: Request) -> Opened:
    if isinstance(request.model, str):
        library, _, name = request.model.partition(":")
        if library.lower() in ZOOS:
            return ZOOS[library.lower()](name, request)
    opened = _open_whole(request)
    if request.weights:
        if opened.runner.origin.kind != "code" or not isinstance(opened.runner, TorchRunner):
            raise MonitorError(f"{request.model} has its own weights; leave --weights out")
        state = read_state(request.weights, trust_code=request.trust_code)
        load_strictly(opened.runner.module, state, request.weights)
    return opened


def _open_whole(request: Request) -> Opened:
    spec = request.model
    if isinstance(spec, nn.Module):
        return open_module(spec)
    path = Path(spec).expanduser()
    if spec.lower().startswith("hf:"):
        return open_hugging_face(spec[3:], request)
    if (path / "config.json").is_file():
        return open_hugging_face(str(path), request)
    if path.is_file() and path.suffix.lower() == ".onnx":
        return open_onnx(path, request.shape)
    if path.is_file():
        return open_file(path, trust_code=request.trust_code)
    if FUNCTION.fullmatch(spec):
        return open_function(spec, trust_code=request.trust_code)
    raise MonitorError(
        f"{spec} is not a model file, a folder with a config.json, timm:NAME, torchvision:NAME, "
        "hf:NAME or package.module:function"
    )


def restore_model(
    origin: Origin, files: Mapping[str, bytes], outputs: int, code: str | nn.Module | None
) -> Runner:
    """Rebuild a bundle's model. Only `code` is imported or called, never a name in the bundle."""
    for role, data in files.items():
        if role.endswith(".onnx"):
            check_self_contained(data, f"the bundle's {role}")
    if origin.kind == "onnx":
        return OnnxRunner(files[MODEL_GRAPH], origin)
    if origin.kind == "hf":
        return restore_hugging_face(origin, files[MODEL_WEIGHTS], outputs)
    state = safetensors.torch.load(files[MODEL_WEIGHTS])
    if origin.kind != "code":
        return zoos.build(origin, state, "the bundle")
    if code is None:
        raise MonitorError(
            f"this bundle's model is code (it was made from {origin.name}); if you trust that, "
            "name it with --code, or `code` in monitor.toml"
        )
    runner = open_model(Request(code, trust_code=True, offline=True)).runner
    if not isinstance(runner, TorchRunner):
        raise MonitorError(f"{code} is not the torch model that the bundle was made from")
    load_strictly(runner.module, state, "the bundle")
    return runner
