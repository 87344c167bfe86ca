"""Many independent studies of one kind. Their fits are kept in the cache, so another recipe is judged in minutes."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from joblib import Memory

from benchmarks.statistics.learners import LINEUPS
from benchmarks.statistics.populations import Population
from evolab.data.splits import stratified_folds
from evolab.folders import cache_folder
from evolab.stats.design import Design, Results
from evolab.stats.outcomes import Outcomes

FOLDS = 5
BANK_FITS, BANK_IMAGES = 150, 8000
kept = Memory(cache_folder("calibration"), verbose=0).cache

Study = tuple[Design, dict[str, Results]]


@dataclass(frozen=True)
class Case:
    """`rounds` lists the repeats, seeds or draws at which the studies are judged. They have the last of them."""

    name: str
    population: Population
    lineup: str
    scheme: str
    images: int  # in all for folds, and else those that are tested
    rounds: tuple[int, ...]
    count: int = 400
    trained: int = 200  # images, for seeds and draws

    def studies(self) -> Iterator[Study]:
        return _cross_validated(self) if self.scheme == "folds" else _from_bank(self)


def cross_validate(
    images: np.ndarray, labels: np.ndarray, groups: np.ndarray, lineup: str, repeats: int, rng: np.random.Generator
) -> Study:
    """A study that is fitted now, and not kept."""
    return _as_study(*_fit_joined(images, labels, groups, lineup, repeats, rng))


def _cross_validated(case: Case) -> Iterator[Study]:
    fitted = _fit_folds(case.population, case.lineup, case.images, case.rounds[-1], case.count)
    return (_as_study(*each) for each in fitted)


@kept
def _fit_folds(population: Population, lineup: str, size: int, repeats: int, count: int) -> list[tuple]:
    rng = np.random.default_rng(0)
    return [_fit_joined(*population.cut(size, rng), lineup, repeats, rng) for _ in range(count)]


def _fit_joined(
    images: np.ndarray, labels: np.ndarray, groups: np.ndarray, lineup: str, repeats: int, rng: np.random.Generator
) -> tuple:
    """A learner's folds are joined into one table, since the cache is slow with many small arrays."""
    splits = [fold for seed in range(repeats) for fold in stratified_folds(labels, groups, FOLDS, seed)]
    fits = [LINEUPS[lineup](images[train], labels[train], images[test], rng) for train, test in splits]
    tests = tuple(test for _, test in splits)
    truth = labels[np.concatenate(tests)]
    joined = {name: Outcomes.of(np.concatenate([fit[name] for fit in fits])[None], truth) for name in fits[0]}
    return labels, groups, tests, joined


def _as_study(labels: np.ndarray, groups: np.ndarray, tests: tuple, joined: dict[str, Outcomes]) -> Study:
    sizes = tuple(len(labels) - len(test) for test in tests)
    ends = np.cumsum([len(test) for test in tests])
    parts = [slice(end - len(test), end) for end, test in zip(ends, tests, strict=True)]
    results = {name: [own.where(part) for part in parts] for name, own in joined.items()}
    return Design("folds", labels, groups, labels.max() + 1, tests, sizes), results


def _from_bank(case: Case) -> Iterator[Study]:
    """Fits and test images are drawn with replacement from a bank, whose mean is thus the exact truth."""
    labels, groups, bank = _fit_bank(case.population, case.lineup, case.trained, case.scheme == "draws")
    rng, rounds = np.random.default_rng(1), case.rounds[-1]
    members = np.argsort(groups, kind="stable").reshape(groups.max() + 1, -1)
    for _ in range(case.count):
        picked = members[rng.integers(len(members), size=case.images // members.shape[1])]
        rows, units = picked.ravel(), np.repeat(np.arange(len(picked)), picked.shape[1])
        fits, swapped = rng.integers(BANK_FITS, size=rounds), rng.random(rounds) < 0.5
        results = {}
        for name in bank:
            # Twins swap places at random, which makes them exactly equal in the bank too.
            twin = name.removeprefix("twin ") if name.startswith("twin ") else f"twin {name}"
            sources = [bank[twin if swap and twin in bank else name] for swap in swapped]
            results[name] = [
                Outcomes(*(array[fit, rows][None] for array in vars(source).values()))
                for source, fit in zip(sources, fits, strict=True)
            ]
        tests, sizes = (np.arange(len(rows)),) * rounds, (case.trained,) * rounds
        yield Design(case.scheme, labels[rows], units, labels.max() + 1, tests, sizes), results


@kept
def _fit_bank(population: Population, lineup: str, trained: int, redrawn: bool) -> tuple:
    rng = np.random.default_rng(0)
    test, labels, groups = population.cut(BANK_IMAGES, rng)
    train, known, _ = population.cut(trained, rng)
    fits = []
    for _ in range(BANK_FITS):
        if redrawn:
            train, known, _ = population.cut(trained, rng)
        fits.append(LINEUPS[lineup](train, known, test, rng))
    return labels, groups, {name: Outcomes.of(np.stack([fit[name] for fit in fits]), labels) for name in fits[0]}
