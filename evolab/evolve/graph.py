"""Replaying a step as a CUDA graph: one launch instead of dozens of small ones."""

from collections.abc import Callable

import torch

WARM_UP = 3


class Replayed:
    """Runs the same `step` at every call. It must change its state in place, and never wait for the device.

    The step is not stored: in a reference cycle, the graph could be collected in the middle of another's capture.
    """

    def __init__(self, device: torch.device) -> None:
        self.device = device
        self.stream = torch.cuda.Stream(device)
        self.graph = torch.cuda.CUDAGraph()
        self.calls = 0

    def __call__(self, step: Callable[[], None]) -> None:
        self.calls += 1
        with torch.cuda.device(self.device):
            if self.calls <= WARM_UP:  # real steps, in which cuBLAS sets up what it cannot during a capture
                self.stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self.stream):
                    step()
                torch.cuda.current_stream().wait_stream(self.stream)
                return
            if self.calls == WARM_UP + 1:
                with torch.cuda.graph(self.graph, stream=self.stream):  # records without running
                    step()
            self.graph.replay()
