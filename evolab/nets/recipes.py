"""Training recipes as data: each source's own, and a modern default."""

import math
from dataclasses import dataclass, replace
from typing import Literal, Self

import numpy as np

WARM_UP = 0.2  # share of a one-cycle schedule over which the rate rises


@dataclass(frozen=True)
class Augmentation:
    """How training images are varied. The defaults leave them as they are."""

    flip: bool = False
    shift: int = 0  # a random crop after padding by this many pixels
    padding: Literal["zeros", "edge"] = "zeros"
    smallest_crop: float = 1.0  # share of each side; the crop is resized back by a method drawn for each image
    jitter: float = 0.0  # brightness, contrast and saturation vary by this share
    hue: float = 0.0  # in turns of the colour wheel
    alternating: bool = False  # an image is mirrored every other epoch, instead of at random


@dataclass(frozen=True)
class Recipe:
    """How a network is trained: its optimiser, schedule, batches and augmentation."""

    optimizer: Literal["sgd", "adam", "muon"]
    learning_rate: float
    epochs: int = 0  # 0: chosen by `for_data`
    batch_size: int = 0  # likewise
    least_batches: int = 1  # an epoch; on few images the batch shrinks to keep this many
    steps: int = 0  # where a source counts steps instead of epochs
    schedule: Literal["stairs", "one_cycle", "linear"] = "stairs"
    decay: float = 1.0  # each stair multiplies the rate by this
    stairs: int = 0  # how many equal stairs the training has, however long it is
    stair_epochs: int = 1  # or, with `stairs` = 0, how long each one is
    weight_decay: float = 0.0  # decoupled under Adam, and for each image of a batch under Muon
    label_smoothing: float = 0.0
    augmentation: Augmentation = Augmentation()
    snapshots: int = 1  # more than one replaces the schedule by as many cosine cycles
    mixed_precision: bool = True  # bfloat16 where the hardware computes in it
    centred: bool = False  # pixels go from -2 to 2 instead of 0 to 1
    article_layout: bool = False  # the stems and heads of the Fashion-MNIST article

    def for_data(
        self,
        rows: int,
        epochs: int | None = None,
        batch_size: int | None = None,
        learning_rate: float | None = None,
        flip: bool | None = None,
        snapshots: int = 1,
    ) -> Self:
        """The recipe with a user's settings put in, and nothing left open, for `rows` training images."""
        # Few images need small batches and many passes to get enough steps.
        usual_batch = self.batch_size or min(128, 2 ** round(math.log2(1.2 * rows**0.5)))
        batch_size = batch_size or max(16, min(usual_batch, math.ceil(rows / self.least_batches)))
        steps_per_epoch = math.ceil(rows / batch_size)
        usual_epochs = math.ceil(self.steps / steps_per_epoch) or max(5, round(25 * (80 / max(rows, 80)) ** 0.14))
        return replace(
            self,
            epochs=max(snapshots, epochs or self.epochs or usual_epochs),
            # Batches of one size need a single CUDA graph, and leave batch norm no last batch of one image.
            batch_size=math.ceil(rows / steps_per_epoch),
            learning_rate=self.learning_rate if learning_rate is None else learning_rate,
            augmentation=self.augmentation if flip is None else replace(self.augmentation, flip=flip),
            snapshots=snapshots,
        )

    def steps_per_epoch(self, rows: int) -> int:
        """The number of batches that cover `rows` images."""
        return math.ceil(rows / self.batch_size)

    def images_seen(self, rows: int) -> int:
        """How many images the whole training reads, counting those that fill the last batches."""
        return self.epochs * self.steps_per_epoch(rows) * self.batch_size

    def cycle_ends(self) -> list[int]:
        """After how many epochs each snapshot is taken."""
        return [self.epochs * cycle // self.snapshots for cycle in range(1, self.snapshots + 1)]

    def rates(self, rows: int) -> np.ndarray:
        """The learning rate of every step: float32 (epochs, steps per epoch)."""
        steps = self.steps_per_epoch(rows)
        if self.snapshots > 1:
            lengths = np.diff([0, *self.cycle_ends()]) * steps
            shares = np.concatenate([(1 + np.cos(np.pi * np.arange(length) / length)) / 2 for length in lengths])
        elif self.schedule == "one_cycle":
            progress = (np.arange(self.epochs * steps) + 0.5) / (self.epochs * steps)
            shares = np.interp(progress, [0, WARM_UP, 1], [0, 1, 0])
        elif self.schedule == "linear":
            shares = np.linspace(1, 0, self.epochs * steps, endpoint=False)
        else:
            epoch = np.arange(self.epochs).repeat(steps)
            shares = self.decay ** (epoch * self.stairs // self.epochs if self.stairs else epoch // self.stair_epochs)
        return (self.learning_rate * shares).astype(np.float32).reshape(self.epochs, steps)


def _article(shift: int, epochs: int = 30, decay: float = 0.1, stairs: int = 2) -> Recipe:
    augmentation = Augmentation(flip=True, shift=shift)
    return Recipe("sgd", 0.1, epochs, 64, decay=decay, stairs=stairs, augmentation=augmentation, article_layout=True)


RECIPES = {
    "modern": Recipe(
        "adam",
        0.005,
        schedule="one_cycle",
        weight_decay=0.05,
        label_smoothing=0.1,
        augmentation=Augmentation(flip=True, shift=2, padding="edge"),
        centred=True,
    ),
    "airbench": Recipe(
        "muon",
        0.24,
        epochs=16,
        batch_size=2000,
        least_batches=25,
        schedule="linear",
        weight_decay=8.3e-6,
        label_smoothing=0.2,
        augmentation=Augmentation(flip=True, alternating=True, shift=2, padding="edge"),
        centred=True,
    ),
    "lenet_tutorial": Recipe("adam", 0.001, batch_size=60, steps=1000),
    "fashion_mobilenet": _article(shift=4),
    "fashion_resnet": _article(shift=6),
    "fashion_vgg": _article(shift=4),
    "fashion_dla": _article(shift=6, epochs=40, decay=0.9, stairs=40),
    "boosting_paper": Recipe("adam", 0.001, 135, 125, augmentation=Augmentation(flip=True, shift=4), centred=True),
    "transfer_paper": Recipe(
        "adam",
        0.001,
        epochs=30,
        batch_size=32,
        decay=0.7,
        stair_epochs=10,
        augmentation=Augmentation(flip=True, smallest_crop=0.7, jitter=0.2, hue=0.05),
    ),
}
