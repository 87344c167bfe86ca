"""Steps that change a layer's sums by about the same amount, whatever the layer reads."""

import numpy as np
import torch
from torch import Tensor

from evolab.learners.neuroevolution.noise_sites import Survey

PATCHES, DIRECTIONS = 256, 64
LEAST_VARIANCE = 0.02  # so that a layer whose inputs hardly vary takes no huge steps


class StepWhitening:
    """Rescales changes to each layer's weights as if the layer's inputs were white.

    The inputs of a deep layer share a large mean and are strongly correlated. Most of an estimate's noise lies along
    those few directions, where even a short step moves every image's sums a long way.

    Attributes:
        directions: By the name of its weight, the strongest directions (count, fan-in) of a layer's inputs.
        gains: The factor for each of those directions, and last the factor for all others.
        operations: The multiply-adds of one `apply`.
    """

    def __init__(self, survey: Survey) -> None:
        self.genome = survey.genome
        weights = {name: call.weight.flatten(1) for name, call in survey.named_calls().items()}
        self.directions = {
            name: weight.new_zeros(min(DIRECTIONS, weight.shape[1]), weight.shape[1])
            for name, weight in weights.items()
        }
        self.gains = {name: found.new_ones(len(found) + 1) for name, found in self.directions.items()}
        self.operations = sum(2 * len(self.directions[name]) * weight.numel() for name, weight in weights.items())

    def measure(self, examples: Tensor, stream: np.random.Generator) -> None:
        """Find the directions and their gains from what the layers read for these inputs."""
        for name, call in Survey(self.genome, examples.clone()).named_calls().items():
            rows = call.rows(call.input)
            rows = rows[stream.permutation(len(rows))[:PATCHES].tolist()].cpu().double()
            if name not in self.directions or not rows.isfinite().all():
                continue
            variance = rows.var(0, correction=0).mean() + LEAST_VARIANCE
            _, lengths, directions = torch.linalg.svd(rows, full_matrices=False)
            count = min(len(lengths), len(self.directions[name]))
            self.directions[name].zero_()[:count] = directions[:count]
            self.gains[name].fill_(variance.rsqrt())[:count] = (lengths[:count] ** 2 / len(rows) + variance).rsqrt()

    def apply(self, genes: Tensor) -> Tensor:
        """Rescale a slope or a step (genes,) in place, and return it."""
        parts = self.genome.parts(genes)
        for name, directions in self.directions.items():
            part, gains = parts[name].flatten(1), self.gains[name]
            along = (part @ directions.T) * (gains[:-1] - gains[-1])
            part.mul_(gains[-1]).add_(along @ directions)
        return genes

    def state(self) -> dict[str, Tensor]:
        """The live tensors that `measure` changes."""
        directions = {f"directions{number}": tensor for number, tensor in enumerate(self.directions.values())}
        return directions | {f"gains{number}": tensor for number, tensor in enumerate(self.gains.values())}
