"""The two sources of luck in a score or a difference: which images were tested, and which fits were drawn."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from evolab.stats.design import Design

# These three were chosen with `python -m benchmarks.statistics --tuning`, and are reported on other data.
OVERLAP = 1.35  # folds train on each other's test images, which the images' own variance does not show
UNMEASURED_NOISE = 0.5  # the share of that variance that counts as noise until a second fit has tested each image
FOLD_CREDIT = 3.0  # how much of the squared t quantile's surplus is waived for the spread that images explain
PAIRED_SEEDS = 8  # with fewer, Welch's further degrees of freedom are worth more than pairing the seeds


@dataclass(frozen=True)
class Luck:
    """The variance of an estimate, by its source."""

    images: float  # from each image's long-run result, which more fits do not change
    noise: float  # from fits that disagree on single images
    fits: float  # from fits that are good or bad on all images at once; negative where they agree by chance
    explained: float  # the part of `images` and `noise` that shows as spread between the splits
    image_freedom: float
    fit_freedom: float
    credit: float = 0.0

    @property
    def variance(self) -> float:
        """The variance from all sources."""
        return self.images + self.noise + max(0.0, self.fits)

    def radius(self, level: float) -> float:
        """Half the width of the interval at `level`.

        The spread between the splits keeps its own t quantile (Banerjee). Pooled with the images' many degrees of
        freedom, three seeds that happen to agree would pass for certainty.
        """
        by_images, by_fits = stdtrit([self.image_freedom, self.fit_freedom], (1 + level) / 2) ** 2
        counted = min(by_fits, by_images + self.credit) * self.explained
        beyond_images = max(0.0, by_fits * (self.fits + self.explained) - counted)
        return math.sqrt(by_images * (self.images + self.noise) + beyond_images)

    def after(self, fits: float = 1, images: float = 1) -> "Luck":
        """What to expect with so many times the fits, and the test images."""
        return replace(
            self,
            images=self.images / images,
            noise=self.noise / (images * fits),
            fits=max(0.0, self.fits) / fits,
            explained=self.explained / (images * fits),
            image_freedom=max(1, (self.image_freedom + 1) * images - 1),
            fit_freedom=(self.fit_freedom + 1) * fits - 1,
            credit=self.credit if fits <= 1 else 0.0,
        )


def luck_of(design: Design, a: np.ndarray, b: np.ndarray | None = None) -> Luck:
    """From the cells of one learner's `Contributions`, or of two, whose difference is then meant."""
    cells = a if b is None else a - b
    splits, (_, unit) = len(design.tests), design.cells
    by_unit, visits = np.bincount(unit, cells), np.bincount(unit)
    image_freedom, fit_freedom = max(1, len(by_unit) - 1), float(max(1, splits - 1))
    total = float(by_unit @ by_unit) * len(by_unit) / image_freedom
    if splits == 1:
        return Luck(total, 0.0, 0.0, 0.0, image_freedom, fit_freedom)

    noise = UNMEASURED_NOISE * total
    if visits.max() > 1:
        residuals = cells - (by_unit / visits)[unit]
        noise = min(total, float(np.sum(residuals**2 * (visits / (visits - 1).clip(min=1))[unit])))
    spread = _spread(design, cells)
    if not design.fixed:
        images = OVERLAP * (total - noise)
        explained = min(images + noise, _spread_by_images(design, cells))
        # In one repeat, OVERLAP also widens noise that passed for the images' own variance. That pays for the credit.
        credit = FOLD_CREDIT if b is not None and visits.max() == 1 else 0.0
        return Luck(images, noise, spread - explained, explained, image_freedom, fit_freedom, credit)
    if design.scheme == "seeds" and b is not None and splits < PAIRED_SEEDS:
        sides = np.array([_spread(design, a), _spread(design, b)])
        spread = float(sides.sum())
        if spread > 0:
            fit_freedom /= float(np.sum((sides / spread) ** 2))  # Welch-Satterthwaite
    return Luck(total - noise, noise, spread - noise, noise, image_freedom, fit_freedom)


def _spread(design: Design, cells: np.ndarray) -> float:
    """The variance of the mean of the splits' scores, if they were independent.

    Unlike a fold's own balanced accuracy, its sum of cells needs no class in any fold.
    """
    return len(design.tests) * float(np.var(np.bincount(design.cells[0], cells), ddof=1))


def _spread_by_images(design: Design, cells: np.ndarray) -> float:
    """The `_spread` that the folds' different test images would cause alone."""
    split = design.cells[0]
    sizes = np.bincount(split)
    within = np.bincount(split, cells**2) - np.bincount(split, cells) ** 2 / sizes
    return float(np.sum(within * sizes / (sizes - 1).clip(min=1)))
