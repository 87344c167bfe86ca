"""What more fits or more images would do for a comparison, forecast from its own luck."""

import math
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from scipy.special import chdtri, ndtr, stdtrit

from evolab.stats.comparison import Comparison, centring
from evolab.stats.luck import Luck
from evolab.stats.metrics import SEARCH_LOSS

LIKELY, SAFE = 0.8, 0.9  # chances of deciding a question, which advice reaches and aims at
WORTH_TRYING = 0.1  # below this chance, more fits count as no help
WORTH_NARROWING = 2 / 3  # unless they can cut the interval to this share of its width
SPREAD_QUANTILES = (0.1, 0.3, 0.5, 0.7, 0.9)  # at which a forecast tries the spread that a few fits leave in doubt
STRICTER = 20  # a firm verdict stands with the luck that more fits would remove judged at this fraction of the risk
MOST_WIDENING = 3.0  # which that may cause; three fits would otherwise never rule out even a hopeless learner
PRIOR = 2.0  # the variance of the true gaps behind open questions, in variances of their estimates
MOST_IMAGES = 1000  # times those at hand; no advice goes beyond
ROUNDS_LIMIT = 1000  # that a study file takes


@dataclass(frozen=True)
class Remedy:
    """What would probably decide a question."""

    rounds: int  # repeats, seeds or draws in all
    images: float  # times the test images at hand


@dataclass(frozen=True)
class Outlook:
    """A comparison that has run `rounds` repeats, seeds or draws, of the `most` that it may have."""

    comparison: Comparison
    rounds: int
    most: int
    possible: float = math.inf  # the rounds that the images at hand allow
    shrinkage: float = 0.0  # the share of the test images that each further round takes away, as draws do

    @property
    def firm(self) -> bool:
        """Whether it is decided so clearly that fitting may stop. Stopping at the first verdict would favour flukes."""
        found = self.comparison
        luck, tail = found.luck, (1 - found.level) / 2
        strict, usual = stdtrit(luck.fit_freedom, [tail / STRICTER, tail])
        scale = min(MOST_WIDENING, float(strict / usual)) ** 2
        cautious = replace(luck, noise=scale * luck.noise, fits=scale * luck.fits, explained=scale * luck.explained)
        return not found.single_seed and replace(found, luck=cautious).verdict != "undecided"

    @cached_property
    def best_chance(self) -> float:
        """The chance that more fits alone give a verdict."""
        return max((self.chance(rounds) for rounds in self._useful_rounds), default=0.0)

    @property
    def exhausted(self) -> bool:
        """Whether it has had all the rounds that it may have, or that the images allow."""
        return not self._useful_rounds

    @property
    def open(self) -> bool:
        """Whether more fits are called for."""
        if self.exhausted or self.firm:
            return False
        narrows = self._radius(self._useful_rounds[-1]) <= WORTH_NARROWING * self.comparison.radius
        # It takes a second round to show how much of the luck is the fits'.
        return self.rounds == 1 or narrows or self.best_chance >= WORTH_TRYING

    @property
    def next_rounds(self) -> int:
        """The rounds at the next look. Doubling keeps the looks few."""
        return min(self._useful_rounds[-1], 2 * self.rounds)

    def chance(self, rounds: int, images: float = 1.0) -> float:
        """The chance of a verdict with `rounds` in all and `images` times the test images.

        The later estimate holds the present one, and differs from it by just the luck that is removed. A gap that
        is too small to be decided is likely to have been measured too large, so the forecast leans toward zero.
        """
        return sum(self._chance(luck, rounds, images) for luck in self._plausible) / len(self._plausible)

    def tested(self, rounds: int, images: float) -> float:
        """How many times today's test images are left of `images` times as many, after `rounds` in all."""
        return max(0.01, images - self.shrinkage * (rounds - self.rounds))

    def remedy(self) -> Remedy | None:
        """More fits if they will probably do, or else the fewest more images. None if nothing within reach will."""
        if self.best_chance >= LIKELY:
            # A few fits say little of their own spread, and more are cheap, so this aims higher.
            aim = min(SAFE, self.best_chance)
            return Remedy(next(rounds for rounds in self._useful_rounds if self.chance(rounds) >= aim), 1)
        if self.comparison.metric == SEARCH_LOSS:  # test images are no help
            steps = self._more_rounds(min(ROUNDS_LIMIT, self.possible))
            return next((Remedy(rounds, 1) for rounds in steps if self.chance(rounds) >= LIKELY), None)
        factors = [1.1**step for step in range(1, round(math.log(MOST_IMAGES, 1.1)))]
        choices = [self.rounds, *self._more_rounds(self.most)]
        usual = (Remedy(rounds, images) for images in factors for rounds in choices)
        # Where the fits' luck is too large for the usual most, they grow in step with the images.
        scaled = ((min(ROUNDS_LIMIT, round(self.rounds * factor)), factor) for factor in factors)
        beyond = (Remedy(rounds, factor + self.shrinkage * (rounds - self.rounds)) for rounds, factor in scaled)
        return next((each for each in chain(usual, beyond) if self.chance(each.rounds, each.images) >= LIKELY), None)

    @cached_property
    def _plausible(self) -> list[Luck]:
        """The comparison's luck with other spreads between fits that could have given the one that was seen."""
        luck = self.comparison.luck
        spread, freedom = luck.fits + luck.explained, luck.fit_freedom
        spreads = spread * freedom / chdtri(freedom, SPREAD_QUANTILES)
        return [replace(luck, fits=float(each) - luck.explained) for each in spreads]

    @cached_property
    def _useful_rounds(self) -> list[int]:
        """Some numbers of further rounds, up to the one that gives the narrowest interval."""
        steps = self._more_rounds(min(self.most, self.possible))
        if not self.shrinkage:
            return steps
        narrowest = min([self.rounds, *steps], key=self._radius)
        return [rounds for rounds in steps if rounds <= narrowest]

    def _more_rounds(self, most: float) -> list[int]:
        steps = {int(min(most, math.ceil(self.rounds * 1.25**step))) for step in range(1, 32)}
        return sorted(rounds for rounds in steps if rounds > self.rounds)

    def _radius(self, rounds: int) -> float:
        found = self.comparison
        return found.luck.after(rounds / self.rounds, self.tested(rounds, 1)).radius(found.level)

    def _chance(self, luck: Luck, rounds: int, images: float) -> float:
        found, tested = self.comparison, self.tested(rounds, images)
        later = luck.after(rounds / self.rounds, tested)
        prior = PRIOR * found.luck.variance
        kept = min(1.0, (prior + later.variance) / (prior + luck.variance))
        shift = centring(found.observations * tested)
        expected = shift * kept * found.difference
        moved = shift * math.sqrt(max(kept * (luck.variance - later.variance), 1e-18))
        radius = later.radius(found.level)
        inner = min(radius, max(0.0, found.margin - radius))  # a smaller gap is equivalent, and one past radius real

        def within(bound: float) -> float:
            return float(ndtr((bound - expected) / moved) - ndtr((-bound - expected) / moved))

        return 1 - within(radius) + within(inner)
