"""Models that are code: a function, a module in memory, TorchScript, torch.export, a pickle."""

import copy
import importlib
import re
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, Self

import torch
from torch import Tensor, nn

from monitor.common.errors import MonitorError, explained
from monitor.models.adapters.checkpoint import UNTRUSTED, archive_kind, read_checkpoint
from monitor.models.adapters.runner import Opened, Origin, in_batches_of
from monitor.models.adapters.torch_runner import TorchRunner, scores_in
from monitor.models.adapters.zoos import timm_preprocessing

FUNCTION = re.compile(r"(?P<module>.+\.py|[\w.]+):(?P<name>\w+)")


class Exported(nn.Module):
    """A torch.export program as a module. It has no train mode, and may have one batch size."""

    def __init__(self, program: torch.export.ExportedProgram) -> None:
        super().__init__()
        self.program = program.module()
        name = program.graph_signature.user_inputs[0]
        example = next(node for node in program.graph.nodes if node.name == name).meta["val"]
        self.sides = [side if isinstance(side, int) else None for side in example.shape]

    def forward(self, inputs: Tensor) -> Tensor:
        return in_batches_of(self.sides[0], lambda each: [scores_in(self.program(each))], inputs)[0]

    def train(self, mode: bool = True) -> Self:
        return self


def open_module(module: nn.Module) -> Opened:
    """Open a copy of `module`, so that the caller's keeps its mode, device and weights."""
    with explained("cannot copy the model"):
        return _opened(copy.deepcopy(module), type(module).__name__)


def open_function(spec: str, *, trust_code: bool) -> Opened:
    if not trust_code:
        raise MonitorError(f"{spec} is a Python function: {UNTRUSTED}")
    source, _, name = spec.rpartition(":")
    folder, module = (Path(source).parent, Path(source).stem)
    if not source.endswith(".py"):
        folder, module = Path(), source
    with _importable(folder), explained(f"cannot get a model from {spec}"):
        found = getattr(importlib.import_module(module), name)
        model = found if isinstance(found, nn.Module) else found()
    if not isinstance(model, nn.Module):
        raise MonitorError(f"{spec} returned a {type(model).__name__}, not an nn.Module")
    return _opened(model, spec)


def open_file(path: Path, *, trust_code: bool) -> Opened:
    if (kind := archive_kind(path)) and not trust_code:
        raise MonitorError(f"{path} is a {kind} program: {UNTRUSTED}")
    with _importable(Path()), explained(f"cannot load {path}"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        if kind == "TorchScript":
            model = torch.jit.load(path, "cpu")
        elif kind:
            with path.open("rb") as file:
                model = Exported(torch.export.load(file))
        else:
            model = read_checkpoint(path, trust_code=trust_code)
    if not isinstance(model, nn.Module):
        raise MonitorError(
            f"{path} holds weights and no architecture; name one, "
            f"as in --model torchvision:resnet18 --weights {path}"
        )
    return _opened(model, path.name)


def _opened(model: nn.Module, name: str) -> Opened:
    while isinstance(model, nn.DataParallel) or hasattr(model, "_orig_mod"):
        model = next(model.children())
    known: dict[str, Any] = timm_preprocessing(getattr(model, "pretrained_cfg", {}))
    if isinstance(model, Exported) and len(model.sides) == 4:
        known |= {"shape": tuple(model.sides[2:])} if all(model.sides[2:]) else {}
        known |= {"channels": "grey"} if model.sides[1] == 1 else {}
    return Opened(TorchRunner(model, Origin(kind="code", name=name)), known)


@contextmanager
def _importable(folder: Path) -> Iterator[None]:
    sys.path.insert(0, entry := str(folder.absolute()))
    try:
        yield
    finally:
        sys.path.remove(entry)
