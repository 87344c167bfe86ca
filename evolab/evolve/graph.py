"""Replaying a step as a CUDA graph: one launch instead of dozens of small ones."""

from collections.abc import Callable

import torch

WARM_UP = 3


class Replayed:
    """Calls `step`, which must keep its state in tensors that it changes in place, and never wait for the device."""

    def __init__(self, step: Callable[[], None], device: torch.device) -> None:
        self.step, self.device = step, device
        self.stream = torch.cuda.Stream(device)
        self.graph = torch.cuda.CUDAGraph()
        self.calls = 0

    def __call__(self) -> None:
        self.calls += 1
        with torch.cuda.device(self.device):
            if self.calls <= WARM_UP:  # real steps, in which cuBLAS sets up what it cannot during a capture
                self.stream.wait_stream(torch.cuda.current_stream())
                with torch.cuda.stream(self.stream):
                    self.step()
                torch.cuda.current_stream().wait_stream(self.stream)
                return
            if self.calls == WARM_UP + 1:
                with torch.cuda.graph(self.graph, stream=self.stream):  # records without running
                    self.step()
            self.graph.replay()
