"""A new linear head on a pretrained backbone (Liu and Gao), with a fast default and optional fine-tuning."""

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.special import softmax
from sklearn.utils.validation import check_is_fitted

from evolab.backbones.frozen import BackboneFeatures
from evolab.backbones.head import logistic_head
from evolab.backbones.pretraining import DEFAULT_BACKBONE
from evolab.data.rows import Samples
from evolab.devices import DEVICES, resolve_device
from evolab.errors import InputError
from evolab.learners.base import Learner, Training, input_table
from evolab.learners.networks.network import thinned, with_safe_flips
from evolab.nets.recipes import RECIPES, Augmentation, Recipe
from evolab.nets.size import Size
from evolab.parameters import check_choice, check_count, check_flag, check_number

if TYPE_CHECKING:
    from torch import nn

HEADS = ("logistic", "paper", "fine_tune")
PAPER_DROPOUT = 0.2  # not stated; Inception-ResNet-v2's own
# The paper's rate suits a new layer, but would wipe out what a backbone has learned.
FINE_TUNING = replace(RECIPES["transfer_paper"], learning_rate=1e-5, epochs=10, schedule="one_cycle")


@dataclass(repr=False, eq=False)
class Transfer(Learner):
    """The learner "transfer": a new linear layer on a pretrained backbone.

    The parameters from `augment` to `learning_rate` apply to the heads "paper" and "fine_tune" only.

    Parameters:
        backbone (default 'vit_small_patch14_dinov2.lvd142m'): The name of a timm model, "hf-hub:OWNER/NAME", or the
            path of a weights file or folder.
        size (default None): The side to which images are resized. None takes the size of the weights, or 224 for
            DINOv2.
        head (default 'logistic'): "logistic" fits a calibrated logistic regression to the cached features of the frozen
            backbone. "paper" trains dropout and a linear layer with Adam. "fine_tune" fits the logistic head and then
            trains all layers.
        augment (default True): Train on augmented images. Without augmentation, "paper" trains on the cached features.
        dropout (default None): The share of the features that is dropped before the head. None means 0.2 for "paper"
            and 0 for "fine_tune".
        epochs (default None): None means 30 for "paper" and 10 for "fine_tune".
        batch_size (default None): None means 32.
        learning_rate (default None): None means 0.001 for "paper" and 0.00001 for "fine_tune".
        device (default 'auto'): "cpu", "cuda" or "mps"; "auto" takes a GPU if there is one.
        random_state (default None): The seed. With None, each fit draws its own.

    Attributes:
        backbone_: The fitted `BackboneFeatures`.
        weight_, bias_: The linear layer.
    """

    needs_images = True

    backbone: str = DEFAULT_BACKBONE
    size: int | None = None
    head: str = "logistic"
    augment: bool = True
    dropout: float | None = None
    epochs: int | None = None
    batch_size: int | None = None
    learning_rate: float | None = None
    device: str = "auto"

    def check_parameters(self) -> None:
        """Check the settings of the backbone and the head, without loading any weights."""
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

        from evolab.learners.networks.activations import activation_maps
        from evolab.nets.inference import as_inputs

        check_is_fitted(self)
        inputs = as_inputs(torch.from_numpy(np.array(self._checked(images, reset=False))))
        backbone = self.backbone_.backbone()
        return activation_maps(backbone.network, backbone.prepared(inputs))

    def torch_module(self) -> "nn.Module":
        """uint8 images (N, H, W, C) to probabilities, in float32 and eval mode on the CPU."""
        from torch import nn

        from evolab.learners.torch_modules import with_priors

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
            passes = 3 if self.head == "fine_tune" else 1 if self.augment else 0  # a backward pass costs about two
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

        from evolab.nets.training import train

        tuning, monitor = self.head == "fine_tune", training.monitor
        samples = training.samples
        if tuning or self.augment:
            device = resolve_device(self.device)
            body: Any = self.backbone_.backbone().requires_grad_(tuning)
        else:
            device, body = "cpu", nn.Flatten()
            samples = self._features_as_pixels(samples)
            if monitor:
                monitor = replace(monitor, samples=self._features_as_pixels(monitor.samples))
        dropout = (0.0 if tuning else PAPER_DROPOUT) if self.dropout is None else self.dropout
        linear = self._linear()
        network = nn.Sequential(body, nn.Dropout(dropout), linear)
        log = train(network, samples, training.labels, recipe, training.seed, device, monitor, capturable=False)
        self.tables_["training"] = thinned(log.curves)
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
