"""What the learners that train a network from scratch share. torch is imported only once there is work for it."""

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any
from weakref import WeakKeyDictionary

import numpy as np
from sklearn.utils.validation import check_is_fitted

from evolab.data.mirroring import mirroring_keeps_labels
from evolab.data.resize import resize, shrunk_shape
from evolab.data.rows import Samples, chunks
from evolab.devices import DEVICES, resolve_device
from evolab.errors import InputError
from evolab.learners.base import Learner, Training, input_table
from evolab.nets.architectures.blueprint import Blueprint
from evolab.nets.architectures.by_name import ARCHITECTURES, EXTERNAL, Architecture, check_architecture, own_arguments
from evolab.nets.monitor import Monitor
from evolab.nets.recipes import RECIPES, Recipe
from evolab.nets.size import Size
from evolab.parameters import check_choice, check_count, check_flag, check_number

if TYPE_CHECKING:
    from torch import nn

FIRST_WIDTH = 32  # where matching starts for a user's module that has no usual width
# Fitted attributes hold plain data only, so the networks that were built from them are kept here.
_ready: "WeakKeyDictionary[NetworkLearner, tuple[list, str, list]]" = WeakKeyDictionary()


@dataclass(kw_only=True, repr=False, eq=False)
class NetworkLearner(Learner):
    """A network that is trained from scratch. A subclass gives `_architecture`, `_network` and `_fit`."""

    needs_images = True
    width: int | None = None
    size: int | None = None
    recipe: str = "modern"
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    flip: bool | None = None
    flip_average: bool = False
    mixed_precision: bool = True
    device: str = "auto"
    snapshots = 1

    def check_parameters(self) -> None:
        """Check the settings that all networks share."""
        for name in ("width", "size", "epochs"):
            check_count(name, getattr(self, name), optional=True)
        check_count("batch_size", self.batch_size, least=2, optional=True)
        check_count("snapshots", self.snapshots)
        check_number("learning_rate", self.learning_rate, optional=True)
        check_choice("recipe", self.recipe, RECIPES)
        check_choice("device", self.device, DEVICES)
        check_flag("flip", self.flip, optional=True)
        check_flag("flip_average", self.flip_average)
        check_flag("mixed_precision", self.mixed_precision)
        check_architecture(self._architecture(), self.width, self.recipe)
        if self.epochs is not None and self.epochs < self.snapshots:
            raise InputError(f"snapshots = {self.snapshots} needs at least as many epochs, not {self.epochs}.")

    def planned_size(self, sample_shape: Any, rows: int, classes: int) -> Size:
        """The `size_` that a fit on `rows` images of `sample_shape` (H, W, C) would have."""
        self.check_parameters()
        blueprint = self._blueprint(sample_shape, classes)
        return self._size(self._built(blueprint), blueprint, self._trained_rows(rows))

    def _budget(self, parameter: str, rows: int) -> int:
        return self._recipe(rows).epochs

    def _match_start(self, parameter: str) -> int:
        if parameter == "epochs":
            return self.snapshots
        width, own = self.width or self._declared().width, own_arguments(self._architecture())
        if not width and "width" in own:
            width = own["width"] if isinstance(own["width"], int) and own["width"] > 0 else FIRST_WIDTH
        if not width:
            raise InputError(
                f"Architecture {self._architecture()!r} has no width to adjust. Match on 'compute' instead."
            )
        return width

    def activation_maps(self, images: Any) -> dict[str, np.ndarray]:
        """Channel means (N, h, w) of an "early", a "middle" and a "late" layer, for a handful of images."""
        import torch

        from evolab.learners.networks.activations import activation_maps
        from evolab.nets.inference import as_inputs

        check_is_fitted(self)
        small = resize(np.array(self._checked(images, reset=False)), self._fitted_blueprint().shape)
        return activation_maps(self._fitted_networks("cpu")[-1], as_inputs(torch.from_numpy(small)))

    def torch_module(self) -> "nn.Module":
        """uint8 images (N, H, W, C) to probabilities, in eval mode on the CPU."""
        from evolab.learners.torch_modules import with_priors
        from evolab.nets.inference import ImageClassifier
        from evolab.nets.resizing import PillowResize

        check_is_fitted(self)
        shrink = PillowResize(self.sample_shape_[:2], self._fitted_blueprint().shape)
        return with_priors(ImageClassifier(self._fitted_networks("cpu"), shrink, self.flip_average), self)

    def _architecture(self) -> str:
        raise NotImplementedError

    def _network(self, blueprint: Blueprint) -> "nn.Module":
        raise NotImplementedError

    def _declared(self) -> Architecture:
        return ARCHITECTURES.get(self._architecture(), EXTERNAL)

    def _prime(self, network: Any, samples: Samples) -> None:
        """Set the weights that come from the training images instead of from gradients."""
        import torch

        from evolab.nets.inference import as_inputs

        if pixels := self._declared().priming_pixels:
            stride = math.ceil(math.prod(samples.shape[:3]) / pixels)
            network.network.prime(network.scale(as_inputs(torch.from_numpy(np.array(samples[::stride])))))

    def _trained_rows(self, rows: int) -> int:
        return rows

    def _predict_proba(self, samples: Samples) -> np.ndarray:
        from evolab.nets.inference import probabilities

        device, shape = resolve_device(self.device), self._fitted_blueprint().shape
        networks = self._ready_predictors(device)
        parts = [probabilities(networks, resize(chunk, shape), device, self.flip_average) for chunk in chunks(samples)]
        return np.concatenate(parts)

    def _ready_predictors(self, device: str) -> list:
        """Building a network takes longer than predicting an image, so it is kept while nothing changes."""
        settings = repr((device, self.get_params(deep=False)))
        weights, built_for, predictors = _ready.get(self, (None, "", []))
        if weights is not self.weights_ or built_for != settings:
            predictors = self._predictors(device)
            _ready[self] = self.weights_, settings, predictors
        return predictors

    def _predictors(self, device: str) -> list:
        return self._fitted_networks(device)

    def _train(self, training: Training, **options: Any) -> tuple["nn.Module", Monitor | None]:
        """Train a new network, and set `weights_` (one entry a snapshot), `size_` and the training table."""
        from evolab.nets.batches import resized
        from evolab.nets.training import train

        device, blueprint, rows = resolve_device(self.device), self._fitted_blueprint(), len(training.labels)
        network = self._built(blueprint, training.seed)
        self.size_ = self._size(network, blueprint, rows)
        monitor = training.monitor
        if monitor:
            monitor = replace(monitor, samples=resized(monitor.samples, blueprint.shape))
        samples = resized(training.samples, blueprint.shape)
        self._prime(network, samples)
        recipe = self._recipe(rows)
        if self.flip is None:
            recipe = with_safe_flips(recipe, samples, training)
        self.tables_["input"] = input_table(blueprint.shape, recipe.augmentation.flip)
        options |= {"capturable": self._declared().capturable, "flip_average": self.flip_average}
        targets = training.labels if training.targets is None else training.targets
        log = train(network, samples, targets, recipe, training.seed, device, monitor, **options)
        self.weights_ = log.snapshots
        self.tables_["training"] = thinned(log.curves)
        return network, monitor

    def _diverged(self) -> bool:
        return not math.isfinite(self.tables_["training"]["train_loss"][-1])

    def _recipe(self, rows: int) -> Recipe:
        recipe = replace(RECIPES[self.recipe], mixed_precision=self.mixed_precision)
        return recipe.for_data(rows, self.epochs, self.batch_size, self.learning_rate, self.flip, self.snapshots)

    def _blueprint(self, sample_shape: Any, classes: int) -> Blueprint:
        if len(sample_shape) != 3:
            raise InputError(f"{type(self).__name__} needs images (N, height, width, channels), not a feature table.")
        shape = shrunk_shape(sample_shape, self.size or self._declared().size)
        width = self.width or self._declared().width
        return Blueprint(shape, sample_shape[2], classes, width, RECIPES[self.recipe].article_layout)

    def _fitted_blueprint(self) -> Blueprint:
        return self._blueprint(self.sample_shape_, len(self.classes_))

    def _built(self, blueprint: Blueprint, seed: int = 0) -> "nn.Module":
        from evolab.nets.state import seeded

        with seeded(seed):
            return self._network(blueprint)

    def _fitted_networks(self, device: str) -> list["nn.Module"]:
        from evolab.nets.state import load_weights, placed

        networks = [self._built(self._fitted_blueprint()) for _ in self.weights_]
        for network, weights in zip(networks, self.weights_, strict=True):
            load_weights(network, weights)
        return [placed(network, device).eval() for network in networks]

    def _size(self, network: "nn.Module", blueprint: Blueprint, rows: int) -> Size:
        import torch

        from evolab.nets.counting import count_operations, count_parameters

        operations = count_operations(network, torch.zeros(1, blueprint.channels, *blueprint.shape))
        return Size(
            parameters=count_parameters(network) * self.snapshots,
            operations=operations * self.snapshots * (2 if self.flip_average else 1),
            # The backward pass costs about two forward ones.
            training_operations=3 * operations * self._recipe(rows).images_seen(rows),
        )


def with_safe_flips(recipe: Recipe, samples: Samples, training: Training) -> Recipe:
    """`recipe`, without its flips if they would change the labels."""
    if recipe.augmentation.flip and not mirroring_keeps_labels(samples, training.labels, training.groups):
        return replace(recipe, augmentation=replace(recipe.augmentation, flip=False))
    return recipe


def thinned(curves: dict[str, list], most: int = 150) -> dict[str, list]:
    """At most about `most` epochs, among them the last and every one that was tested."""
    epochs = len(curves["epoch"])
    tested = curves.get("test_loss", [None] * epochs)
    stride = math.ceil(epochs / most)
    kept = [row for row in range(epochs) if (epochs - 1 - row) % stride == 0 or tested[row] is not None]
    return {name: [column[row] for row in kept] for name, column in curves.items()}
