"""A CUDA graph's rules, on the CPU: what a capture saw is all that a replay does.

A step that keeps its state outside the captured tensors, or reads a value on the host, fails here as it would on a GPU.
"""

from contextlib import contextmanager, nullcontext
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from evolab import replay

HOST_READS = {"_local_scalar_dense", "nonzero", "masked_select", "equal", "lift_fresh"}


def tensors_in(values):
    return [value for value in tree_leaves(values) if isinstance(value, torch.Tensor)]


class Graph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.operations, self.before, self.replays = [], {}, 0

    def __torch_dispatch__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        assert function.overloadpacket.__name__ not in HOST_READS, f"{function} needs the host during a capture"
        for tensor in tensors_in((args, kwargs)):
            storage = tensor.untyped_storage()
            if storage.data_ptr() not in self.before:
                self.before[storage.data_ptr()] = storage, storage.clone()
        result = function(*args, **kwargs)
        self.operations.append((function, args, kwargs, result))
        return result

    @contextmanager
    def capture(self, stream):
        with torch.random.fork_rng([]), self:
            yield
        for storage, saved in self.before.values():
            storage.copy_(saved)

    @torch.no_grad()
    def replay(self):
        self.replays += 1
        for function, args, kwargs, result in self.operations:
            for kept, fresh in zip(tensors_in(result), tensors_in(function(*args, **kwargs)), strict=True):
                if kept.data_ptr() != fresh.data_ptr():
                    kept.copy_(fresh)


def simulate_graphs(monkeypatch):
    """From now on, the CPU replays steps. Returns the list that will hold the graphs."""
    graphs, stream = [], SimpleNamespace(wait_stream=lambda other: None)
    cuda = SimpleNamespace(
        Stream=lambda device: stream,
        current_stream=lambda: stream,
        stream=nullcontext,
        device=nullcontext,
        CUDAGraph=lambda: graphs.append(Graph()) or graphs[-1],
        graph=Graph.capture,
    )
    monkeypatch.setattr(replay, "torch", SimpleNamespace(cuda=cuda, device=torch.device, empty_like=torch.empty_like))
    monkeypatch.setattr(replay, "GRAPH_DEVICE", "cpu")
    return graphs
