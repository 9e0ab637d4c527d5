"""A model's trunk, compiled by OpenVINO for this processor. It runs outside the GIL."""

import logging
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache, partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor, nn

from monitor.common.errors import MonitorError, require_extra
from monitor.models.adapters.onnx_runner import OnnxRunner
from monitor.models.adapters.runner import Answer, Runner

MAX_AT_ONCE = 64
"""Batches run in powers of two up to this, since kernels are made and kept for each size."""
MAX_VALUES_AT_ONCE = 4 * 3 * 224**2
"""The most input values in one call. More is no faster, and a lane keeps room for its largest."""


def compile_trunk(trunk: nn.Module, lanes: int, *, any_size: bool) -> tuple[nn.Module, nn.Module]:
    """Return the trunk compiled in float32 and in bfloat16, for `lanes` threads of a core each."""
    require_extra("openvino", "openvino", needed_by="compiling")
    if isinstance(trunk, Runner) and trunk.origin.kind == "code":
        raise MonitorError("a trace would not follow the branches of the model's own code")
    if isinstance(trunk, OnnxRunner):
        if b"QuantizeLinear" in trunk.graph:
            raise MonitorError("OpenVINO crashes on some quantised graphs")
        graph = _Graph(trunk.graph, lanes, any_size)
        return trunk.run_by(partial(graph.run, "f32")), trunk.run_by(partial(graph.run, "bf16"))
    graph, answers = _Graph(trunk, lanes, any_size), isinstance(trunk, Runner)
    return _Compiled(graph, "f32", answers), _Compiled(graph, "bf16", answers)


class _Graph:
    """An OpenVINO model. It is converted at its first use, when the input's shape is known."""

    def __init__(self, source: nn.Module | bytes, lanes: int, any_size: bool) -> None:
        self._source, self._lanes, self._any_size = source, lanes, any_size
        self._model: Any = None
        self._compiled: dict[str, Any] = {}
        self._lock, self._requests = threading.Lock(), threading.local()

    def run(self, precision: str, inputs: NDArray[Any]) -> list[NDArray[Any]]:
        if precision not in (requests := vars(self._requests)):
            requests[precision] = self._compile(precision, inputs).create_infer_request()
        request, parts = requests[precision], []
        most = min(MAX_AT_ONCE, max(MAX_VALUES_AT_ONCE // inputs[0].size, 1))
        while len(inputs):
            count = len(inputs)
            if self._model.input().partial_shape[0].is_dynamic:
                count = 1 << min(count, most).bit_length() - 1
            request.start_async([inputs[:count]], share_inputs=True)
            request.wait()
            parts.append([each.data.copy() for each in request.output_tensors])
            inputs = inputs[count:]
        return [np.concatenate(each) for each in zip(*parts, strict=True)]

    def _compile(self, precision: str, example: NDArray[Any]) -> Any:
        with self._lock:
            if precision not in self._compiled:
                self._model = self._model or self._convert(example)
                settings = {
                    "INFERENCE_PRECISION_HINT": precision,
                    "NUM_STREAMS": self._lanes,
                    "INFERENCE_NUM_THREADS": self._lanes,
                    "ENABLE_CPU_PINNING": False,
                    "ENABLE_HYPER_THREADING": True,
                }
                self._compiled[precision] = _core().compile_model(self._model, "CPU", settings)
            return self._compiled[precision]

    def _convert(self, example: NDArray[Any]) -> Any:
        if isinstance(self._source, bytes):
            return _core().read_model(self._source)
        shape = [-1, example.shape[1], *((-1, -1) if self._any_size else example.shape[2:])]
        with _quietly(), torch.inference_mode(False), torch.no_grad():
            inputs = torch.zeros(2, *example.shape[1:])
            traced = torch.jit.trace(_Tensors(self._source).eval(), inputs, check_trace=False)
            return _openvino().convert_model(traced, example_input=inputs, input=[shape])


class _Tensors(nn.Module):
    def __init__(self, trunk: nn.Module) -> None:
        super().__init__()
        self.trunk = trunk

    def forward(self, inputs: Tensor) -> tuple[Tensor, ...]:
        output = self.trunk(inputs)
        return (output,) if isinstance(output, Tensor) else tuple(filter(torch.is_tensor, output))


class _Compiled(nn.Module):
    def __init__(self, graph: _Graph, precision: str, answers: bool) -> None:
        super().__init__()
        self._run, self._answers = partial(graph.run, precision), answers

    def forward(self, inputs: Tensor) -> Tensor | Answer:
        first, *rest = map(torch.from_numpy, self._run(inputs.contiguous().numpy()))
        return Answer(first, rest[0] if rest else None) if self._answers else first


@contextmanager
def _quietly() -> Iterator[None]:
    """Silence tracing, which warns of every branch and makes transformers warn too."""
    logger = logging.getLogger("transformers")
    level = logger.level
    logger.setLevel(logging.ERROR)
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.setLevel(level)


def _openvino() -> Any:
    # Importing OpenVINO sends telemetry over the network, unless this module cannot be imported.
    sys.modules.setdefault("openvino_telemetry", None)  # type: ignore[arg-type]
    import openvino

    return openvino


@cache
def _core() -> Any:
    return _openvino().Core()
