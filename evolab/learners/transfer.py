"""A new linear head on a pretrained backbone (Liu and Gao), with a fast default and optional fine-tuning."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from evolab.data.rows import Samples
from evolab.devices import DEVICES, resolve_device
from evolab.errors import InputError
from evolab.learners.backbone_features import BackboneFeatures
from evolab.learners.backbone_head import logistic_head
from evolab.learners.base import Learner, Size, Training, input_table
from evolab.learners.network import thinned, with_safe_flips
from evolab.learners.parameters import check_choice, check_count, check_flag, check_number
from evolab.learners.pretraining import DEFAULT_BACKBONE
from evolab.nets.recipes import RECIPES, Augmentation, Recipe

if TYPE_CHECKING:
    from torch import nn

HEADS = ("logistic", "paper", "fine_tune")
PAPER_DROPOUT = 0.2  # not stated; Inception-ResNet-v2's own
# The paper's rate suits a new layer, but would wipe out what a backbone has learned.
FINE_TUNING = replace(RECIPES["transfer_paper"], learning_rate=1e-5, epochs=10, schedule="one_cycle")


class Transfer(Learner):
    """`head` is one of:

    - "logistic": calibrated logistic regression on the frozen backbone's cached features.
    - "paper": dropout and a linear layer, trained by Adam on augmented images; with `augment=False`, on the
      cached features.
    - "fine_tune": the logistic head first, then all layers.
    """

    needs_images = True

    def __init__(
        self,
        backbone: str = DEFAULT_BACKBONE,
        size: int | None = None,
        head: str = "logistic",
        augment: bool = True,
        dropout: float | None = None,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        device: str = "auto",
        random_state: Any = None,
    ) -> None:
        self.backbone = backbone
        self.size = size
        self.head = head
        self.augment = augment
        self.dropout = dropout
        self.epochs = epochs
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.device = device
        self.random_state = random_state

    def check_parameters(self) -> None:
        if not isinstance(self.backbone, str) or not self.backbone:
            raise InputError(f"backbone must be a timm model's name or a path, as text, not {self.backbone!r}.")
        check_choice("head", self.head, HEADS)
        check_choice("device", self.device, DEVICES)
        for name in ("size", "epochs", "batch_size"):
            check_count(name, getattr(self, name), optional=True)
        check_flag("augment", self.augment)
        check_number("dropout", self.dropout, high=0.99, optional=True)
        check_number("learning_rate", self.learning_rate, optional=True)

    def activation_maps(self, images: Any) -> dict[str, np.ndarray]:
        """Channel means (N, h, w) of an "early", a "middle" and a "late" layer, for a handful of images."""
        import torch

        from evolab.nets.activations import activation_maps
        from evolab.nets.inference import as_inputs

        check_is_fitted(self)
        inputs = as_inputs(torch.from_numpy(np.array(self._checked(images, reset=False))))
        backbone = self.backbone_.backbone()
        return activation_maps(backbone.network, backbone.prepared(inputs))

    def torch_module(self) -> "nn.Module":
        """uint8 images (N, H, W, C) to probabilities, in float32 and eval mode on the CPU."""
        from torch import nn

        from evolab.learners.balancing_module import with_priors

        check_is_fitted(self)
        backbone = self.backbone_.torch_module(self.sample_shape_)
        return with_priors(nn.Sequential(backbone, self._linear(), nn.Softmax(dim=1)), self)

    def _fit(self, training: Training) -> None:
        self.backbone_ = BackboneFeatures(self.backbone, self.size, self.device).fit(training.samples)
        # A linear layer has no symmetry to break, so the paper's head can start from zero.
        self.weight_ = np.zeros((training.classes, self.backbone_.width_), np.float32)
        self.bias_ = np.zeros(training.classes, np.float32)
        frozen, rows = self.backbone_.size_, len(training.labels)
        work, flips = 0, False
        if self.head != "paper" or not self.augment:
            work += rows * frozen.operations  # cached or not, so that the count is the same in every run
        if self.head != "paper":
            features = self.backbone_.transform(training.samples)
            self.weight_, self.bias_ = logistic_head(
                features, training.labels, training.groups, training.seed, training.metric
            )
        if self.head != "logistic":
            recipe = with_safe_flips(self._recipe(rows), training.samples, training)
            flips = recipe.augmentation.flip
            self._descend(training, recipe)
            passes = 3 if self.head == "fine_tune" else int(self.augment)  # a backward pass costs about two
            work += recipe.images_seen(rows) * (passes * frozen.operations + 3 * self.weight_.size)
        head = self.weight_.size
        self.size_ = Size(frozen.parameters + head + training.classes, frozen.operations + head, work)
        self.tables_["input"] = input_table(self.backbone_.config_["shape"], flips)
        self.tables_["backbone"] = {
            "name": [self.backbone_.config_["architecture"]],
            "parameters": [frozen.parameters],
            "depth": [self.backbone_.depth_],
        }

    def _predict_proba(self, samples: Samples) -> np.ndarray:
        return softmax(self.backbone_.transform(samples).astype(np.float64) @ self.weight_.T + self.bias_, axis=1)

    def _recipe(self, rows: int) -> Recipe:
        recipe = FINE_TUNING if self.head == "fine_tune" else RECIPES["transfer_paper"]
        if not self.augment:
            recipe = replace(recipe, augmentation=Augmentation(), mixed_precision=self.head == "fine_tune")
        return recipe.for_data(rows, self.epochs, self.batch_size, self.learning_rate)

    def _descend(self, training: Training, recipe: Recipe) -> None:
        from torch import nn

        from evolab.nets.training import Watch, train

        tuning, monitor = self.head == "fine_tune", training.monitor
        samples, tests = training.samples, monitor.samples if monitor else None
        if tuning or self.augment:
            device = resolve_device(self.device)
            body: Any = self.backbone_.backbone().requires_grad_(tuning)
        else:
            device, body = "cpu", nn.Flatten()
            samples, tests = (
                self._features_as_pixels(samples),
                None if tests is None else self._features_as_pixels(tests),
            )
        dropout = (0.0 if tuning else PAPER_DROPOUT) if self.dropout is None else self.dropout
        linear = self._linear()
        network = nn.Sequential(body, nn.Dropout(dropout), linear)
        watch = Watch(tests, monitor.score, monitor.checkpoint) if monitor and tests is not None else None
        progress = train(network, samples, training.labels, recipe, training.seed, device, watch, capturable=False)
        self.tables_["training"] = thinned(progress.curves)
        self.weight_, self.bias_ = (part.detach().cpu().numpy().copy() for part in (linear.weight, linear.bias))
        if tuning:
            self.backbone_.embed_weights(body)

    def _features_as_pixels(self, samples: Samples) -> np.ndarray:
        """The training loop takes images and divides them by 255: give it one pixel with a channel a feature."""
        return 255 * self.backbone_.transform(samples)[:, None, None]

    def _linear(self) -> "nn.Linear":
        from torch import nn

        from evolab.nets.state import load_weights, seeded

        with seeded(0):
            linear = nn.Linear(*self.weight_.shape[::-1])
        load_weights(linear, {"weight": self.weight_, "bias": self.bias_})
        return linear
