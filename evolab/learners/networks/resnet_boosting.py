"""ResNet-Boosting (Wang and Wang), and what that paper leaves open."""

from dataclasses import dataclass, replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from evolab.data.balancing import BALANCED_ACCURACY
from evolab.data.rows import Samples, take
from evolab.data.splits import hold_out
from evolab.devices import resolve_device
from evolab.errors import InputError
from evolab.learners.base import Training
from evolab.learners.networks.network import NetworkLearner
from evolab.nets.architectures.blueprint import Blueprint
from evolab.nets.architectures.by_name import RESNET_DEPTHS
from evolab.nets.monitor import Monitor
from evolab.nets.recipes import RECIPES
from evolab.parameters import check_choice, check_count, check_flag, check_number

if TYPE_CHECKING:
    from torch import Tensor

    from evolab.nets.architectures.staged import StagedResNet

HEAD_NAMES = ("stage 1", "stage 2", "stage 3", "stage 4", "final")
CONFIDENCES = (0.0, 0.2, 0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99, 1.0)
HELD_OUT_SHARE, MOST_HELD_OUT = 0.2, 2000  # five weights need few images
MOST_ROWS_FOR_COUNTING = 1000


@dataclass(kw_only=True, repr=False, eq=False)
class ResNetBoosting(NetworkLearner):
    """The learner "resnet_boosting": a ResNet with a linear head on each stage, whose logits are added up.

    All five heads are trained together. The defaults are the method of Wang and Wang's paper.

    Parameters:
        depth (default 18): 18, 34, 50, 101 or 152.
        width (default 64): The number of base channels.
        heads (default 'flat'): A "flat" head reads its whole feature map, as in the paper. A "pooled" head reads the
            mean of each channel.
        combine (default 'sum'): "sum" counts all heads the same. "learned" fits one positive weight for each head by
            log loss, on a fifth of the training images (at most 2,000) that the network then does not train on.
        boosting (default False): Each head weighs an image by 1 - 0.9 p, where p is the probability that the earlier
            heads give its class.
        exit_confidence (default None): An image leaves after the first stage at which the heads so far give one class
            this probability, and later stages do not run on it. None runs every stage.
        size (default None): Larger images are shrunk to this longer side, and none is enlarged. None means 32.
        recipe (default 'modern'): The optimiser, schedule and augmentation: "modern", "airbench", "lenet_tutorial",
            "fashion_mobilenet", "fashion_resnet", "fashion_vgg", "fashion_dla", "boosting_paper" or "transfer_paper".
        epochs (default None): The number of passes over the training images. None takes the recipe's.
        batch_size (default None): The number of images in a step. None takes the recipe's.
        learning_rate (default None): The highest rate of the schedule. None takes the recipe's.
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

    depth: int = 18
    width: int | None = 64
    heads: str = "flat"
    combine: str = "sum"
    boosting: bool = False
    exit_confidence: float | None = None

    def check_parameters(self) -> None:
        """Check the depth, the heads and the settings that all networks share."""
        check_count("depth", self.depth)
        if self.depth not in RESNET_DEPTHS:
            raise InputError(f"depth must be one of {', '.join(map(str, RESNET_DEPTHS))}, not {self.depth!r}.")
        super().check_parameters()
        check_choice("heads", self.heads, ("flat", "pooled"))
        check_choice("combine", self.combine, ("sum", "learned"))
        check_flag("boosting", self.boosting)
        check_number("exit_confidence", self.exit_confidence, high=1, optional=True)

    def _architecture(self) -> str:
        return f"resnet{self.depth}"

    def _network(self, blueprint: Blueprint) -> "StagedResNet":
        from evolab.nets.architectures.layers import channels_last
        from evolab.nets.architectures.staged import StagedResNet

        network = StagedResNet(blueprint, self.depth, self.heads == "flat", RECIPES[self.recipe].centred)
        network.exit_confidence = self.exit_confidence
        return channels_last(network)

    def _trained_rows(self, rows: int) -> int:
        return rows - round(rows * _held_out_share(rows)) if self.combine == "learned" else rows

    def _predictors(self, device: str) -> list:
        return [network.exit_early for network in self._fitted_networks(device)]

    def _fit(self, training: Training) -> None:
        from evolab.learners.networks.head_weights import learned_weights
        from evolab.nets.architectures.staged import heads_loss
        from evolab.nets.state import weights_of

        samples, labels = training.samples, training.labels
        if self.combine == "learned":
            kept, held = hold_out(labels, training.groups, _held_out_share(len(labels)), training.seed)
            groups = None if training.groups is None else training.groups[kept]
            training = replace(training, samples=take(samples, kept), labels=labels[kept], groups=groups)
        network: Any
        network, monitor = self._train(training, objective=partial(heads_loss, boosting=self.boosting))
        if self._diverged():
            return
        if self.combine == "learned":
            logits = self._head_logits(network, take(samples, held)).mean(0)
            network.head_weights.copy_(learned_weights(*_as_counted(logits, labels[held], training.metric)))
            self.weights_ = [weights_of(network)]
        if self.exit_confidence is not None:
            # The cost is measured on training images, because the test images may steer nothing that a fit leaves.
            rows = np.random.default_rng(training.seed).permutation(len(samples))[:MOST_ROWS_FOR_COUNTING]
            logits = self._head_logits(network, take(samples, rows))
            self.size_ = replace(self.size_, operations=self._exiting(network, logits, self.exit_confidence)[1])
        if monitor:
            self._describe_heads(network, monitor)

    def _describe_heads(self, network: "StagedResNet", monitor: Monitor) -> None:
        def accuracy(probabilities: "Tensor") -> float:
            return float(monitor.score(probabilities.cpu().numpy())["test_accuracy"])

        logits = self._head_logits(network, monitor.samples)
        self.tables_["heads"] = {
            "head": list(HEAD_NAMES),
            "test_accuracy": [accuracy(head.softmax(2).mean(0)) for head in logits.unbind(2)],
            "weight": [round(weight, 6) for weight in (network.head_weights / network.head_weights.sum()).tolist()],
        }
        points = [self._exiting(network, logits, confidence) for confidence in CONFIDENCES]
        self.tables_["early_exit"] = {
            "confidence": list(CONFIDENCES),
            "operations": [operations for _, operations in points],
            "test_accuracy": [accuracy(probabilities) for probabilities, _ in points],
        }

    def _head_logits(self, network: "StagedResNet", samples: Samples) -> "Tensor":
        """(views, N, heads, classes), on the network's device."""
        import torch

        from evolab.nets.batches import resized
        from evolab.nets.inference import outputs, views

        def of_views(inputs: "Tensor") -> "Tensor":
            return torch.stack([network.head_logits(view) for view in views(inputs, self.flip_average)], 1)

        device = resolve_device(self.device)
        logits = outputs(of_views, resized(samples, self._fitted_blueprint().shape), device)
        return torch.from_numpy(logits).transpose(0, 1).to(device)

    def _exiting(self, network: "StagedResNet", logits: "Tensor", confidence: float) -> tuple["Tensor", int]:
        """The probabilities, and the mean operations an image, if images leave at `confidence`."""
        answers, exits = network.joined(logits.flatten(0, 1), confidence)
        operations = np.array(network.exit_operations)[exits.cpu().numpy()].sum() / logits.shape[1]
        return answers.unflatten(0, logits.shape[:2]).softmax(2).mean(0), round(float(operations))


def _as_counted(logits: "Tensor", labels: np.ndarray, metric: str) -> tuple["Tensor", np.ndarray]:
    """Held-out logits (N, heads, classes) and labels; for balanced accuracy, as if the classes were equally common."""
    if metric != BALANCED_ACCURACY:
        return logits, labels
    classes = np.unique(labels)
    rows = np.concatenate([np.resize(np.flatnonzero(labels == k), len(labels) // len(classes)) for k in classes])
    return (logits - logits.log_softmax(2).logsumexp(0))[rows.tolist()], labels[rows]


def _held_out_share(rows: int) -> float:
    return min(HELD_OUT_SHARE, MOST_HELD_OUT / rows)
