"""A torch module that was trained elsewhere, as a learner."""

import math
import warnings
from copy import copy, deepcopy
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
from scipy.optimize import linear_sum_assignment
from sklearn.utils.validation import check_is_fitted

from evolab.data.resize import resize
from evolab.data.rows import Samples, chunks
from evolab.data.splits import classes_in_turn
from evolab.devices import DEVICES, resolve_device
from evolab.errors import InputError, is_out_of_memory
from evolab.learners.base import Learner, Training
from evolab.learners.registry import is_torch_module
from evolab.nets.size import Size
from evolab.parameters import check_choice, check_count

if TYPE_CHECKING:
    from torch import nn

CHECKED_ROWS = 256
DEVIATIONS = 3  # a sign test must reach this many before another setting counts as better
# The means and deviations for pixels from -1 to 1, from 0 to 255, and for ImageNet.
USUAL_SCALINGS = ((0.5, 0.5), (0.0, 1 / 255), ((0.485, 0.456, 0.406), (0.229, 0.224, 0.225)))
USUAL_SIZES = (28, 32, 64, 224)
MOST_OPERATIONS = 2e9  # an image, at a size that is only tried


@dataclass(repr=False, eq=False)
class TrainedModule(Learner):
    """A trained torch module as a learner, such as a member of an ensemble with `prefit=True`.

    `fit` trains nothing. It copies the module, and scores the copy on the labelled images. It refuses a setting that
    was left out if another usual value scores clearly better, and warns if the module does no better than guessing.

    Parameters:
        module: Maps floats (N, C, H, W) to logits or probabilities (N, classes). It is never changed.
        classes (default None): The label of each of its outputs. None means the sorted labels.
        size (default None): The side, or the height and width, to which images are resized. None leaves them as is.
        mean (default None): What is subtracted from pixels that run from 0 to 1: a number, or one for each channel.
            Three numbers turn grey images into colour ones. None means 0.
        std (default None): What they are then divided by. None means 1, and 1 / 255 gives pixels from 0 to 255.
        device (default 'auto'): "cpu", "cuda" or "mps"; "auto" takes a GPU if there is one.
        random_state (default None): It has no effect.

    Attributes:
        network_: The copy, in eval mode.
        size_: Its parameters and operations. The operations of its training are unknown.
    """

    needs_images = True

    module: Any
    _: KW_ONLY
    classes: Any = None
    size: Any = None
    mean: Any = None
    std: Any = None
    device: str = "auto"

    def check_parameters(self) -> None:
        """Check the module, and the description of its inputs."""
        if not is_torch_module(self.module):
            raise InputError(f"module must be an instance of torch.nn.Module, not {self.module!r}.")
        for side in self.size if np.shape(self.size) == (2,) else [self.size]:
            check_count("size", side, optional=True)
        for name, value in (("mean", self.mean), ("std", self.std)):
            numbers = np.asarray(1 if value is None else value)
            if numbers.dtype.kind not in "fiu" or numbers.shape not in ((), (1,), (3,)):
                raise InputError(f"{name} must be one number, or one for each of three channels, not {value!r}.")
            if not np.isfinite(numbers).all() or (name == "std" and numbers.min() <= 0):
                raise InputError(f"{name} cannot be {value!r}.")
        check_choice("device", self.device, DEVICES)

    def torch_module(self) -> "nn.Module":
        """uint8 images (N, H, W, C) to probabilities, in eval mode on the CPU."""
        from evolab.learners.torch_modules import with_priors
        from evolab.nets.inference import ImageClassifier
        from evolab.nets.resizing import PillowResize

        check_is_fitted(self)
        shrink = PillowResize(self.sample_shape_[:2], self._shape())
        return with_priors(ImageClassifier([deepcopy(self._network("cpu"))], shrink), self)

    def _fit(self, training: Training) -> None:
        import torch

        from evolab.nets.counting import count_operations, count_parameters

        self.network_, self.columns_ = deepcopy(self.module).float().eval(), self._columns()
        rows = np.sort(classes_in_turn(training.labels, None)[:CHECKED_ROWS])
        images, labels = np.asarray(training.samples[rows]), training.labels[rows]
        self.softmax_ = self._ends_in_softmax(images[:: math.ceil(len(images) / 8)])
        blank = torch.zeros(2, self.sample_shape_[2], *self._shape())
        self.size_ = Size(count_parameters(self.network_), count_operations(self._normalised("cpu"), blank))
        self._check_on(images, labels)

    def _predict_proba(self, samples: Samples) -> np.ndarray:
        from evolab.nets.inference import probabilities

        device = resolve_device(self.device)
        network = self._network(device)
        return np.concatenate([probabilities([network], resize(own, self._shape()), device) for own in chunks(samples)])

    def _shape(self) -> tuple[int, int]:
        height, width = self.sample_shape_[:2] if self.size is None else np.broadcast_to(self.size, 2).tolist()
        return height, width

    def _normalised(self, device: str) -> "nn.Module":
        from torch import nn

        from evolab.learners.torch_modules import Normalise
        from evolab.nets.architectures.external import OwnNetwork

        scaling = Normalise(0 if self.mean is None else self.mean, 1 if self.std is None else self.std)
        return nn.Sequential(scaling, OwnNetwork(self.network_)).to(device).eval()

    def _network(self, device: str) -> "nn.Module":
        """Pixels from 0 to 1 to the logits of `classes_`."""
        from evolab.learners.torch_modules import Spread

        network: Any = self._normalised(device)
        network[1].softmax_modes = {False} if self.softmax_ else set()
        return network.append(Spread(self.columns_, len(self.classes_)).to(device))

    def _columns(self) -> np.ndarray:
        """The place of each of the module's outputs among `classes_`."""
        known = self.classes_.tolist()
        own = known if self.classes is None else np.asarray(self.classes).tolist()
        if np.ndim(own) != 1 or len(set(own)) < len(own):
            raise InputError(f"classes must list a different label for each of the module's outputs, not {own!r}.")
        if extra := [label for label in own if label not in known]:
            raise InputError(f"A fitted member knows classes that these labels lack: {extra}.")
        return np.array([known.index(label) for label in own])

    def _ends_in_softmax(self, images: np.ndarray) -> bool:
        """Raises `InputError` unless the module gives one number for each class and image."""
        import torch

        from evolab.nets.architectures.external import are_probabilities
        from evolab.nets.inference import as_inputs

        name, (height, width) = type(self.module).__name__, self._shape()
        try:
            with torch.no_grad():
                outputs = self._normalised("cpu")(as_inputs(torch.from_numpy(resize(images, (height, width)).copy())))
        except (RuntimeError, AssertionError, TypeError, ValueError) as error:
            if is_out_of_memory(error):
                raise
            raise InputError(
                f"{name} fails on {height}×{width} images with {images.shape[3]} channel(s): {str(error).rstrip('.')}. "
                "Give evolab.TrainedModule the size that it takes, and three values of mean if it needs colour."
            ) from error
        if not isinstance(outputs, torch.Tensor) or outputs.shape != (len(images), len(self.columns_)):
            found = tuple(outputs.shape) if isinstance(outputs, torch.Tensor) else f"a {type(outputs).__name__}"
            raise InputError(
                f"{name} must give one output for each of {len(self.columns_)} classes, but {len(images)} images gave "
                f"{found}. List the classes that it knows, in its order, as the classes of evolab.TrainedModule."
            )
        return are_probabilities(outputs)

    def _check_on(self, images: np.ndarray, labels: np.ndarray) -> None:
        """Look for signs that the module is not fed or read as it was in training."""
        name, predicted = type(self.module).__name__, self._predict_proba(images).argmax(axis=1)
        right, classes = predicted == labels, len(self.classes_)
        counts = np.bincount(predicted * classes + labels, minlength=classes**2).reshape(classes, classes)
        order = linear_sum_assignment(counts + 0.5 * np.eye(classes), maximize=True)[1]
        rivals = [({"classes": self.classes_[order[self.columns_]].tolist()}, order[predicted] == labels)]
        # The order was fitted to these rows, which wins about one row for each class that it moves.
        luck = int(np.count_nonzero(order != np.arange(classes)))
        if not _clearly_better(rivals[0][1], right, luck):
            rivals = []
        for setting in self._other_settings(images):
            other = copy(self).set_params(**setting)
            try:
                rivals.append((setting, other._predict_proba(images).argmax(axis=1) == labels))
            except (RuntimeError, AssertionError, ValueError):
                continue  # it takes no such images
        setting, better = max(rivals, key=lambda rival: rival[1].sum(), default=({}, right))
        found = f"{name} labels {right.mean():.0%} of {len(labels)} images correctly"
        if _clearly_better(better, right):
            written = ", ".join(f"{key}={value!r}" for key, value in setting.items())
            message = f"{found}, but {better.mean():.0%} as evolab.TrainedModule(module, {written})."
            if all(getattr(self, key) is None for key in setting):
                raise InputError(f"{message} Give the {' and '.join(setting)} that it was trained with.")
            warnings.warn(message, stacklevel=4)
        elif right.sum() <= (guessed := counts.sum(0) @ counts.sum(1) / len(labels)) + 2 * math.sqrt(guessed):
            warnings.warn(f"{found}, which a guess could. Check its classes, size, mean and std.", stacklevel=4)

    def _other_settings(self, images: np.ndarray) -> list[dict[str, Any]]:
        """Usual values of the settings that were left out."""
        settings: list[dict[str, Any]] = []
        if self.mean is None and self.std is None:
            own = (round(float(images.mean()) / 255, 3), max(0.001, round(float(images.std()) / 255, 3)))
            settings += [{"mean": mean, "std": std} for mean, std in (*USUAL_SCALINGS, own)]
        if self.size is None:
            per_pixel = self.size_.operations / math.prod(self._shape())
            settings += [{"size": side} for side in USUAL_SIZES if per_pixel * side**2 <= MOST_OPERATIONS]
        return settings


def _clearly_better(one: np.ndarray, other: np.ndarray, luck: int = 0) -> bool:
    """Whether `one` marks clearly more rows as right than `other`."""
    return one.sum() - other.sum() - luck > DEVIATIONS * math.sqrt(np.count_nonzero(one != other))
