"""Temperature scaling (Guo et al. 2017): one number that makes all of a model's probabilities softer or sharper."""

from collections.abc import Callable
from functools import cache

import numpy as np
from scipy.special import log_softmax, softmax

from evolab.stats.outcomes import LEAST_PROBABILITY

STEP, MOST_STEPS = 0.1, 46  # in the logarithm of the temperature, which so lies between 1/100 and 100
LOWEST_FLOOR = 1e-30  # float32 holds it in full


def floor_of(probabilities: np.ndarray) -> float:
    """What a probability of zero counts as. It lies below the others, so that an overconfident model keeps its tail."""
    return max(LOWEST_FLOOR, float(probabilities.min(where=probabilities > 0, initial=LEAST_PROBABILITY)))


def logits_of(probabilities: np.ndarray, floor: float) -> np.ndarray:
    """The logarithms that a temperature divides."""
    return np.log(probabilities.astype(np.float64).clip(min=floor))


def best_temperature(logits: np.ndarray, labels: np.ndarray, weights: np.ndarray) -> float:
    """The one with the least log loss on these rows (rows, classes), each of which counts by its weight."""
    return float(_temperatures(logits, labels, lambda slopes: np.atleast_1d(weights @ slopes))[0])


def cross_validated_losses(
    probabilities: np.ndarray, labels: np.ndarray, weights: np.ndarray, units: np.ndarray
) -> np.ndarray:
    """Each row's log loss at the temperature that is best for the rows of all other units, which count from 0."""

    def without_each_unit(slopes: np.ndarray) -> np.ndarray:
        by_unit = np.bincount(units, weights * slopes)
        return by_unit.sum() - by_unit

    logits = logits_of(probabilities, floor_of(probabilities))
    scaled = log_softmax(logits / _temperatures(logits, labels, without_each_unit)[units, None], axis=1)
    return np.abs(scaled[np.arange(len(labels)), labels]).clip(max=-np.log(LEAST_PROBABILITY))


def _temperatures(logits: np.ndarray, labels: np.ndarray, summed: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
    """The best temperature for each of the sums over rows that `summed` forms.

    The loss is convex in 1 / temperature, so its slope changes sign once. That place is interpolated between steps.
    """
    is_true = labels[:, None] == np.arange(logits.shape[1])
    # Rows without a mistake would call for endless confidence, so one is spread over them (as in Platt 1999).
    doubt = 1 / (len(labels) + 2)
    target = (1 - doubt) * logits[is_true] + doubt * logits.max(axis=1, where=~is_true, initial=logits.min())

    @cache
    def gain(step: int) -> np.ndarray:
        """Positive where a higher temperature lowers the loss."""
        return summed(np.einsum("ik,ik->i", softmax(logits / np.exp(STEP * step), axis=1), logits) - target)

    low = next((step for step in range(0, -MOST_STEPS, -1) if (gain(step) >= 0).all()), -MOST_STEPS)
    high = next((step for step in range(MOST_STEPS) if (gain(step) <= 0).all()), MOST_STEPS)
    steps = np.full(len(gain(0)), float(low))
    for step in range(low, high):
        before, fall = gain(step), gain(step) - gain(step + 1)
        steps += np.divide(before, fall, out=(before > 0).astype(float), where=fall > 0).clip(0, 1)
    return np.exp(STEP * steps)
