"""A convolutional network trained from scratch."""

import math
from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np

from evolab.data.rows import Samples
from evolab.devices import resolve_device
from evolab.learners.base import Table, Training
from evolab.learners.network import NetworkLearner
from evolab.nets.architectures import WIDTHS, build, check_architecture
from evolab.nets.blueprint import Blueprint
from evolab.nets.recipes import RECIPES

if TYPE_CHECKING:
    from torch import nn

    from evolab.nets.training import Watch

WHITENING_PIXELS = 2**20


class CNN(NetworkLearner):
    """A convolutional network trained from scratch. None takes the recipe's or the architecture's value.

    `architecture` is one of evolab's, "timm:NAME", or "package.module:Class", which is called as
    `Class(channels, classes)`. `size` caps the longer side of the images. `snapshots` trains that many cosine
    cycles within the same epochs, and predicts the mean of the networks at their ends.
    """

    # True in a model from a format-1 file, where a module that ends in a softmax was trained under a second one.
    outputs_read_as_logits_ = False

    def __init__(
        self,
        architecture: str = "small",
        width: int | None = None,
        size: int | None = None,
        recipe: str = "modern",
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        flip: bool | None = None,
        flip_average: bool = False,
        snapshots: int = 1,
        mixed_precision: bool = True,
        device: str = "auto",
        random_state: int | None = None,
    ) -> None:
        self.architecture = architecture
        self.width = width
        self.size = size
        self.recipe = recipe
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.flip = flip
        self.flip_average = flip_average
        self.snapshots = snapshots
        self.mixed_precision = mixed_precision
        self.device = device
        self.random_state = random_state

    def check_parameters(self) -> None:
        check_architecture(self.architecture, self.width)
        super().check_parameters()

    def _architecture(self) -> str:
        return self.architecture

    def _network(self, blueprint: Blueprint) -> "nn.Module":
        from evolab.nets.layers import Scaled

        blueprint = replace(blueprint, outputs_read_as_logits=self.outputs_read_as_logits_)
        return Scaled(build(self.architecture, blueprint), RECIPES[self.recipe].centred)

    def _prime(self, network: Any, samples: Samples) -> None:
        import torch

        from evolab.nets.inference import as_inputs

        if self.architecture == "airbench":
            stride = math.ceil(math.prod(samples.shape[:3]) / WHITENING_PIXELS)
            images = torch.from_numpy(np.array(samples[::stride]))
            network.network[0].fit(network.scale(as_inputs(images)))

    def _fit(self, training: Training) -> None:
        self.outputs_read_as_logits_ = False
        # An imported network may read values on the host or draw in Python, which a CUDA graph would not replay.
        _, watch = self._train(training, capturable=self.architecture in WIDTHS)
        if watch and self.snapshots > 1 and not self._diverged():
            self.tables_["ensemble_size"] = self._accuracy_by_members(watch)

    def _accuracy_by_members(self, watch: "Watch") -> Table:
        from evolab.nets.inference import probabilities

        device = resolve_device(self.device)
        each = [probabilities([one], watch.samples, device, self.flip_average) for one in self._fitted_networks(device)]
        members = list(range(1, self.snapshots + 1))
        accuracies = [float(watch.score(np.mean(each[:count], axis=0))["test_accuracy"]) for count in members]
        return {"members": members, "test_accuracy": accuracies}
