"""A perceptron's weights as a genome."""

import numpy as np
import psutil
import torch
from torch import Tensor

from evolab.errors import InputError
from evolab.evolve.objectives import LinearLoss, NetworkLoss
from evolab.evolve.search import Search
from evolab.evolve.settings import Settings
from evolab.learners.mlp_inputs import Batches, Inputs
from evolab.learners.mlp_training import Checkpoint
from evolab.nets.perceptron import Perceptron


class WeightSearch:
    """Evolves the output matrix of `network`, or all its matrices, in place.

    A hidden layer's genes are its weights in units of its entry in `scales`, so that one step size suits any width.
    """

    def __init__(
        self,
        network: Perceptron,
        scales: list[float],
        bias: float,
        whole: bool,
        inputs: Inputs,
        labels: np.ndarray,
        batches: Batches,
    ) -> None:
        self.network, self.whole, self.inputs, self.labels, self.batches = network, whole, inputs, labels, batches
        self.weights = network.weights if whole else network.weights[-1:]
        self.scales = [*scales[:-1], 1.0] if whole else [1.0]
        self.genes = sum(weight.numel() for weight in self.weights)
        widths = [len(weight) for weight in self.weights]
        self.loss: LinearLoss | NetworkLoss
        if whole:
            self.loss = NetworkLoss(*self._batch(0), widths, self.scales, bias, network.activation.forward)
        else:  # the output biases are all equal, so the softmax ignores them
            self.loss = LinearLoss(*self._batch(0), widths[0])

    def _batch(self, generation: int) -> tuple[Tensor, Tensor]:
        rows = self.batches[generation]
        inputs = self.inputs[rows]
        if not self.whole:
            inputs = self.network.onward(self.network.first_layer(inputs))[-2].T
        return inputs, torch.from_numpy(self.labels[rows]).to(inputs.device)

    def run(
        self, settings: Settings, generations: int, seed: int, spread: float, checkpoint: Checkpoint
    ) -> tuple[np.ndarray, np.ndarray]:
        """Returns the evaluations spent and the best loss, by generation."""
        if "found" not in checkpoint.parts:
            search = self._search(settings, seed, spread)
            if "search" in checkpoint.parts:
                search.restore(checkpoint.parts.pop("search"))
            for _ in range(search.generation, generations):
                search.run(1)
                checkpoint.offer("search", search.state)
            result = search.result()
            checkpoint.parts["found"] = {name: getattr(result, name) for name in ("best", "history", "evaluations")}
        found = checkpoint.parts["found"]
        layers = found["best"].split([weight.numel() for weight in self.weights])
        for weight, genes, scale in zip(self.weights, layers, self.scales, strict=True):
            weight.copy_(genes.view_as(weight) * scale)
        return found["evaluations"].numpy(), found["history"].cpu().numpy()

    def _search(self, settings: Settings, seed: int, spread: float) -> Search:
        self._check_memory(settings)
        start = torch.cat([weight.flatten() / scale for weight, scale in zip(self.weights, self.scales, strict=True)])
        # Hidden layers stay near the seed's weights: averaging independent draws would shrink them to nothing.
        spreads = torch.full_like(start, settings.step_size)
        outputs = self.weights[-1].numel()
        start[-outputs:], spreads[-outputs:] = 0, spread
        resample = None if self.batches.full else lambda generation: self.loss.show(*self._batch(generation))
        return Search(self.loss, start, settings, seed=seed, spread=spreads, resample=resample, graph=True)

    def _check_memory(self, settings: Settings) -> None:
        needed = 4 * self.genes * (3 * settings.mu + 5 * settings.offspring)
        device = self.weights[0].device
        memory = torch.cuda.mem_get_info(device)[1] if device.type == "cuda" else psutil.virtual_memory().total
        if needed > memory:
            raise InputError(
                f"Evolving {self.genes:,} weights needs about {needed / 1e9:.0f} GB, and there are {memory / 1e9:.0f}. "
                "Lower mu, offspring or hidden, or use evolve = 'output'."
            )
