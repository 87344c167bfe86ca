"""What learners do in numpy around their networks, as torch modules, so that an exported model carries it too."""

from collections.abc import Sequence

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor, nn
from torch.nn import functional

from evolab.data.balancing import TINY
from evolab.learners.features import LUMA, Features
from evolab.nets.resizing import PillowResize


def features_module(features: Features, sample_shape: Sequence[int]) -> nn.Module:
    """Maps samples of `sample_shape` to the (N, F) table of the fitted `features`."""
    if len(sample_shape) == 1:
        return nn.Identity()
    if features.backbone_ is not None:
        return features.backbone_.torch_module(sample_shape)
    return _Pixels(features, tuple(sample_shape))


class _Pixels(nn.Module):
    def __init__(self, features: Features, sample_shape: tuple[int, ...]) -> None:
        super().__init__()
        shape = features.input_shape(sample_shape)
        self.resize = PillowResize(sample_shape[:2], shape)
        self.pooling = features.pooling if features.kind == "pooled" else None
        self.kernel, self.stride, self.padding = features.kernel, features.stride, features.padding
        self.luma: Tensor
        self.register_buffer("luma", torch.tensor(LUMA if sample_shape[2] == 3 else [1.0]).view(-1, 1, 1))

    def forward(self, images: Tensor) -> Tensor:
        pixels = self.resize(images.permute(0, 3, 1, 2).float()) / 255
        if self.pooling is None:
            return pixels.permute(0, 2, 3, 1).flatten(1)
        grey = functional.pad((pixels * self.luma).sum(1, keepdim=True), [self.padding] * 4, mode="replicate")
        if self.pooling == "mean":
            return functional.avg_pool2d(grey, self.kernel, self.stride).flatten(1)
        sign = 1 if self.pooling == "max" else -1
        return sign * functional.max_pool2d(sign * grey, self.kernel, self.stride).flatten(1)


class Divided(nn.Module):
    """A classifier whose probabilities are divided by the priors that it has learned."""

    priors: Tensor

    def __init__(self, classifier: nn.Module, priors: np.ndarray) -> None:
        super().__init__()
        self.classifier = classifier
        self.register_buffer("priors", torch.from_numpy(priors.clip(min=TINY)).float())

    def forward(self, samples: Tensor) -> Tensor:
        """The classifier's probabilities, divided by the priors and normalised again."""
        odds = self.classifier(samples) / self.priors
        return odds / odds.sum(1, keepdim=True)


class Tempered(nn.Module):
    """A classifier whose log probabilities are divided by a temperature."""

    def __init__(self, classifier: nn.Module, temperature: float, floor: float) -> None:
        super().__init__()
        self.classifier, self.temperature, self.floor = classifier, temperature, floor

    def forward(self, samples: Tensor) -> Tensor:
        """The classifier's probabilities at that temperature."""
        return (self.classifier(samples).clamp(min=self.floor).log() / self.temperature).softmax(1)


def with_priors(classifier: nn.Module, learner: object) -> nn.Module:
    """`classifier` in eval mode, deciding as the fitted `learner` does."""
    priors = getattr(learner, "priors_", None)
    return (classifier if priors is None else Divided(classifier, priors)).eval()


class Normalise(nn.Module):
    """Subtracts `mean` from (N, C, H, W) and divides by `std`. Each is one number, or one for each channel."""

    mean: Tensor
    std: Tensor

    def __init__(self, mean: ArrayLike, std: ArrayLike) -> None:
        super().__init__()
        for name, value in (("mean", mean), ("std", std)):
            self.register_buffer(name, torch.from_numpy(np.array(value, np.float32)).view(1, -1, 1, 1))

    def forward(self, inputs: Tensor) -> Tensor:
        """The scaled pixels. Three means spread grey over three channels."""
        return (inputs - self.mean) / self.std


class Spread(nn.Module):
    """Puts logits into the `columns` of a wider table, in which the other `classes` have no chance."""

    sources: Tensor

    def __init__(self, columns: np.ndarray, classes: int) -> None:
        super().__init__()
        sources = np.full(classes, len(columns))
        sources[columns] = np.arange(len(columns))
        self.register_buffer("sources", torch.from_numpy(sources))

    def forward(self, logits: Tensor) -> Tensor:
        """The logits (N, classes)."""
        return functional.pad(logits, (0, 1), value=-torch.inf)[:, self.sources]
