"""A multilayer perceptron as plain tensors, with gradient descent written out.

Its steps are so small that autograd's bookkeeping would take longer than the arithmetic. Signals are (units, rows).
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import torch
from torch import Tensor, nn


@dataclass(frozen=True)
class Activation:
    """An activation function and its derivative."""

    forward: Callable[[Tensor], Tensor]
    backward: Callable[[Tensor, Tensor], Tensor]  # (gradient at the output, the output) to gradient at the input


ACTIVATIONS = {
    "sigmoid": Activation(torch.sigmoid, torch.ops.aten.sigmoid_backward.default),
    "tanh": Activation(torch.tanh, torch.ops.aten.tanh_backward.default),
    "relu": Activation(torch.relu, lambda gradient, output: torch.ops.aten.threshold_backward(gradient, output, 0)),
}


@dataclass(frozen=True)
class Perceptron:
    """The weights and biases of all layers, and the activation between them."""

    weights: list[Tensor]  # (outputs, inputs) a layer
    biases: list[Tensor]  # (outputs, 1)
    activation: Activation

    def first_layer(self, inputs: Tensor) -> Tensor:
        """(rows, features) to the first layer's sums, before its activation."""
        return torch.addmm(self.biases[0], self.weights[0], inputs.T)

    def onward(self, sums: Tensor) -> list[Tensor]:
        """From the first layer's sums: the output of every hidden layer, and then the logits."""
        signals = []
        for weight, bias in zip(self.weights[1:], self.biases[1:], strict=True):
            signals.append(self.activation.forward(sums))
            sums = torch.addmm(bias, weight, signals[-1])
        return [*signals, sums]

    def logits(self, inputs: Tensor) -> Tensor:
        """(rows, features) to (rows, classes)."""
        return self.onward(self.first_layer(inputs))[-1].T

    def tensors(self) -> dict[str, Tensor]:
        """The live weights and biases, by name."""
        kinds = {"weight": self.weights, "bias": self.biases}
        return {f"{kind}{layer}": tensor for kind, tensors in kinds.items() for layer, tensor in enumerate(tensors)}

    @classmethod
    def of(cls, tensors: dict[str, Tensor], activation: str) -> "Perceptron":
        """The network that has these `tensors`."""
        layers = range(len(tensors) // 2)
        weights, biases = ([tensors[f"{kind}{layer}"] for layer in layers] for kind in ("weight", "bias"))
        return cls(weights, biases, ACTIVATIONS[activation])


class Descent:
    """Plain gradient descent on the mean cross-entropy of batches of `rows` rows. Changes `network` in place."""

    def __init__(self, network: Perceptron, rate: float, rows: int) -> None:
        self.network, self.factor = network, -rate / rows
        self.ones = network.weights[0].new_ones(rows, 1)

    def step(self, inputs: Tensor, targets: Tensor) -> None:
        """`targets` is one-hot, (classes, rows)."""
        self._update(0, self._train_later_layers(self.network.first_layer(inputs), targets), inputs)

    def _train_later_layers(self, sums: Tensor, targets: Tensor) -> Tensor:
        """Returns the gradient at the first layer's sums."""
        *hidden, logits = self.network.onward(sums)
        error = logits.softmax(0).sub_(targets)
        for layer in range(len(hidden), 0, -1):
            below = self.network.activation.backward(self.network.weights[layer].T @ error, hidden[layer - 1])
            self._update(layer, error, hidden[layer - 1].T)
            error = below
        return error

    def _update(self, layer: int, error: Tensor, inputs: Tensor) -> None:
        self.network.weights[layer].addmm_(error, inputs, alpha=self.factor)
        self.network.biases[layer].addmm_(error, self.ones, alpha=self.factor)

    def watch(self, inputs: Tensor) -> Callable[[], Tensor]:
        """A function that gives the logits of `inputs` as the descent stands when it is called."""
        return lambda: self.network.logits(inputs)

    def state(self) -> dict[str, Tensor]:
        """The live tensors that the steps change."""
        return self.network.tensors()

    def finish(self) -> Perceptron:
        """Bring the network's weights up to date, and return it."""
        return self.network


class GramDescent(Descent):
    """The same descent on one fixed batch, at a cost that does not grow with the features.

    Every change to the first layer is a combination of the rows. So the layer's sums can be moved through the rows'
    inner products, and its weights once, at the end.
    """

    def __init__(self, network: Perceptron, rate: float, inputs: Tensor) -> None:
        super().__init__(network, rate, len(inputs))
        self.inputs = inputs
        self.gram = self._products(inputs)
        self.sums = network.first_layer(inputs)
        self.errors = torch.zeros_like(self.sums)

    def _products(self, others: Tensor) -> Tensor:
        return (self.inputs @ others.T).add_(1)  # the bias is a weight on a constant input

    def step(self, inputs: Tensor, targets: Tensor) -> None:
        """Take one step on all rows, by updating the first layer's sums instead of its weights."""
        error = self._train_later_layers(self.sums, targets)
        self.sums.addmm_(error, self.gram, alpha=self.factor)
        self.errors += error

    def watch(self, inputs: Tensor) -> Callable[[], Tensor]:
        """A function that gives the current logits of `inputs`."""
        if inputs is self.inputs:
            return lambda: self.network.onward(self.sums)[-1].T
        start, products = self.network.first_layer(inputs), self._products(inputs)
        return lambda: self.network.onward(torch.addmm(start, self.errors, products, alpha=self.factor))[-1].T

    def state(self) -> dict[str, Tensor]:
        """The weights, and the first layer's pending update."""
        return super().state() | {"sums": self.sums, "errors": self.errors}

    def finish(self) -> Perceptron:
        """Apply the pending update to the first layer, and return the network."""
        self._update(0, self.errors, self.inputs)
        self.errors.zero_()
        return self.network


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
        """The class probabilities of rows of features."""
        if self.moments is not None:
            features = (features - self.moments[0]) / self.moments[1]
        network = Perceptron.of({name: getattr(self, name) for name in self.names}, self.activation)
        return network.logits(features).softmax(1)
