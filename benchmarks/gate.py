"""How often the gate of `evolab diff` fails a change of seed, and catches a loss: `python -m benchmarks.gate`.

Real learners run on small cuts of real data under several study seeds, half of which have 30 more images. The gate
judges each run against each other one. Fits are kept in evolab's store, so only the first call trains.
"""

import argparse
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import permutations, product
from typing import Any

import numpy as np
from threadpoolctl import threadpool_limits

import evolab
from benchmarks.measure import Measurement, timed
from evolab.fingerprints import digest
from evolab.report.analysis import SCHEMES
from evolab.report.data_rules import REVISIONS
from evolab.report.diff.gate import judge
from evolab.report.diff.pairing import Pair, Tested, pair_up
from evolab.report.diff.row_map import RowMap
from evolab.stats.contributions import contributions
from evolab.stats.design import Design
from evolab.stats.outcomes import Outcomes
from evolab.study.definition.schema import parse_study
from evolab.study.protocols.layout import Layout, Split
from evolab.study.protocols.splitting import make_splits
from evolab.study.store import Store
from evolab.study.trial import Trial

Setup = tuple[str, dict[str, Any]]  # a learner's kind and settings
TUNING, REPORTED = ("fashion_mnist",), ("mnist", "cifar10")
SIZES = (100, 300, 1200)
PROTOCOLS = ("5 folds", "5 draws", "fixed, 3 seeds", "fixed, 1 seed", "holdout, 3 seeds")
LEARNERS = ("forest", "mlp", "neighbours", "cnn")
CLASSES, SIDE, ADDED, SEEDS = 5, 12, 30, 12
LOSS, MOST_FALSE_ALARMS = 0.1, 0.05
COLUMNS = {
    "seed": "Fails another seed",
    "seed, all": "with four learners",
    "added, all": "and 30 more images",
    "other": "Catches a worse learner",
    "loss": "Catches spoiled predictions",
    "loss, all": "in one of four learners",
    "added loss": "with 30 more images",
}


@dataclass(frozen=True)
class Cut:
    """The first `size` images of five classes. A third of them are the fixed protocol's test set."""

    dataset: str
    size: int

    def rows(self, added: int) -> tuple[np.ndarray, np.ndarray]:
        """Images and labels. The classes take turns, and the `added` images come last."""
        images, labels = _pool(self.dataset)
        return images[: self.size + added], labels[: self.size + added]


@cache
def _pool(name: str) -> tuple[np.ndarray, np.ndarray]:
    each = (max(SIZES) + ADDED) // CLASSES
    dataset = evolab.load(name, SIDE, per_class=each, test_per_class=1)
    rows = np.stack([np.flatnonzero(dataset.labels == 2 * label)[:each] for label in range(CLASSES)], axis=1).ravel()
    return np.asarray(dataset.images[rows]), dataset.labels[rows] // 2


def setups(images: int) -> dict[str, Setup]:
    """From one that ignores its seed to a CNN whose 50 steps or so leave it at its seed's mercy."""
    return {
        "forest": ("random_forest", {"n_estimators": 15, "n_jobs": 1}),
        "mlp": ("mlp", {"features": "pixels", "hidden": 16, "steps": 60, "init": "glorot", "learning_rate": 1.0}),
        "neighbours": ("sklearn.neighbors:KNeighborsClassifier", {"n_neighbors": 3}),
        "cnn": ("cnn", {"width": 4, "batch_size": 32, "learning_rate": 0.02, "epochs": min(50, 1 + 1500 // images)}),
    }


def fitted(cut: Cut, added: int, learner: Setup, split: Split) -> Outcomes:
    """One trial, from the store if it is there."""
    (images, labels), (kind, settings) = cut.rows(added), learner
    rows = [digest(own.tobytes()) for own in (split.train, split.test)]
    key, store = digest(["gate", cut.dataset, SIDE, kind, settings, rows, split.seed, REVISIONS]), Store()
    trial = store.get(key)
    if trial is None:
        model = evolab.learner(kind, **settings).set_params(random_state=split.seed)
        trial = Trial(model.fit(images[split.train], labels[split.train]).predict_proba(images[split.test]), ())
        store.put(key, trial)
    return Outcomes.of(trial.probabilities[None], labels[split.test])


def study_run(cut: Cut, protocol: str, seed: int, added: int) -> dict[str, Tested]:
    """Each learner's results on the splits that a study with this seed makes."""
    table = {
        "5 folds": {"kind": "kfold", "folds": 5},
        "5 draws": {"kind": "draws", "draws": 5, "per_class": cut.size // (8 * CLASSES)},
        "fixed, 3 seeds": {"kind": "fixed", "seeds": 3},
        "fixed, 1 seed": {"kind": "fixed", "seeds": 1},
        "holdout, 3 seeds": {"kind": "holdout", "seeds": 3},
    }[protocol]
    labels = cut.rows(added)[1]
    rows = np.arange(len(labels))
    layout = Layout(labels, rows, (rows % 3 == 0) & protocol.startswith("fixed"), tuple(map(str, range(CLASSES))))
    study = parse_study({"data": cut.dataset, "seed": seed, "protocols": {"p": table}, "learners": {"mlp": {}}})
    made = make_splits(study, layout)["p"]
    tests, sizes = tuple(split.test for split in made.splits), tuple(len(split.train) for split in made.splits)
    design = Design(SCHEMES.get(made.kind, "seeds"), labels, rows, CLASSES, tests, sizes)
    # Added images must not change the epochs, or the run would differ by more than its seed and data.
    trained = {"draws": sizes[0], "fixed": 2 * cut.size // 3}.get(made.kind, 4 * cut.size // 5)
    return {
        name: Tested(design, [fitted(cut, added, setup, split) for split in made.splits])
        for name, setup in setups(trained).items()
    }


def accuracy(side: Tested) -> float:
    """Over all of its splits."""
    return contributions(*side, "accuracy").value


def spoiled(side: Tested, seed: int) -> Tested:
    """With images picked at random wrong in every fit, as many as it takes to lose ten points on average."""
    labels = side.design.labels
    picked = np.random.default_rng(seed).random(len(labels)) < LOSS / accuracy(side)
    results = [
        replace(own, predicted=np.where(picked[test], (labels[test] + 1) % CLASSES, own.predicted))
        for own, test in zip(side.results, side.design.tests, strict=True)
    ]
    return Tested(side.design, results)


def paired(old: Tested, new: Tested) -> Pair:
    """The new data begins with the old."""
    rows, longer = np.arange(len(old.design.labels)), np.arange(len(new.design.labels))
    pair = pair_up(old, new, RowMap(rows, {}, rows >= 0, longer < len(rows)))
    assert pair
    return pair


def fails(pair: Pair, questions: int = 1) -> bool:
    """The gate's answer, with `questions` changed learners in the diff."""
    return judge(pair, "accuracy", 0.01, questions).fails


def answers(cut: Cut, protocol: str) -> Iterator[tuple[str, bool]]:
    """Each of the gate's answers, with the column that it counts in."""
    plain = [study_run(cut, protocol, seed, 0) for seed in range(SEEDS)]
    grown = [study_run(cut, protocol, SEEDS + seed, ADDED) for seed in range(SEEDS)]
    for old, new in permutations(plain, 2):
        pairs = [paired(old[name], new[name]) for name in LEARNERS]
        changed = [pair for pair in pairs if not pair.unchanged]
        yield from (("seed", fails(pair)) for pair in changed)
        yield "seed, all", any(fails(pair, len(changed)) for pair in changed)
    for old, new in product(plain, grown):
        yield "added, all", any(fails(paired(old[name], new[name]), len(LEARNERS)) for name in LEARNERS)
    for number, (seed, back, name) in enumerate(product(range(SEEDS), (1, 2), LEARNERS)):
        old = plain[seed - back][name]
        pair = paired(old, spoiled(plain[seed][name], number))
        yield from (("loss", fails(pair)), ("loss, all", fails(pair, len(LEARNERS))))
        yield "added loss", fails(paired(old, spoiled(grown[seed][name], number)))
    means = {name: np.mean([accuracy(run[name]) for run in plain]) for name in LEARNERS}
    for better, worse in permutations(LEARNERS, 2):
        if abs(means[better] - means[worse] - LOSS) <= 0.02:
            yield from (("other", fails(paired(run[better], run[worse]))) for run in plain)


def rates(datasets: tuple[str, ...], protocol: str, size: int) -> dict[str, float]:
    """The share of the answers in each column that were "fail"."""
    found = defaultdict(list)
    with threadpool_limits(1):
        for dataset in datasets:
            for column, failed in answers(Cut(dataset, size), protocol):
                found[column].append(failed)
    return {column: float(np.mean(own)) for column, own in found.items()}


def run() -> Iterator[Measurement]:
    """For `python -m benchmarks gate`, which fails if a row has too many false alarms."""
    for protocol, size in product(PROTOCOLS, SIZES):
        seconds, found = timed(lambda: rates(REPORTED, protocol, size))  # noqa: B023 (it is called at once)
        alarms = max(found["seed"], found["seed, all"])  # added images can cause a real loss
        quality = f"fails at most {alarms:.1%} of the changes of seed, and {found['loss']:.0%} of the ten-point losses"
        job = f"Gate: {protocol}, {size:,} images"
        yield Measurement(job, seconds, quality=quality, as_good=alarms <= MOST_FALSE_ALARMS)


def main() -> None:
    """Prints the table of docs/review.md."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--tuning", action="store_true", help="use the data that the gate's constants were chosen on")
    datasets = TUNING if parser.parse_args().tuning else REPORTED
    print(f"| Protocol | Images | {' | '.join(COLUMNS.values())} |\n|---|--:|{'--:|' * len(COLUMNS)}")
    for protocol, size in product(PROTOCOLS, SIZES):
        found = rates(datasets, protocol, size)
        cells = [f"{found[column]:.0%}" if column in found else "–" for column in COLUMNS]
        print(f"| {protocol} | {size:,} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
