"""Whether a change in one learner's score may pass."""

import math
from dataclasses import dataclass

from scipy.special import ndtri

from evolab.report.diff.pairing import Pair
from evolab.stats.comparison import Comparison
from evolab.stats.contributions import contributions

# These were chosen on the tuning cases of `python -m benchmarks.gate`, and are reported on the others.
LEAST_LIMIT = 0.03
MOST_FIT_LUCK = 0.2  # a learner that is unsteady enough to need more is ruined too
UNSEEN_SEED_LUCK = 0.06  # times the root of score × (1 - score): the deviation between seeds that one seed cannot show


@dataclass(frozen=True)
class ScoreChange:
    """One learner's old and new score on the images that count, and the largest drop that may pass as luck."""

    old: float
    comparison: Comparison
    limit: float

    @property
    def new(self) -> float:
        """The new score."""
        return self.old + self.comparison.difference

    @property
    def drop(self) -> float:
        """Old minus new, without the error of rounding."""
        return round(-self.comparison.difference, 9)

    @property
    def real_loss(self) -> bool:
        """Whether the method is worse. One seed cannot tell a worse method from an unlucky fit."""
        return self.comparison.verdict == "worse" and not self.comparison.single_seed

    @property
    def fails(self) -> bool:
        """Whether the gate stops it."""
        return self.real_loss or self.drop > self.limit


def judge(pair: Pair, metric: str, margin: float, questions: int, max_drop: float | None = None) -> ScoreChange:
    """`questions` counts all changed scores, since each is one more chance of a false alarm."""
    old, comparison = contributions(*pair.old, metric).value, pair.comparison(metric, margin, questions)
    return ScoreChange(old, comparison, _luck_limit(comparison, old) if max_drop is None else max_drop)


def _luck_limit(comparison: Comparison, score: float) -> float:
    """The drop that another seed would rarely exceed.

    The interval widens without bound when a few seeds leave their own spread in doubt. This takes the spread as it was
    measured, so that such doubt cannot excuse a large drop.
    """
    luck, deviations = comparison.luck, float(ndtri((1 + comparison.level) / 2))
    unseen = 2 * UNSEEN_SEED_LUCK**2 * score * (1 - score) if comparison.single_seed else 0.0
    by_images = deviations * math.sqrt(luck.images + luck.noise)
    by_all = deviations * math.sqrt(luck.variance + unseen)
    return max(LEAST_LIMIT, by_images, min(by_all, MOST_FIT_LUCK))
