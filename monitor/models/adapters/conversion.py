"""Converts a model that is code to ONNX, so that its bundle needs no code."""

import io
import logging
import warnings
from contextlib import redirect_stderr, redirect_stdout
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from monitor.common.errors import MonitorError, explained, require_extra
from monitor.models.adapters.code import Exported
from monitor.models.adapters.onnx_graph import runner_of
from monitor.models.adapters.onnx_runner import PACKAGES
from monitor.models.adapters.runner import Answer, Runner, agree
from monitor.models.adapters.torch_runner import TorchRunner, scores_in

if TYPE_CHECKING:
    from onnx import ModelProto

log = logging.getLogger(__name__)

CHECKED_AT_ONCE = 7
"""The batch size for checking a conversion. It differs from the export's, which a trace may fix."""


class _Scores(nn.Module):
    def __init__(self, module: nn.Module) -> None:
        super().__init__()
        self.module = module

    def forward(self, images: Tensor) -> Tensor:
        return scores_in(self.module(images))


def require_converter() -> None:
    require_extra("onnx", *PACKAGES)


def storable(runner: Runner, inputs: Tensor, *, same_features: bool = False) -> Runner:
    """Convert a model that is code to ONNX, if that gives the same scores on `inputs`.

    Otherwise `runner` itself is returned. With `same_features` the features must match too, for a
    SimCLR head that is already trained.
    """
    if runner.origin.kind != "code":
        return runner
    assert isinstance(runner, TorchRunner)
    require_converter()
    log.info("Converting %s to ONNX", runner.origin.name)
    try:
        with explained("it does not convert to ONNX"), torch.no_grad():
            featureless = same_features and runner(inputs[:2]).features is None
            graph, shape = _export(runner.module, inputs), (inputs.shape[2], inputs.shape[3])
            twin = runner_of(graph, runner.origin.name, shape, with_features=not featureless)
            for batch in inputs.split(CHECKED_AT_ONCE):
                _check_parity(runner(batch), twin(batch), same_features and not featureless)
    except MonitorError as error:
        log.warning(
            "To use the bundle, name the model with --code, or `code` in monitor.toml: %s", error
        )
        return runner
    return twin


def _check_parity(original: Answer, twin: Answer, features: bool) -> None:
    pairs: list[tuple[Tensor | None, Tensor | None]] = [(original.scores, twin.scores)]
    if features:
        pairs.append((original.features, twin.features))
    for first, second in pairs:
        if first is None or second is None or not agree(first, second):
            raise MonitorError("its ONNX twin gives other answers")


def _export(module: nn.Module, inputs: Tensor) -> "ModelProto":
    import onnx

    batch = module.sides[0] if isinstance(module, Exported) else None
    example = inputs[torch.arange(batch or 2) % len(inputs)]
    # On failure the exporter prints whole graphs.
    noise = io.StringIO()
    with warnings.catch_warnings(action="ignore"), redirect_stdout(noise), redirect_stderr(noise):
        if isinstance(module, torch.jit.ScriptModule):
            # Only the older exporter reads TorchScript.
            file, axes = io.BytesIO(), {"images": {0: "batch"}}
            torch.onnx.export(
                module,
                (example,),
                file,  # type: ignore[arg-type]
                input_names=["images"],
                dynamic_axes=axes,
                dynamo=False,
            )
            return onnx.load_from_string(file.getvalue())
        shapes = None if batch else ({0: torch.export.Dim.AUTO},)
        program = torch.onnx.export(
            _Scores(module).eval(), (example,), dynamic_shapes=shapes, dynamo=True, verbose=False
        )
    assert program is not None
    return program.model_proto
