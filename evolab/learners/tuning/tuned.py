"""Hyperparameter search for any learner, inside its training rows."""

from collections import Counter
from dataclasses import dataclass
from typing import Any

import numpy as np

from evolab.data.balancing import score_of
from evolab.data.rows import Samples, take
from evolab.data.splits import stratified_folds
from evolab.errors import InputError, unknown
from evolab.evolve.genetic import Genome, genetic_search
from evolab.learners.adapter import Adapter, as_learner
from evolab.learners.base import Learner, Training
from evolab.learners.tuning.grid import Point, cv_results, grid_points, keep_search, problem_of
from evolab.nets.size import Size
from evolab.parameters import check_choice, check_count, check_number

SETTINGS_CHECKED = 200  # at most, for each value


@dataclass(repr=False, eq=False)
class Tuned(Learner):
    """The learner "tuned": any other learner, with its parameters searched on inner folds of the training rows.

    A setting that raises an error loses, and `tables_["tuning"]` gives the cause.

    Parameters:
        learner (default None): The learner or scikit-learn classifier to tune.
        space (default None): Maps each parameter to a list of values, or to a range {"low": ..., "high": ..., "log":
            ...}. Whole-number bounds give whole numbers.
        method (default 'grid'): "grid" tries every combination of the lists. "random" and "genetic" also take ranges.
        budget (default 20): The most settings that "random" and "genetic" try.
        folds (default 3): The number of inner folds on which each setting is scored by the metric.
        random_state (default None): The seed. With None, each fit draws its own.

    Attributes:
        best_estimator_: The best setting, fitted on all training rows.
        cv_results_, best_params_, best_score_: The outcome of the search, as in scikit-learn's GridSearchCV.
    """

    learner: Any = None
    space: dict[str, Any] | None = None
    method: str = "grid"
    budget: int = 20
    folds: int = 3

    def check_parameters(self) -> None:
        """Check the settings of the search, and its space of parameters."""
        check_choice("method", self.method, ("grid", "random", "genetic"))
        check_count("budget", self.budget)
        check_count("folds", self.folds, least=2)
        if not isinstance(self.space, dict) or not self.space:
            raise InputError("space must map at least one parameter to a list of values or a range.")
        for name, values in self.space.items():
            if isinstance(values, dict) and self.method != "grid":
                _check_range(name, values)
            elif not isinstance(values, list | tuple) or not values:
                raise InputError(f"space.{name} must be a list of values (or a range, outside a grid search).")
        for name, values in self.space.items():
            for gene in (0, 1) if isinstance(values, dict) else (np.arange(len(values)) + 0.5) / len(values):
                self._check_value(name, _value(values, gene))

    def _check_value(self, name: str, value: Any) -> None:
        """Refuse a value that no setting can take. One that only clashes with some others just loses there."""
        refusals: Counter[str] = Counter()
        for genes in np.random.default_rng(0).random((SETTINGS_CHECKED, len(self.space or {}))).tolist():
            try:
                return self._candidate(self._point(genes) | {name: value}, 0).check_parameters()
            except InputError as error:
                refusals[str(error)] += 1
        raise InputError(refusals.most_common(1)[0][0])

    def _fit(self, training: Training) -> None:
        samples, labels = training.samples, training.labels
        groups = np.arange(len(labels)) if training.groups is None else training.groups
        partitions = stratified_folds(labels, groups, self.folds, training.seed)
        tried: dict[str, tuple[Point, list[float], str]] = {}
        sizes = []

        def score(point: Point, train: np.ndarray, held_out: np.ndarray) -> float:
            model = self._candidate(point, training.seed)
            model.fit(take(samples, train), labels[train], groups[train], metric=training.metric)
            probabilities = model.predict_proba(take(samples, held_out))
            predicted = model.classes_[probabilities.argmax(axis=1)]
            sizes.append(model.size_)
            return score_of(predicted, labels[held_out], training.metric) if np.isfinite(probabilities).all() else 0.0

        def error(point: Point) -> float:
            if repr(point) not in tried:
                if self.method != "grid" and len(tried) == self.budget:
                    return 1.0
                try:
                    tried[repr(point)] = point, [score(point, *partition) for partition in partitions], ""
                except Exception as failure:
                    tried[repr(point)] = point, [0.0] * len(partitions), problem_of(failure)
            return 1 - float(np.mean(tried[repr(point)][1]))

        self._search(error, training.seed)
        points, scores, problems = zip(*tried.values(), strict=True)
        results = cv_results(list(points), np.array(scores).T, list(problems))
        best = keep_search(self, results, "grid" if self.method == "grid" else "tuning")
        self.best_estimator_ = self._candidate(best, training.seed)
        self.best_estimator_.fit(samples, labels, groups, training.monitor, training.metric)
        self.tables_ = self.best_estimator_.tables_ | self.tables_
        self.size_ = self.best_estimator_.size_ + Size(training_operations=sum(sizes, Size()).training_operations)

    def _predict_proba(self, samples: Samples) -> np.ndarray:
        return self.best_estimator_.predict_proba(samples)

    def _learned_priors(self, training: Training) -> None:
        """The best estimator has divided by its own."""

    def _search(self, error: Any, seed: int) -> None:
        space = self.space or {}
        # More draws than the budget, since a small space repeats its points.
        drawn = [tuple(genes) for genes in np.random.default_rng(seed).random((20 * self.budget, len(space))).tolist()]
        if self.method == "genetic":
            first = drawn[: max(4, self.budget // 4)]
            genetic_search(lambda genome: (error(self._point(genome)),), first, 40, seed)
        else:
            for point in grid_points(space) if self.method == "grid" else map(self._point, drawn):
                error(point)

    def _point(self, genome: Genome) -> Point:
        space = sorted((self.space or {}).items())
        return {name: _value(values, gene) for (name, values), gene in zip(space, genome, strict=True)}

    def _candidate(self, point: Point, seed: int) -> Learner:
        model = as_learner(self.learner)
        known = model.get_params()
        for name, value in point.items():
            path = f"classifier__{name}" if isinstance(model, Adapter) and name not in known else name
            if path not in known:
                raise unknown("parameter to tune", name, [key.removeprefix("classifier__") for key in known])
            model.set_params(**{path: value})
        return model.set_params(random_state=seed)


def _check_range(name: str, bounds: dict[str, Any]) -> None:
    for key in bounds:
        check_choice(f"key in space.{name}", key, ("low", "high", "log"))
    check_number(f"space.{name}.low", bounds.get("low"), 1e-300 if bounds.get("log") else -np.inf)
    check_number(f"space.{name}.high", bounds.get("high"), bounds["low"])


def _value(values: Any, gene: float) -> Any:
    if not isinstance(values, dict):
        return values[min(int(gene * len(values)), len(values) - 1)]
    low, high = values["low"], values["high"]
    value = min(high, low * (high / low) ** gene if values.get("log") else low + gene * (high - low))
    return round(value) if isinstance(low, int) and isinstance(high, int) else float(value)
