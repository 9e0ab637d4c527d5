"""Reads weights from the checkpoint files that training scripts save."""

import argparse
import pickle
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path, PosixPath
from typing import Any, Literal

import torch
from safetensors.torch import load_file
from torch import Tensor, nn

from monitor.common.errors import MonitorError, explained, some
from monitor.models.adapters.torch_runner import layers, resize_head

State = dict[str, Tensor]
NESTS = ("state_dict", "model_state_dict", "model_state", "model", "net", "network", "module")
HARMLESS = [argparse.Namespace, PosixPath]
"""Types that are safe to unpickle. Training scripts keep their arguments beside the weights."""
TRAINING_ONLY = re.compile(r"[^.]*(loss|criterion|metric|(?<![a-z])ema(?![a-z]))[^.]*\.", re.I)
"""Matches the keys of what a Lightning module holds beside its model, such as losses."""
UNTRUSTED = "loading it can run any code; pass --trust-code if you trust it"


def archive_kind(path: Path) -> Literal["TorchScript", "torch.export"] | None:
    if not zipfile.is_zipfile(path):
        return None
    with zipfile.ZipFile(path) as archive:
        names = {Path(name).name for name in archive.namelist()}
    if "constants.pkl" in names:
        return "TorchScript"
    return "torch.export" if "archive_format" in names else None


def read_checkpoint(path: Path, *, trust_code: bool) -> Any:
    if not path.is_file():
        raise MonitorError(f"no such file: {path}")
    with explained(f"cannot read {path}"):
        if path.suffix.lower() == ".safetensors":
            return load_file(path)
        if kind := archive_kind(path):
            raise MonitorError(f"{path} is a whole {kind} model; pass it as the model itself")
        try:
            with torch.serialization.safe_globals(list(HARMLESS)):
                return torch.load(path, "cpu", weights_only=not trust_code)
        except pickle.UnpicklingError as error:
            if found := re.search(r"GLOBAL (\S+)", str(error)):
                raise MonitorError(f"{path} holds a pickled {found[1]}: {UNTRUSTED}") from error
            raise MonitorError(f"{path} is not a checkpoint that torch can read") from error


def read_state(path: Path, *, trust_code: bool) -> State:
    content = read_checkpoint(path, trust_code=trust_code)
    while isinstance(content, Mapping):
        if content and all(isinstance(value, Tensor) for value in content.values()):
            return dict(content)
        nests = [key for key in NESTS if isinstance(content.get(key), Mapping | nn.Module)]
        if not nests:
            raise MonitorError(
                f"{path} has the keys {some(list(map(str, content)))}; "
                f"weights must be at the top, or under {some(NESTS)}"
            )
        content = content[nests[0]]
    if not isinstance(content, nn.Module):
        raise MonitorError(f"{path} holds a {type(content).__name__}, not weights")
    return content.state_dict()


def load_strictly(module: nn.Module, state: State, source: object) -> None:
    """Load `state` into `module`. The class head is resized to fit, and all else must match."""
    state = _unprefixed(state, module.state_dict())
    _fit_heads(module, state)
    wanted = module.state_dict()
    problems = {
        # Checkpoints from before torch counted batches lack the counter, and it is unused.
        "missing": [key for key in wanted if key not in state and "num_batches_tracked" not in key],
        "unexpected": [key for key in state if key not in wanted],
        "of another shape": [
            f"{key} ({list(state[key].shape)}, not {list(value.shape)})"
            for key, value in wanted.items()
            if key in state and state[key].shape != value.shape
        ],
    }
    if listed := [f"{kind}: {some(keys, 4)}" for kind, keys in problems.items() if keys]:
        raise MonitorError(f"the weights in {source} do not fit the model; {'; '.join(listed)}")
    module.load_state_dict(wanted | state)


def _unprefixed(state: State, wanted: State) -> State:
    """Strip the prefixes that wrappers put on the keys: `module.`, `model.` and the like."""
    if state.keys() == wanted.keys():
        return state
    state = {key.replace("_orig_mod.", ""): value for key, value in state.items()}
    first = next(iter(wanted), "")
    prefixes = [key.removesuffix(first) for key in state if f".{key}".endswith(f".{first}")]
    prefix = max(
        prefixes,
        key=lambda each: (
            sum(each + key in state for key in wanted),
            not TRAINING_ONLY.match(each),
        ),
        default="",
    )
    return {
        key.removeprefix(prefix): value
        for key, value in state.items()
        if key.startswith(prefix) or not TRAINING_ONLY.match(key)
    }


def _fit_heads(module: nn.Module, state: State) -> None:
    """Resize the class heads to match `state`. Distilled and auxiliary outputs make several."""
    candidates, names = layers(module), {each: name for name, each in module.named_modules()}
    for layer in [each for each in candidates if len(each.weight) == len(candidates[-1].weight)]:
        saved = state.get(f"{names[layer]}.weight")
        if saved is not None and saved.shape[1:] == layer.weight.shape[1:]:
            resize_head(layer, len(saved))
