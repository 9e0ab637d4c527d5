"""An ONNX graph as a runner."""

import copy
import logging
import os
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from monitor.common.cores import usable_cores
from monitor.common.errors import MonitorError, explained, require_extra
from monitor.models.adapters.runner import (
    MODEL_GRAPH,
    Answer,
    Origin,
    Runner,
    in_batches_of,
    one_row_an_image,
    pooled,
)

log = logging.getLogger(__name__)

Infer = Callable[[NDArray[Any]], Sequence[NDArray[Any]]]
PACKAGES = ("onnx", "onnxruntime", "onnxscript")
TYPES: dict[str, type[np.generic]] = {
    "tensor(float)": np.float32,
    "tensor(float16)": np.float16,
    "tensor(double)": np.float64,
    "tensor(uint8)": np.uint8,
}


class OnnxRunner(Runner):
    """Runs an ONNX graph whose outputs are the scores and then, if it has them, the features."""

    def __init__(self, graph: bytes, origin: Origin, device: torch.device | None = None) -> None:
        super().__init__()
        self.graph, self.origin = graph, origin
        with explained(f"onnxruntime cannot load {origin.name}"):
            session = _session(graph, device or torch.device("cpu"))
        inputs = session.get_inputs()
        if len(inputs) != 1 or len(inputs[0].shape) != 4 or inputs[0].type not in TYPES:
            found = ", ".join(f"{each.name}: {each.type} {each.shape}" for each in inputs)
            raise MonitorError(f"{origin.name} must take one batch of images, and takes {found}")
        self._infer: Infer = partial(_infer, session, inputs[0].name)
        self.input_type = TYPES[inputs[0].type]
        sides = [side if isinstance(side, int) and side > 0 else None for side in inputs[0].shape]
        self.channels_last = sides[3] in (1, 3) and sides[1] not in (1, 3)
        self.sides = [sides[axis] for axis in ((0, 3, 1, 2) if self.channels_last else range(4))]
        """Batch, channels, height and width, each None if it is free."""

    def forward(self, inputs: Tensor) -> Answer:
        scores, *features = in_batches_of(self.sides[0], self._run, inputs.cpu())
        return Answer(scores.to(inputs.device), features[0].to(inputs.device) if features else None)

    def _run(self, inputs: Tensor) -> list[Tensor]:
        array = (inputs.permute(0, 2, 3, 1) if self.channels_last else inputs).numpy()
        array = array.round().clip(0, 255) if self.input_type is np.uint8 else array
        results = self._infer(np.ascontiguousarray(array, self.input_type))
        scores, *rest = (torch.from_numpy(each).float() for each in results)
        features = [pooled(each, len(inputs), spatial=each.ndim == 4) for each in rest]
        return [
            one_row_an_image(scores, len(inputs)),
            *(each for each in features if each is not None),
        ]

    def ready_on(self, device: torch.device, example: Tensor) -> Runner:
        return OnnxRunner(self.graph, self.origin, device) if device.type == "cuda" else self

    def run_by(self, infer: Infer) -> "OnnxRunner":
        twin = copy.copy(self)
        twin._infer = infer
        return twin

    def files(self) -> dict[str, bytes]:
        return {MODEL_GRAPH: self.graph}


def _infer(session: Any, name: str, inputs: NDArray[Any]) -> Sequence[NDArray[Any]]:
    outputs: Sequence[NDArray[Any]] = session.run(None, {name: inputs})
    return outputs


def _session(graph: bytes, device: torch.device) -> Any:
    require_extra("onnx", *PACKAGES)
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = min(torch.get_num_threads(), usable_cores())
    options.log_severity_level = 4
    # Its idle threads would spin on the cores that torch needs between its runs.
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    providers: list[Any] = ["CPUExecutionProvider"]
    if device.type == "cuda":
        if "CUDAExecutionProvider" in onnxruntime.get_available_providers():
            settings = {"device_id": device.index or 0, "use_tf32": 0}
            providers.insert(0, ("CUDAExecutionProvider", settings))
        else:
            log.warning(
                "The ONNX model runs on the CPU; onnxruntime-gpu would run it on %s", device
            )
    return onnxruntime.InferenceSession(graph, options, providers)
