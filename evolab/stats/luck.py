"""The two sources of luck in a score or a difference: which images were tested, and which fits were drawn."""

import math
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

from evolab.stats.design import Design

# These were chosen on the tuning cases of `python -m benchmarks.statistics`, and are reported on the others.
OVERLAP = 1.15  # folds train on each other's test images, which the images' own variance does not show
LASTING = 1.0  # of Nadeau and Bengio's term: the spread between folds that more repeats never average out
UNMEASURED_NOISE = 0.4  # of the images' variance, which a forecast expects to average out until a repeat has shown it


@dataclass(frozen=True)
class Luck:
    """Variances of an estimate, each in a part that more fits average out and a part that they do not."""

    images: float  # of each image's long-run result
    noise: float  # of the fits' disagreement on single images
    fits: float  # of fits that are good or bad on all images at once
    training: float  # the same, as far as it comes from training images that all folds share
    image_freedom: float
    fit_freedom: float

    @property
    def variance(self) -> float:
        """The variance of the estimate."""
        return self.images + self.noise + self.fits + self.training

    def radius(self, level: float) -> float:
        """Half the width of the interval at `level`.

        Each source keeps its own t quantile (Banerjee). Pooled with the images' many degrees of freedom, three seeds
        that happen to agree would pass for certainty.
        """
        by_images, by_fits = stdtrit([self.image_freedom, self.fit_freedom], (1 + level) / 2)
        return math.sqrt(by_images**2 * (self.images + self.noise) + by_fits**2 * (self.fits + self.training))

    def after(self, fits: float = 1, images: float = 1) -> "Luck":
        """What it would be with so many times the fits, and the test images."""
        return Luck(
            self.images / images,
            self.noise / (images * fits),
            self.fits / fits,
            self.training / images,
            max(1, (self.image_freedom + 1) * images - 1),
            (self.fit_freedom + 1) * fits - 1,
        )


def luck_of(design: Design, a: np.ndarray, b: np.ndarray | None = None) -> Luck:
    """From the cells of one learner's `Contributions`, or of two, whose difference is then meant."""
    cells = a if b is None else a - b
    splits, (_, unit) = len(design.tests), design.cells
    by_unit, visits = np.bincount(unit, cells), np.bincount(unit)
    units = len(by_unit)
    total = float(by_unit @ by_unit) * units / max(1, units - 1)
    residuals = cells - (by_unit / visits)[unit]
    noise = float(np.sum(residuals**2 * (visits / (visits - 1).clip(min=1))[unit]))
    if visits.max() == 1:
        noise = UNMEASURED_NOISE * total
    luck = Luck(max(0.0, total - noise), min(noise, total), 0.0, 0.0, max(1, units - 1), max(1, splits - 1))
    if splits == 1:
        return luck

    spread = _spread(design, cells)
    if design.fixed:
        if design.scheme == "seeds" and b is not None:
            luck = replace(luck, fit_freedom=_welch_freedom(_spread(design, a), _spread(design, b), splits))
        return replace(luck, fits=max(0.0, spread / splits - noise))
    excess = max(0.0, spread - _spread_by_images(design, cells))
    overlap = len(design.rows) / sum(design.train_sizes)
    return replace(
        luck,
        images=OVERLAP * luck.images,
        noise=OVERLAP * luck.noise,
        fits=excess / splits,
        training=LASTING * excess * overlap,
    )


def _spread(design: Design, cells: np.ndarray) -> float:
    """The variance between the splits' scores. Unlike a fold's own balanced accuracy, it needs no class in any fold."""
    return float(np.var(len(design.tests) * np.bincount(design.cells[0], cells), ddof=1))


def _spread_by_images(design: Design, cells: np.ndarray) -> float:
    """The variance between the folds' scores that their different test images would cause alone."""
    split = design.cells[0]
    sizes = np.bincount(split)
    within = np.bincount(split, cells**2) - np.bincount(split, cells) ** 2 / sizes
    return float(len(sizes) * np.sum(within * sizes / (sizes - 1).clip(min=1)))


def _welch_freedom(a: float, b: float, seeds: int) -> float:
    return (seeds - 1) * (a + b) ** 2 / (a**2 + b**2) if a + b > 0 else seeds - 1
