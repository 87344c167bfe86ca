"""A multilayer perceptron on pooled pixels, trained by plain gradient descent (Gao Tao's dog-breed classifier)."""

import math
from dataclasses import dataclass
from itertools import pairwise
from numbers import Integral
from typing import TYPE_CHECKING, Any

import numpy as np

from evolab.data.rows import Samples, chunks
from evolab.devices import DEVICES, resolve_device
from evolab.errors import InputError
from evolab.learners.base import Learner, Training
from evolab.learners.features import DEFAULT_SIZES, POOLINGS, Features
from evolab.nets.size import Size
from evolab.parameters import check_choice, check_count, check_number

if TYPE_CHECKING:
    from torch import nn

    from evolab.learners.mlp.feature_rows import FeatureRows
    from evolab.learners.mlp.perceptron import Perceptron
    from evolab.nets.checkpoint import Checkpoint

BIAS = 0.1
LEAST_HIDDEN = 16  # sqrt(inputs * classes) leaves a narrow table too few units to learn with
# One seed gives each purpose its own stream, so that variants differ only where they are meant to.
WEIGHTS, MOMENTS, DESCENT, SEARCH = range(10, 14)


@dataclass(repr=False, eq=False)
class MLP(Learner):
    """The learner "mlp": a multilayer perceptron on pooled pixels. The defaults are those of Gao Tao's paper.

    Parameters:
        features (default 'pooled'): "pixels", "pooled" grey pixels, or the name or path of a pretrained backbone. A
            feature table is used as it is.
        size (default None): Larger images are shrunk to this longer side. None means 32 for "pixels", 121 for "pooled",
            and a backbone's own size.
        pooling (default 'max'): How "pooled" features reduce each window: "max", "min" or "mean".
        kernel (default 3): The side of a pooling window.
        stride (default 3): The step between pooling windows.
        padding (default 0): How many pixels are added on each side before pooling, by repeating the edge.
        hidden (default None): The width of the hidden layer, or a list of widths. None means sqrt(inputs * classes),
            and at least 16.
        activation (default 'sigmoid'): "sigmoid", "tanh" or "relu". On pixels, use "relu" together with init="glorot".
        init (default 'normal'): "normal" draws the weights from N(0, 1), "zero" does the same but sets the output
            matrix to zero, and "glorot" uses a deviation of sqrt(2 / (inputs + outputs)). Biases start at 0.1.
        learning_rate (default 0.1): The rate of plain gradient descent on the mean cross-entropy.
        steps (default 1000): The number of gradient steps.
        batch_size (default None): How many rows each step draws afresh. None means all rows if there are at most 1,000,
            and otherwise 256.
        device (default 'auto'): "cpu", "cuda" or "mps"; "auto" takes a GPU if there is one.
        random_state (default None): The seed. With None, each fit draws its own.

    Attributes:
        start_loss_: The training loss before the first gradient step.
        tables_: "training" holds the loss and accuracy at about 40 steps.
    """

    features: str = "pooled"
    size: int | None = None
    pooling: str = "max"
    kernel: int = 3
    stride: int = 3
    padding: int = 0
    hidden: int | list[int] | None = None
    activation: str = "sigmoid"
    init: str = "normal"
    learning_rate: float = 0.1
    steps: int = 1000
    batch_size: int | None = None
    device: str = "auto"

    def check_parameters(self) -> None:
        """Check the settings of the features, the layers and the gradient descent."""
        if not isinstance(self.features, str):
            raise InputError(f"features must be 'pixels', 'pooled' or a backbone's name, not {self.features!r}.")
        check_count("size", self.size, optional=True)
        check_choice("pooling", self.pooling, POOLINGS)
        check_count("kernel", self.kernel)
        check_count("stride", self.stride)
        check_count("padding", self.padding, least=0)
        if self.hidden is not None:
            for width in self._hidden_widths() or [self.hidden]:
                check_count("hidden", width)
        check_choice("activation", self.activation, ("sigmoid", "tanh", "relu"))
        check_choice("init", self.init, ("normal", "zero", "glorot"))
        check_number("learning_rate", self.learning_rate)
        check_count("steps", self.steps, least=0)
        check_count("batch_size", self.batch_size, optional=True)
        check_choice("device", self.device, DEVICES)
        if isinstance(self.random_state, Integral):
            check_count("random_state", self.random_state, least=0)

    def _hidden_widths(self) -> list[Any]:
        return list(self.hidden) if isinstance(self.hidden, list | tuple) else [self.hidden]

    def _fit(self, training: Training) -> None:
        import torch

        from evolab.learners.mlp.descent import descend
        from evolab.learners.mlp.feature_rows import FeatureRows, RowSampler
        from evolab.nets.checkpoint import Checkpoint

        device, monitor, samples = resolve_device(self.device), training.monitor, training.samples
        inputs = self._fitted_inputs(training, device)
        test = FeatureRows(monitor.samples, self.features_, device).standardise(self.moments_) if monitor else None

        checkpoint = Checkpoint(monitor.checkpoint if monitor else None)
        batches = RowSampler(len(samples), self.batch_size, (training.seed, DESCENT))
        with torch.no_grad():
            network, scales = self._random_network(inputs.width, training, device)
            search_operations = self._improve_start(network, scales, inputs, training, checkpoint)
            rate, labels = float(self.learning_rate), training.labels
            curve = descend(network, inputs, labels, batches, rate, self.steps, monitor, test, checkpoint)
        self.weights_ = {name: tensor.cpu().numpy() for name, tensor in network.tensors().items()}
        self.tables_["training"] = curve
        self.start_loss_ = curve["train_loss"][0]
        own = self._size(self.features_, len(samples), training.classes)
        self.size_ = own + Size(training_operations=search_operations)

    def planned_size(self, sample_shape: Any, rows: int, classes: int) -> Size:
        """The `size_` that a fit on `rows` samples of `sample_shape` would have."""
        self.check_parameters()
        blank = np.zeros((1, *sample_shape), np.uint8 if len(sample_shape) > 1 else np.float32)
        return self._size(self._features(blank), rows, classes)

    def _size(self, features: Features, rows: int, classes: int) -> Size:
        from evolab.learners.mlp.feature_rows import RowSampler

        shapes, shared = self._shapes(math.prod(features.shape_), classes), features.size_
        products, biases = sum(below * above for below, above in shapes), sum(above for _, above in shapes)
        descent_operations = 3 * products * int(RowSampler(rows, self.batch_size, (0, DESCENT)).size * self.steps)
        return Size(
            shared.parameters + products + biases,
            shared.operations + products,
            shared.operations * rows + descent_operations,
        )

    def _shapes(self, features: int, classes: int) -> list[tuple[int, int]]:
        """The numbers of inputs and outputs of each layer."""
        default = max(LEAST_HIDDEN, round(math.sqrt(features * classes)))
        hidden = [default] if self.hidden is None else self._hidden_widths()
        return list(pairwise(map(int, [features, *hidden, classes])))

    def _features(self, samples: Samples) -> Features:
        pooling = self.pooling, self.kernel, self.stride, self.padding
        return Features(self.features, self.size, *pooling, self.device).fit(samples)

    def _fitted_inputs(self, training: Training, device: str) -> "FeatureRows":
        from evolab.learners.mlp.feature_rows import FeatureRows

        samples = training.samples
        self.features_ = self._features(samples)
        inputs = FeatureRows(samples, self.features_, device)
        pixels = samples.ndim > 2 and self.features in DEFAULT_SIZES
        self.moments_ = None if pixels else inputs.measure((training.seed, MOMENTS))
        return inputs.standardise(self.moments_)

    def _random_network(self, features: int, training: Training, device: str) -> tuple["Perceptron", list[float]]:
        """The starting network, and each layer's standard deviation. Every `init` scales the same draws."""
        import torch

        from evolab.learners.mlp.perceptron import ACTIVATIONS, Perceptron

        shapes = self._shapes(features, training.classes)
        if self.init == "glorot":
            scales = [math.sqrt(2 / (below + above)) for below, above in shapes]
        elif self.moments_ is None:
            scales = [1.0] * len(shapes)
        else:  # the paper's N(0, 1) is for pixels; on standardised inputs it would saturate every unit
            scales = [1 / math.sqrt(below) for below, _ in shapes]
        stream = np.random.default_rng([training.seed, WEIGHTS])
        draws = [torch.from_numpy(stream.standard_normal(shape[::-1], np.float32)) for shape in shapes]
        weights = [draw.mul_(scale).to(device) for draw, scale in zip(draws, scales, strict=True)]
        if self.init == "zero":
            weights[-1].zero_()
        biases = [weight.new_full((len(weight), 1), BIAS) for weight in weights]
        return Perceptron(weights, biases, ACTIVATIONS[self.activation]), scales

    def _improve_start(
        self,
        network: "Perceptron",
        scales: list[float],
        inputs: "FeatureRows",
        training: Training,
        checkpoint: "Checkpoint",
    ) -> int:
        """Lets a subclass change `network` before the descent. Returns the multiply-adds that it spent."""
        return 0

    def _head(self) -> "nn.Module":
        """Features to probabilities."""
        from evolab.learners.mlp.perceptron import PerceptronModule

        return PerceptronModule(self.weights_, self.activation, self.moments_)

    def _predict_proba(self, samples: Samples) -> np.ndarray:
        import torch

        # In double precision, a row's result does not depend on the rows that come with it.
        head = self._head().double()
        tables = (torch.from_numpy(self.features_.transform(chunk)).double() for chunk in chunks(samples))
        return np.concatenate([head(table).numpy() for table in tables])

    def torch_module(self) -> "nn.Module":
        """uint8 images (N, H, W, C), or the rows of a feature table, to probabilities."""
        from torch import nn

        from evolab.learners.torch_modules import features_module, with_priors

        return with_priors(nn.Sequential(features_module(self.features_, self.sample_shape_), self._head()), self)
