"""A training step as a CUDA graph. A small network spends most of a step launching kernels."""

from collections.abc import Callable

import torch
from torch import Tensor

WARM_UP_STEPS = 3


class Replayed:
    """Records a training step as a CUDA graph after a warm-up, and replays it from then on.

    `step` must take tensors of fixed shapes, and decide nothing on the CPU.
    """

    def __init__(self, step: Callable[..., Tensor], device: torch.device) -> None:
        self._step, self._device, self._calls = step, device, 0
        self._stream, self._graph = torch.cuda.Stream(device), torch.cuda.CUDAGraph()
        self._inputs: list[Tensor] = []

    def __call__(self, *inputs: Tensor) -> Tensor:
        """Run one step on `inputs`, which are tensors on the CPU."""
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
        """Run a real step unrecorded, so that libraries and the optimiser allocate their state."""
        self._stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self._stream):
            output = self._step(*self._inputs)
        torch.cuda.current_stream().wait_stream(self._stream)
        return output
