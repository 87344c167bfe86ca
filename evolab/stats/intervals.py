"""One learner's score with its confidence interval."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import betaincinv, gammaincinv

from evolab.errors import InputError
from evolab.stats.contributions import Contributions, contributions
from evolab.stats.design import Design, Results
from evolab.stats.luck import Luck, luck_of
from evolab.stats.metrics import LOSSES


@dataclass(frozen=True)
class Interval:
    """A score and the ends of its interval."""

    mean: float
    low: float
    high: float


def estimate(design: Design, results: Results, metric: str = "accuracy", level: float = 0.95) -> Interval:
    """The t interval, widened to what the number of test images allows.

    Near a perfect score all splits agree, and the t interval alone shrinks to nothing.
    """
    if not 0 < level < 1:
        raise InputError(f"level must lie between 0 and 1, such as 0.95, not {level!r}.")
    design = design.first(len(results))
    parts = contributions(design, results, metric)
    mean, tail, luck = parts.value, (1 - level) / 2, luck_of(design, parts.cells)
    radius = luck.radius(level)
    if metric in LOSSES:
        low, high = _gamma_limits(design, parts, luck, tail, math.log(design.classes))
        return Interval(mean, max(0.0, min(low, mean - radius)), max(high, mean + radius))
    if metric == "roc_auc":
        # A blind guess ranks half of an image's pairs wrongly, both for its own class and for the others.
        least, most = _gamma_limits(design, replace(parts, value=1 - mean, cells=-parts.cells), luck, tail, 1.0)
        low, high = 1 - most, 1 - least
    else:
        low, high = _clopper_pearson(mean, parts.observations, tail)
    return Interval(mean, max(0.0, min(low, mean - radius)), min(1.0, max(high, mean + radius)))


def _clopper_pearson(share: float, count: float, tail: float) -> tuple[float, float]:
    right, wrong = share * count, (1 - share) * count
    low = float(betaincinv(right, wrong + 1, tail)) if right > 0 else 0.0
    high = float(betaincinv(right + 1, wrong, 1 - tail)) if wrong > 0 else 1.0
    return low, high


def _gamma_limits(design: Design, loss: Contributions, luck: Luck, tail: float, blind: float) -> tuple[float, float]:
    """A mean loss is skewed by rare, costly mistakes, so the upper limit allows for one more of them.

    That one costs as much as the worst unit seen, and no less than a `blind` guess.
    """

    def quantile(mean: float, variance: float, share: float) -> float:
        return float(gammaincinv(mean**2 / variance, share)) * variance / mean if variance > 0 else mean

    variance = luck.images + luck.noise
    by_unit = np.bincount(design.cells[1], loss.cells) + loss.value * loss.weight
    unseen = max(float(by_unit.max()), blind / loss.observations)
    return quantile(loss.value, variance, tail), quantile(loss.value + unseen, variance + unseen**2, 1 - tail)
