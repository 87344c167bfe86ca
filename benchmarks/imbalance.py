"""On real images: what aiming at balanced accuracy gains, and how many of the doubtful labels are planted errors."""

import os
import tempfile
from collections.abc import Iterator
from contextlib import chdir
from pathlib import Path
from typing import Any
from unittest import mock

import numpy as np
from sklearn.metrics import balanced_accuracy_score

import evolab
from benchmarks.measure import Measurement, timed
from evolab.report.record import read_evidence
from evolab.report.suspects import suspects

Cut = tuple[str, dict[int, int]]  # a dataset, and how many images to take of some of its classes
AIMED_CUTS: list[Cut] = [
    ("cifar10", {5: 50, 7: 800}),
    ("cifar10", {1: 500, 9: 100, 0: 40, 6: 20}),
    ("fashion_mnist", {2: 700, 4: 35}),
    ("fashion_mnist", {7: 600, 9: 60, 5: 20}),
]
CNN = {"width": 12, "size": 16, "epochs": 20}
LEARNERS: dict[str, tuple[str, dict[str, Any]]] = {
    "forest": ("random_forest", {"n_estimators": 100}),
    "forest with class weights": ("random_forest", {"n_estimators": 100, "class_weight": "balanced"}),
    "XGBoost": ("xgboost", {"size": 12}),
    "CNN": ("cnn", CNN),
    "overconfident CNN": ("cnn", {"architecture": "lenet5_simple", "recipe": "lenet_tutorial", "epochs": 40}),
    "logistic regression with class weights": (
        "sklearn.linear_model:LogisticRegression",
        {"size": 12, "class_weight": "balanced", "max_iter": 1000},
    ),
}
TESTED = 300  # images a class
PLANTED_CUTS: dict[str, list[Cut]] = {
    "balanced": [("mnist", dict.fromkeys(range(10), 120)), ("fashion_mnist", dict.fromkeys((0, 2, 3, 7, 9), 240))],
    "imbalanced": [("mnist", {3: 900, 5: 250, 8: 100}), ("fashion_mnist", {3: 900, 0: 250, 1: 100})],
}
PLANTED_SHARES = (0.0, 0.02, 0.05)
LEAST_PRECISION = 0.8
STUDY = """data = "data.npz"
protocols.cv = { folds = 3 }
learners.cnn = { width = 12, size = 16, epochs = 12 }
learners.random_forest = { n_estimators = 100, size = 14 }
"""


def images_of(cut: Cut, last: bool = False) -> tuple[np.ndarray, np.ndarray]:
    """The first images of each class, or the `last`, which are from the dataset's test split."""
    dataset, step = evolab.load(cut[0]), -1 if last else 1
    rows = np.concatenate([np.flatnonzero(dataset.labels == label)[::step][:count] for label, count in cut[1].items()])
    return np.asarray(dataset.images[rows]), np.unique(dataset.labels[rows], return_inverse=True)[1]


def aimed_scores(kind: str, parameters: dict[str, Any], cut: Cut) -> list[float]:
    """Balanced accuracy when aiming at accuracy, when dividing that by the class shares, and when aiming at it."""
    images, labels = images_of(cut)
    tested, truth = images_of((cut[0], dict.fromkeys(cut[1], TESTED)), last=True)
    model = evolab.learner(kind, random_state=0, **parameters)
    plain = model.fit(images, labels).predict_proba(tested)
    aimed = model.fit(images, labels, metric="balanced_accuracy").predict_proba(tested)
    return [balanced_accuracy_score(truth, p.argmax(axis=1)) for p in (plain, plain / np.bincount(labels), aimed)]


def aiming(name: str) -> Measurement:
    seconds, found = timed(lambda: [aimed_scores(*LEARNERS[name], cut) for cut in AIMED_CUTS])
    plain, by_shares, aimed = np.mean(found, axis=0)
    quality = f"balanced accuracy {aimed:.1%}; {plain:.1%} without, {by_shares:.1%} dividing by the class shares"
    return Measurement(f"Imbalance: {name}", seconds, quality=quality, as_good=aimed > plain - 0.01)


def listed(cut: Cut, share: float) -> list[bool]:
    """For each label that a study doubts, whether it is one of the `share` that were changed at random."""
    (images, labels), rng = images_of(cut, last=True), np.random.default_rng(0)
    planted = rng.permutation(len(labels))[: round(share * len(labels))]
    labels[planted] = (labels[planted] + rng.integers(1, len(cut[1]), len(planted))) % len(cut[1])
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        np.savez("data.npz", x=images, y=labels)
        Path("planted.toml").write_text(STUDY)
        with mock.patch.dict(os.environ, EVOLAB_CACHE=str(Path(folder, "cache"))):
            return [suspect.row in planted for suspect in suspects(read_evidence(evolab.run("planted.toml").folder))]


def doubting(kind: str, share: float) -> Measurement:
    seconds, found = timed(lambda: [planted for cut in PLANTED_CUTS[kind] for planted in listed(cut, share)])
    job, quality = f"Doubtful labels: {kind}, {share:.0%} wrong", f"{sum(found)} of the {len(found)} listed are planted"
    return Measurement(job, seconds, quality=quality, as_good=not share or sum(found) >= LEAST_PRECISION * len(found))


def run() -> Iterator[Measurement]:
    yield from map(aiming, LEARNERS)
    yield from (doubting(kind, share) for kind in PLANTED_CUTS for share in PLANTED_SHARES)
