"""The searches of `tuned` against Optuna's TPE with pruning, at equal training operations, on CIFAR-10.

Both sides train the same CNN on one thread, search the same space on the same held-out rows, and fit their best setting
on all training rows. Test rows score that fit, and no search sees them.
"""

import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
import optuna
import torch
from scipy.stats import sem, t
from sklearn.base import clone

import evolab
from benchmarks.measure import Measurement, timed
from evolab.data.splits import hold_out
from evolab.learners.registry import declaration_of
from evolab.learners.tuning.search_space import SearchSpace
from evolab.nets.monitor import Monitor

METHODS, SEEDS = ("genetic", "tpe", "random"), 6
SETTINGS, EPOCHS, HELD_OUT = 27, 18, 0.25
SPACE = declaration_of("cnn").space | {"width": {"low": 8, "high": 32, "log": True}}
CNN = evolab.learner("cnn", epochs=EPOCHS, flip=True, device="cpu")


@dataclass(frozen=True)
class Outcome:
    accuracy: float
    operations: float
    seconds: float


def suggested(trial: optuna.Trial, name: str, values: list | dict) -> float:
    if isinstance(values, list):
        return trial.suggest_categorical(name, values)
    return (trial.suggest_int if isinstance(values["low"], int) else trial.suggest_float)(name, **values)


def optuna_search(images: np.ndarray, labels: np.ndarray, seed: int) -> Iterator[tuple[dict, float, float]]:
    """After each trial: the best setting, and the operations and seconds so far.

    The pruner looks where `tuned` has its rungs. Unlike there, a trial that it keeps goes on instead of starting again.
    """
    train, held_out = hold_out(labels, None, HELD_OUT, seed)
    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=EPOCHS // 9, reduction_factor=3)
    study = optuna.create_study(direction="maximize", sampler=optuna.samplers.TPESampler(seed=seed), pruner=pruner)
    space = SearchSpace(SPACE)
    study.enqueue_trial(space.point(space.start))  # where `tuned` starts too
    operations = seconds = 0.0

    def objective(trial: optuna.Trial) -> float:
        nonlocal operations
        model = clone(CNN).set_params(random_state=seed, **{n: suggested(trial, n, v) for n, v in SPACE.items()})
        accuracies = []

        def after_epoch(probabilities: np.ndarray) -> dict[str, float]:
            accuracies.append(float(np.mean(probabilities.argmax(axis=1) == labels[held_out])))
            trial.report(accuracies[-1], len(accuracies))
            if len(accuracies) < EPOCHS and trial.should_prune():
                raise optuna.TrialPruned
            return {"test_accuracy": accuracies[-1], "test_loss": 0.0}

        try:
            model.fit(images[train], labels[train], monitor=Monitor(images[held_out], after_epoch))
        finally:
            operations += model.size_.training_operations * len(accuracies) / EPOCHS
        assert len(accuracies) == EPOCHS, "the pruner must see every epoch"
        return accuracies[-1]

    while True:
        start = time.perf_counter()
        study.optimize(objective, n_trials=1)
        seconds += time.perf_counter() - start
        yield study.best_params, operations, seconds


def one_seed(training: tuple, test: tuple, seed: int) -> dict[str, tuple[Outcome, Outcome]]:
    """Each method's outcome, beside Optuna's once it has spent at least as many operations on its search."""
    ours, spent = {}, {}
    for method in METHODS:
        settings = {"space": SPACE, "method": method, "budget": SETTINGS, "validation_fraction": HELD_OUT}
        model = evolab.learner("tuned", learner=CNN, random_state=seed, **settings)
        seconds, _ = timed(lambda: model.fit(*training))  # noqa: B023
        ours[method] = Outcome(model.score(*test), model.size_.training_operations, seconds)
        spent[method] = model.size_.training_operations - model.best_estimator_.size_.training_operations
    found, search, operations = {}, optuna_search(*training, seed), 0.0
    for method in sorted(METHODS, key=spent.get):
        while operations < spent[method]:
            best, operations, searching = next(search)
        model = clone(CNN).set_params(random_state=seed, **best)
        fitting, _ = timed(lambda: model.fit(*training))  # noqa: B023
        theirs = Outcome(model.score(*test), operations + model.size_.training_operations, searching + fitting)
        found[method] = ours[method], theirs
    return found


def run() -> Iterator[Measurement]:
    torch.set_num_threads(1)
    optuna.logging.set_verbosity(optuna.logging.WARNING)
    data = evolab.load("cifar10", per_class=100, test_per_class=500)
    training, test = ((np.array(data.images[data.split == s]), data.labels[data.split == s]) for s in ("train", "test"))
    clone(CNN).set_params(epochs=1).fit(*training)  # loads the libraries
    seeds = [one_seed(training, test, seed) for seed in range(SEEDS)]
    for method in METHODS:
        accuracy, operations, seconds = (
            np.array([[getattr(side, name) for side in seed[method]] for seed in seeds]).T
            for name in ("accuracy", "operations", "seconds")
        )
        gaps = accuracy[0] - accuracy[1]
        low, high = t.interval(0.95, SEEDS - 1, gaps.mean(), sem(gaps))
        quality = (
            f"{accuracy[0].mean():.1%} against {accuracy[1].mean():.1%} (difference {100 * low:+.1f} to "
            f"{100 * high:+.1f} points), with {operations[0].sum() / operations[1].sum():.0%} of its operations"
        )
        job = f"Tuning a CNN by `{method}`, {SETTINGS} settings, mean of {SEEDS} seeds"
        ours, theirs = seconds.mean(axis=1).tolist()
        yield Measurement(job, ours, "Optuna", theirs, "2x", quality, as_good=bool(high > 0))
