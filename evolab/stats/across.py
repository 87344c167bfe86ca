"""The difference between two scores from other splits, whose test images overlap wholly, in part or not at all."""

import math

import numpy as np

from evolab.stats.comparison import ALPHA, Comparison, unseen_variance
from evolab.stats.contributions import Contributions, contributions
from evolab.stats.design import Design, Results
from evolab.stats.luck import Luck, luck_of


def compare_across(
    a: tuple[Design, Results], b: tuple[Design, Results], metric: str, margin: float = 0.01, questions: int = 1
) -> Comparison:
    """Like `compare`, for learners that each have a design of their own, and any metric but a loss.

    A unit with the same id in both designs is the same image or group, so its luck cancels as far as the two agree on
    it. The fits have nothing in common, so their luck adds up.
    """
    designs = a[0], b[0]
    parts = [contributions(design, results, metric) for design, results in (a, b)]
    first, second = (luck_of(design, own.cells) for design, own in zip(designs, parts, strict=True))
    by_unit = _by_unit(designs, parts)
    by_a, by_b = (luck.images + luck.noise for luck in (first, second))
    images = max(0.0, by_a + by_b - 2 * _correlation(by_unit) * math.sqrt(by_a * by_b))
    noise = min(images, first.noise + second.noise)
    observations = min(own.observations for own in parts)
    luck = Luck(
        images=images - noise + unseen_variance(by_unit[0] - by_unit[1], 1 / (observations + 2)),
        noise=noise,
        fits=max(0.0, first.fits) + max(0.0, second.fits),
        explained=min(images, first.explained + second.explained),
        image_freedom=min(first.image_freedom, second.image_freedom),
        fit_freedom=_fit_freedom(first, second),
    )
    single_seed = min(len(design.tests) for design in designs) == 1
    difference = parts[0].value - parts[1].value
    return Comparison(difference, 1 - ALPHA / questions, margin, metric, luck, observations, single_seed)


def _by_unit(designs: tuple[Design, Design], parts: list[Contributions]) -> np.ndarray:
    """What each unit contributes to each score, as (2, units). It contributes nothing where it was not tested."""
    by_unit = np.zeros((2, 1 + max(int(design.units.max()) for design in designs)))
    for row, design, own in zip(by_unit, designs, parts, strict=True):
        row[np.unique(design.units[design.rows])] = np.bincount(design.cells[1], own.cells)
    return by_unit


def _correlation(by_unit: np.ndarray) -> float:
    scale = np.linalg.norm(by_unit, axis=1).prod()
    return float(by_unit[0] @ by_unit[1] / scale) if scale else 0.0


def _fit_freedom(*sides: Luck) -> float:
    """Welch and Satterthwaite's degrees of freedom for the sum of the sides' variances."""
    variances = np.array([luck.fits + luck.explained for luck in sides])
    freedom = np.array([luck.fit_freedom for luck in sides])
    return float(variances.sum() ** 2 / np.sum(variances**2 / freedom) if variances.any() else freedom.min())
