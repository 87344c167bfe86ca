"""Replaying a step as a CUDA graph: one launch instead of dozens or hundreds of small ones."""

import operator
from collections.abc import Callable

import torch
from torch import Tensor

GRAPH_DEVICE = "cuda"
WARM_UP = 3
STEPS_THAT_REPAY_A_GRAPH = 50


def stepper(device: str | torch.device, graph: bool) -> Callable[..., None]:
    """A function of (step, *tensors) that takes the step, by a graph where one is wanted and the device has them."""
    device = torch.device(device)
    return Replay(device) if graph and device.type == GRAPH_DEVICE else operator.call


def repays(steps: int) -> bool:
    """Whether that many steps win back the time of capturing a graph."""
    return steps >= STEPS_THAT_REPAY_A_GRAPH


class Replay:
    """Every call brings the same `step`, and tensors of the same shapes.

    The step must change its state in place, and never wait for the device. It is not stored: in a reference cycle,
    the graph could be collected in the middle of another's capture.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.stream = torch.cuda.Stream(device)
        self.graph = torch.cuda.CUDAGraph()
        self.arguments: list[Tensor] = []
        self.calls = 0

    def __call__(self, step: Callable[..., None], *tensors: Tensor) -> None:
        """Run `step` on copies of `tensors`: directly at first, and then by replaying its graph."""
        self.arguments = self.arguments or [torch.empty_like(tensor) for tensor in tensors]
        for argument, tensor in zip(self.arguments, tensors, strict=True):
            argument.copy_(tensor)
        self.calls += 1
        with torch.cuda.device(self.device):
            if self.calls <= WARM_UP:
                self._warm_up(step)
                return
            if self.calls == WARM_UP + 1:
                self.capture(step)
            self.graph.replay()

    def _warm_up(self, step: Callable[..., None]) -> None:
        """A real step, in which cuBLAS and cuDNN set up what they cannot during a capture."""
        self.stream.wait_stream(torch.cuda.current_stream())
        with torch.cuda.stream(self.stream):
            step(*self.arguments)
        torch.cuda.current_stream().wait_stream(self.stream)

    def capture(self, step: Callable[..., None]) -> None:
        """Records the step without running it."""
        with torch.cuda.graph(self.graph, stream=self.stream):
            step(*self.arguments)
