"""The network that is evolved. An "mlp" or a "cnn" builds it and reads its inputs, and later predicts with it."""

from collections.abc import Callable
from itertools import pairwise
from typing import Any

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _NormBase

from evolab.data.rows import Samples
from evolab.learners.base import Training
from evolab.learners.mlp.feature_rows import FeatureRows, RowSampler
from evolab.learners.mlp.mlp import MLP, MOMENTS
from evolab.learners.networks.cnn import CNN
from evolab.learners.neuroevolution.fitness import Inputs
from evolab.nets.batches import resized
from evolab.nets.inference import BATCH_PIXELS, as_inputs
from evolab.nets.size import Size
from evolab.nets.state import placed, seeded, weights_of

ACTIVATION_LAYERS: dict[str, Callable[[], nn.Module]] = {"relu": nn.ReLU, "tanh": nn.Tanh, "sigmoid": nn.Sigmoid}
PIXEL_DEVIATION = 0.25  # about that of pixels from 0 to 1; each pixel's own would blow up those that are seldom lit
NORM_PIXELS, LEAST_NORM_ROWS = 2**19, 16
TABLE_ROWS = 2048  # in one pass


class Body:
    """A new network in eval mode, for the data of `training`.

    Attributes:
        model: The learner that holds the weights once `keep` is called.
        network: From inputs to logits.
        inputs: The `Inputs` of the training rows.
        rows: How many rows one pass of the network may take.
        shared: The `Size` of a backbone that comes before the network.
        shape: The height and width at which images are read, or None for a feature table.
    """

    network: nn.Module
    inputs: Inputs
    rows = TABLE_ROWS
    shared = Size()
    shape: tuple[int, int] | None = None

    def __init__(self, model: Any, training: Training, device: str) -> None:
        self.model, self.device = model, device
        model.classes_, model.sample_shape_ = np.arange(training.classes), list(map(int, training.samples.shape[1:]))

    def inputs_of(self, samples: Samples) -> Inputs:
        """The `Inputs` of other samples."""
        raise NotImplementedError

    def keep(self) -> None:
        """Give `model` the weights that the network has now."""
        raise NotImplementedError

    def logits(self, inputs: Tensor) -> Tensor:
        """The network's logits, in bounded memory. It gets copies, since it may write into its input."""
        return torch.cat([self.network(part.clone()) for part in inputs.split(self.rows)])

    def logits_of(self, inputs: Inputs, rows: np.ndarray) -> Tensor:
        """The logits of `rows`, which are read a few at a time."""
        return torch.cat([self.logits(inputs(rows[at : at + self.rows])) for at in range(0, len(rows), self.rows)])


class PerceptronBody(Body):
    """A multilayer perceptron on centred pixels, or on standardised features."""

    def __init__(self, model: MLP, training: Training, device: str) -> None:
        super().__init__(model, training, device)
        table = model._fitted_inputs(training, device)
        if model.moments_ is None:
            model.moments_ = table.measure((training.seed, MOMENTS))
            model.moments_[1] = PIXEL_DEVIATION
            table.standardise(model.moments_)
        self.inputs, self.shared = table.__getitem__, model.features_.size_
        if training.samples.ndim > 2:
            self.shape = model.features_.input_shape(training.samples.shape[1:])
        with seeded(training.seed):
            self.layers = [
                nn.Linear(*pair) for pair in pairwise([table.width, *model._hidden_widths(), training.classes])
            ]
        hidden = [part for layer in self.layers[:-1] for part in (layer, ACTIVATION_LAYERS[model.activation]())]
        self.network = nn.Sequential(*hidden, self.layers[-1]).to(device).eval()

    def inputs_of(self, samples: Samples) -> Inputs:
        """The standardised features of other samples."""
        return FeatureRows(samples, self.model.features_, self.device).standardise(self.model.moments_).__getitem__

    def keep(self) -> None:
        """Give the MLP these weights, with its biases as columns."""
        self.model.weights_ = {
            f"{kind}{number}": array.reshape(len(array), -1)
            for number, layer in enumerate(self.layers)
            for kind, array in weights_of(layer).items()
        }


class ArchitectureBody(Body):
    """Any architecture of "cnn". Its norms keep the statistics that they measure here, on the first weights.

    Following the weights would hide from the search what a change does once the statistics have moved with it.
    """

    def __init__(self, model: CNN, training: Training, device: str) -> None:
        super().__init__(model, training, device)
        blueprint = model._fitted_blueprint()
        self.shape, pixels = blueprint.shape, blueprint.shape[0] * blueprint.shape[1]
        samples, network = resized(training.samples, self.shape), model._built(blueprint, training.seed)
        model._prime(network, samples)
        self.network, self.inputs = placed(network, device).eval(), self.inputs_of(samples)
        self.rows = max(1, BATCH_PIXELS[device] // pixels)
        rows = RowSampler(len(samples), max(LEAST_NORM_ROWS, NORM_PIXELS // pixels), (training.seed, MOMENTS))[0]
        if norms := [layer for layer in network.modules() if isinstance(layer, _NormBase)]:
            for layer in norms:
                layer.train().momentum = 1.0
            with seeded(training.seed, device):
                self.network(self.inputs(rows))
            self.network.eval()

    def inputs_of(self, samples: Samples) -> Inputs:
        """Other images, at the network's size."""
        images = resized(samples, self.model._fitted_blueprint().shape)
        return lambda rows: as_inputs(torch.from_numpy(np.array(images[rows])).to(self.device))

    def keep(self) -> None:
        """Give the CNN these weights, as its only snapshot."""
        self.model.weights_ = [weights_of(self.network)]
