"""A fitted perceptron as a torch module, for prediction and export."""

import numpy as np
import torch
from torch import Tensor, nn

from evolab.nets.perceptron import Perceptron


class PerceptronModule(nn.Module):
    """(rows, features) to probabilities. `moments` holds the means and deviations that standardise the features."""

    def __init__(self, weights: dict[str, np.ndarray], activation: str, moments: np.ndarray | None) -> None:
        super().__init__()
        self.names, self.activation = list(weights), activation
        for name, array in weights.items():
            self.register_buffer(name, torch.tensor(array))
        self.moments: Tensor | None
        self.register_buffer("moments", None if moments is None else torch.tensor(moments))

    def forward(self, features: Tensor) -> Tensor:
        if self.moments is not None:
            features = (features - self.moments[0]) / self.moments[1]
        network = Perceptron.of({name: getattr(self, name) for name in self.names}, self.activation)
        return network.logits(features).softmax(1)
