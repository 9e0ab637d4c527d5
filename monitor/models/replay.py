"""A training step as a CUDA graph. A small network spends most of a step launching kernels."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_STEPS = 3


class Replayed:
    """`step` must take tensors of fixed shapes, and decide nothing on the CPU."""

    def __init__(self, step: Callable[..., Tensor], device: torch.device) -> None:
        self._step, self._device, self._calls = step, device, 0
        self._stream, self._graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
        self._inputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> Tensor:
        """From tensors on the CPU."""
        with torch.cuda.device(self._device):
            if not self._inputs:
                self._inputs = [torch.empty_like(each, device=self._device) for each in inputs]
            for fixed, given in zip(self._inputs, inputs, strict=True):
                fixed.copy_(given.pin_memory(), non_blocking=True)
            self._calls += 1
            if self._calls <= WARM_UP_STEPS:
                return self._warm_up()
            if self._calls == WARM_UP_STEPS + 1:
                with torch.cuda.graph(self._graph, stream=self._stream):
                    self._output = self._step(*self._inputs)
            self._graph.replay()
            return self._output

    def _warm_up(self) -> Tensor:
        """A real step, in which libraries and the optimiser allocate what they keep."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            output = self._step(*self._inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return output
