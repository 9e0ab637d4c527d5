"""Opening an ONNX model: which output is the scores, where the features are, and its cost."""

import copy
import math
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from monitor.common.errors import MonitorError, explained, require_extra
from monitor.models.adapters.onnx_runner import PACKAGES, OnnxRunner
from monitor.models.adapters.runner import Opened, Origin

if TYPE_CHECKING:
    from onnx import GraphProto, ModelProto

HEADS = ("Gemm", "MatMul", "Conv")
AFTER_A_HEAD = (
    *("Softmax", "LogSoftmax", "Sigmoid", "Add", "Relu", "GlobalAveragePool", "ReduceMean"),
    *("Identity", "Cast", "Flatten", "Reshape", "Squeeze", "QuantizeLinear", "DequantizeLinear"),
)


def open_onnx(path: Path, shape: tuple[int, int] | None) -> Opened:
    require_extra("onnx", *PACKAGES)
    import onnx

    with explained(f"cannot read {path} as ONNX"):
        model = onnx.load(path, format="protobuf")
    runner = runner_of(model, path.name, shape)
    _, channels, height, width = runner.sides
    known: dict[str, Any] = {"shape": (height, width)} if height and width else {}
    if channels == 1:
        known["channels"] = "grey"
    if runner.input_type is np.uint8:
        known |= {"mean": (0,) * 3, "std": (1 / 255,) * 3}
    return Opened(runner, known)


def check_self_contained(graph: bytes, name: str) -> None:
    """Refuse a graph that names other files or holds compiled code.

    Otherwise a bundle could have files on this machine read as its weights.
    """
    require_extra("onnx", *PACKAGES)
    import onnx

    with explained(f"cannot read {name} as ONNX"):
        model = onnx.ModelProto.FromString(graph)
    for part in _messages(model):
        outside = isinstance(part, onnx.TensorProto) and (part.data_location or part.external_data)
        if outside or (isinstance(part, onnx.NodeProto) and part.op_type == "EPContext"):
            raise MonitorError(f"{name} refers to other files or holds compiled code")


def _messages(message: Any) -> Iterator[Any]:
    """Yield every nested message. Attributes, subgraphs, functions and sparse tensors hold data."""
    yield message
    for field in message.DESCRIPTOR.fields:
        if field.message_type:
            value = getattr(message, field.name)
            if not hasattr(value, "DESCRIPTOR"):
                for each in value:
                    yield from _messages(each)
            elif message.HasField(field.name):
                yield from _messages(value)


def runner_of(
    model: "ModelProto", name: str, shape: tuple[int, int] | None, *, with_features: bool = True
) -> OnnxRunner:
    """Make a runner of `model`. Its outputs are changed in place, but not what it computes."""
    from onnx import TensorProto, ValueInfoProto

    graph, floats = model.graph, (TensorProto.FLOAT, TensorProto.FLOAT16, TensorProto.DOUBLE)
    outputs = [each for each in graph.output if each.type.tensor_type.elem_type in floats]
    if not outputs:
        raise MonitorError(f"{name} has no output of floats to take for class scores")
    scores = copy.deepcopy(max(outputs, key=lambda each: "logit" in each.name.lower()))
    features = [ValueInfoProto(name=each) for each in _head_input(graph, scores.name)]
    del graph.output[:]
    graph.output.extend([scores, *features] if with_features else [scores])
    with explained(f"cannot store {name}; the limit for ONNX is 2 GB"):
        data = model.SerializeToString()
    check_self_contained(data, name)
    runner = OnnxRunner(data, Origin(kind="onnx", name=name))
    runner.origin = Origin(kind="onnx", name=name, operations=_operations(model, runner, shape))
    return runner


def _head_input(graph: "GraphProto", scores: str) -> list[str]:
    """Find the features: the input of the last layer with weights. Return its name, if any."""
    makers = {output: node for node in graph.node for output in node.output}
    computed = {each.name for each in graph.input} - {each.name for each in graph.initializer}
    for each in graph.node:
        if computed.intersection(each.input):
            computed.update(each.output)
    node = makers.get(scores)
    while node and node.op_type in HEADS + AFTER_A_HEAD:
        source = next((name for name in node.input if name in computed), "")
        if node.op_type in HEADS:
            return [source] if source in makers else []
        node = makers.get(source)
    return []


def _operations(model: "ModelProto", runner: OnnxRunner, shape: tuple[int, int] | None) -> int:
    """Count the operations for one image, in the layers whose shapes can be inferred."""
    from onnx.shape_inference import infer_shapes

    wanted = (1, 3, *(shape or (224, 224)))
    sides = [side or default for side, default in zip(runner.sides, wanted, strict=True)]
    known = {each.name: list(each.dims) for each in model.graph.initializer}
    image = next(each for each in model.graph.input if each.name not in known)
    order = (0, 2, 3, 1) if runner.channels_last else range(4)
    for dimension, axis in zip(image.type.tensor_type.shape.dim, order, strict=True):
        dimension.dim_value = sides[axis]
    del model.graph.value_info[:], model.graph.output[:]
    graph = infer_shapes(model, data_prop=True).graph
    for value in (*graph.value_info, image):
        known[value.name] = [each.dim_value or 1 for each in value.type.tensor_type.shape.dim]
    total = 0
    for node in (each for each in graph.node if each.op_type in HEADS):
        data, weights = (known.get(name, []) for name in node.input[:2])
        summed_over = weights[1:] if node.op_type == "Conv" else data[-1:]
        total += 2 * math.prod(known.get(node.output[0], [])) * math.prod(summed_over)
    return total // sides[0]
