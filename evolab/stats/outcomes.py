"""The compact per-image record that a report commits, and from which all of its numbers follow."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from evolab.errors import InputError

LEAST_PROBABILITY = 1e-7  # one image costs at most 16.1 nats, so a forest's exact zeros leave the loss finite
FULL_CONFIDENCE = 255
SET_METRICS = ("calibrated_log_loss", "roc_auc")  # they belong to a set of test rows as a whole; see `set_scores`


@dataclass(frozen=True)
class Outcomes:
    """One split's test results, in arrays that start with (runs, images). Runs are replicas with other seeds."""

    predicted: np.ndarray  # uint16; the lowest class wins a tie
    confidence: np.ndarray  # uint8, the top probability × 255
    loss: np.ndarray  # float16, -log of the true class's probability
    rank: np.ndarray  # uint8, the true class's place: 0 exactly where it is `predicted`, at most 255
    set_losses: np.ndarray  # float32 (..., sets, SET_METRICS): the whole set's loss, or NaN for an image outside it
    set_parts: np.ndarray  # int8, of the same shape: the image's part in that loss

    def where(self, kept: np.ndarray | slice) -> "Outcomes":
        """The outcomes of the `kept` images alone. A set that loses an image loses its scores, which no longer hold."""
        left = Outcomes(*(array[:, kept] for array in vars(self).values()))
        before, after = (np.isfinite(own.set_losses).sum(axis=1, keepdims=True) for own in (self, left))
        return replace(left, set_losses=np.where(before == after, left.set_losses, np.nan))

    def mistakes(self) -> list[int]:
        """The places of the first run's mistakes, the costliest first."""
        return [place for place in np.argsort(-self.loss[0], kind="stable").tolist() if self.rank[0, place]]

    @classmethod
    def without_sets(cls, predicted: np.ndarray, confidence: np.ndarray, loss: np.ndarray, rank: np.ndarray) -> Self:
        """Outcomes that have none of `SET_METRICS`."""
        shape = (*predicted.shape, 0, len(SET_METRICS))
        return cls(predicted, confidence, loss, rank, np.empty(shape, np.float32), np.empty(shape, np.int8))

    @classmethod
    def of(cls, probabilities: np.ndarray, labels: np.ndarray) -> Self:
        """From probabilities (runs, images, classes) and the images' true classes, without `SET_METRICS`."""
        probabilities, labels = np.asarray(probabilities), np.asarray(labels)
        if probabilities.ndim != 3 or probabilities.shape[1] != len(labels):
            raise InputError(f"Probabilities must be (runs, {len(labels)} images, classes), not {probabilities.shape}.")
        classes = probabilities.shape[2]
        if classes > 2**16:
            raise InputError(f"There are {classes} classes; at most {2**16} can be scored.")
        if not np.isfinite(probabilities).all():
            raise InputError("Some probabilities are NaN or infinite, so they cannot be scored.")
        true = np.take_along_axis(probabilities, labels[None, :, None].astype(np.intp), axis=2)
        ahead = (probabilities > true) | ((probabilities == true) & (np.arange(classes) < labels[:, None]))
        return cls.without_sets(
            predicted=probabilities.argmax(axis=2).astype(np.uint16),
            confidence=np.rint(probabilities.max(axis=2).clip(0, 1) * FULL_CONFIDENCE).astype(np.uint8),
            loss=np.abs(np.log(true[..., 0].astype(np.float64).clip(LEAST_PROBABILITY, 1))).astype(np.float16),
            rank=ahead.sum(axis=2).clip(max=255).astype(np.uint8),
        )
