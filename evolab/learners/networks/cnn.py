"""A convolutional network trained from scratch."""

from copy import copy
from dataclasses import KW_ONLY, dataclass, replace
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from evolab.errors import InputError
from evolab.learners.base import Training
from evolab.learners.networks.network import NetworkLearner
from evolab.nets.architectures.blueprint import Blueprint
from evolab.nets.architectures.by_name import build_network, check_arguments, is_own_module, own_arguments
from evolab.nets.recipes import RECIPES, Recipe
from evolab.parameters import check_choice, check_count, check_number

if TYPE_CHECKING:
    from torch import nn


@dataclass(repr=False, eq=False)
class CNN(NetworkLearner):
    """The learner "cnn": a convolutional network that is trained from scratch.

    Parameters:
        architecture (default 'small'): "small", "lenet5", "lenet5_simple", "mobilenet_v1", "resnet18" (also 34, 50, 101
            and 152), "vgg16", "dla34", "airbench", "timm:NAME", or "package.module:Class", which is called as
            Class(channels, classes).
        arguments (default None): Further arguments for your own class, by name. `evolab.learner`, `set_params` and a
            study also take each of them like a parameter, unless "cnn" has a parameter of that name.
        width (default None): The number of base channels. Parameters and operations grow about as its square. None
            takes the architecture's.
        depth (default None): The number of convolutions in "small", from 3. None means 4. Your own class gets
            it as an argument, as it does `width`.
        size (default None): Larger images are shrunk to this longer side, and none is enlarged. None means 32, or 224
            for timm's networks and your own.
        snapshots (default 1): Split the epochs into this many cosine cycles, and predict the mean of the networks at
            their ends.
        recipe (default 'modern'): The optimiser, schedule and augmentation: "modern", "airbench", "lenet_tutorial",
            "fashion_mobilenet", "fashion_resnet", "fashion_vgg", "fashion_dla", "boosting_paper" or "transfer_paper".
        epochs (default None): The number of passes over the training images. None takes the recipe's.
        batch_size (default None): The number of images in a step. None takes the recipe's.
        learning_rate (default None): The highest rate of the schedule. None takes the recipe's.
        weight_decay (default None): The strength of the weight decay. None takes the recipe's.
        label_smoothing (default None): The share of each label that is spread over all classes. None takes the
            recipe's.
        shift (default None): Training images move by up to this many pixels. None takes the recipe's.
        smallest_crop (default None): Training images are cropped to at least this share of each side, and resized back.
            None takes the recipe's.
        jitter (default None): Their brightness, contrast and saturation vary by up to this share. None takes the
            recipe's.
        flip (default None): Whether to mirror half of the training images. None follows the recipe, unless a test of
            the training images finds that mirroring may change their labels.
        flip_average (default False): Predict the mean over an image and its mirror image, at twice the operations.
        mixed_precision (default True): Train in bfloat16 where that is faster. Predictions are always float32.
        device (default 'auto'): "cpu", "cuda" or "mps"; "auto" takes a GPU if there is one.
        random_state (default None): The seed. With None, each fit draws its own.

    Attributes:
        tables_: "training" holds the loss, accuracy and seconds of each epoch, and "input" the size of the images and
            whether they were mirrored.
    """

    # True in a model from a format-1 file, where a module that ends in a softmax was trained under a second one.
    outputs_read_as_logits_ = False
    learns_targets = True

    architecture: str = "small"
    _: KW_ONLY
    arguments: dict[str, Any] | None = None
    depth: int | None = None
    snapshots: int = 1
    weight_decay: float | None = None
    label_smoothing: float | None = None
    shift: int | None = None
    smallest_crop: float | None = None
    jitter: float | None = None

    def check_parameters(self) -> None:
        """Check the depth, the changes to the recipe, and the settings that all networks share."""
        super().check_parameters()
        own = is_own_module(self.architecture)
        check_count("depth", self.depth, least=1 if own else 3, optional=True)
        if self.depth is not None and self.architecture != "small" and not own:
            raise InputError(f"Architecture {self.architecture!r} has a fixed depth. Leave depth out.")
        sizes = {name: getattr(self, name) for name in ("width", "depth") if own and getattr(self, name)}
        if arguments := self._arguments() | sizes:
            check_arguments(self.architecture, arguments)
        check_number("weight_decay", self.weight_decay, optional=True)
        check_number("label_smoothing", self.label_smoothing, high=1, optional=True)
        check_count("shift", self.shift, least=0, optional=True)
        check_number("smallest_crop", self.smallest_crop, 0.05, 1, optional=True)
        check_number("jitter", self.jitter, high=1, optional=True)

    def snapshot_probabilities(self, X: Any) -> list[np.ndarray]:
        """What `predict_proba` would give with each snapshot alone."""
        single, votes = copy(self), []
        for weights in self.weights_:
            single.weights_ = [weights]
            votes.append(single.predict_proba(X))
        return votes

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """The parameters, and with `deep` the arguments of your own module too."""
        parameters = super().get_params(deep)
        if not deep or not is_own_module(self.architecture):
            return parameters
        return own_arguments(self.architecture) | self._arguments() | parameters

    def set_params(self, **parameters: Any) -> Self:
        """Change parameters, and arguments of your own module."""
        own = self.get_params(deep=False)
        super().set_params(**{name: value for name, value in parameters.items() if name in own})
        further = {name: value for name, value in parameters.items() if name not in own}
        kind = self.architecture if is_own_module(self.architecture) else "cnn"
        for name in further:
            check_choice(f"{kind} parameter", name, self.get_params())
        if further:
            self.arguments = self._arguments() | further
        return self

    def _recipe(self, rows: int) -> Recipe:
        def given(*names: str) -> dict[str, Any]:
            return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

        recipe = super()._recipe(rows)
        augmentation = replace(recipe.augmentation, **given("shift", "smallest_crop", "jitter"))
        return replace(recipe, augmentation=augmentation, **given("weight_decay", "label_smoothing"))

    def _arguments(self) -> dict[str, Any]:
        if not isinstance(self.arguments, dict | None):
            raise InputError(f"arguments must map names to values, not {self.arguments!r}.")
        return self.arguments or {}

    def _architecture(self) -> str:
        return self.architecture

    def _network(self, blueprint: Blueprint) -> "nn.Module":
        from evolab.nets.architectures.layers import Scaled

        blueprint = replace(
            blueprint, depth=self.depth, arguments=self.arguments, outputs_read_as_logits=self.outputs_read_as_logits_
        )
        return Scaled(build_network(self.architecture, blueprint), RECIPES[self.recipe].centred)

    def _fit(self, training: Training) -> None:
        self.outputs_read_as_logits_ = False
        self._train(training)
