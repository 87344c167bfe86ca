"""Grid search in which one fit answers many grid points."""

from collections.abc import Callable, Collection
from itertools import product
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from evolab.data.splits import stratified_folds
from evolab.errors import InputError, unknown
from evolab.learners.base import Table, Training

Point = dict[str, Any]
Grid = dict[str, list[Any]]


def check_grid(grid: object, names: Collection[str]) -> None:
    if not isinstance(grid, dict):
        raise InputError(f"grid must map parameters to lists of values, not {grid!r}.")
    for name, values in grid.items():
        if name not in names:
            raise unknown("grid parameter", name, names)
        if isinstance(values, str) or not isinstance(values, Collection) or not len(values):
            raise InputError(f"grid.{name} must be a list of values, not {values!r}.")


def grid_points(grid: Grid) -> list[Point]:
    """In the order of scikit-learn's ParameterGrid, so that ties fall as they do in GridSearchCV."""
    names = sorted(grid)
    values = [[value.item() if isinstance(value, np.generic) else value for value in grid[name]] for name in names]
    return [dict(zip(names, chosen, strict=True)) for chosen in product(*values)]


def search_grid(
    grid: Grid,
    staged: Collection[str],
    training: Training,
    folds: int,
    score: Callable[[list[Point], np.ndarray, np.ndarray], list[float]],
    workers: int = 1,
) -> dict[str, Any]:
    """GridSearchCV's `cv_results_`. `score` gets all points that differ only in `staged` parameters at once."""
    points = grid_points(grid)
    families: dict[str, list[int]] = {}
    for index, point in enumerate(points):
        families.setdefault(repr([value for name, value in point.items() if name not in staged]), []).append(index)
    partitions = stratified_folds(training.labels, training.groups, folds, training.seed)
    # Grids usually end with their dearest values, and a long fit that starts last leaves the other workers idle.
    fits = list(product(reversed(families.values()), range(len(partitions))))
    found = Parallel(workers, require="sharedmem", batch_size=1)(
        delayed(score)([points[index] for index in family], *partitions[fold]) for family, fold in fits
    )
    scores = np.empty((len(partitions), len(points)))
    for (family, fold), own in zip(fits, found, strict=True):
        scores[fold, family] = own
    return cv_results(points, scores)


def cv_results(points: list[Point], scores: np.ndarray) -> dict[str, Any]:
    """`scores` is (folds, points)."""
    means = scores.mean(axis=0)
    return {
        "params": points,
        **{f"param_{name}": [point[name] for point in points] for name in points[0]},
        **{f"split{fold}_test_score": row for fold, row in enumerate(scores)},
        "mean_test_score": means,
        "std_test_score": scores.std(axis=0),
        "rank_test_score": 1 + (means[None] > means[:, None]).sum(axis=1),
    }


def keep_search(learner: Any, results: dict[str, Any], table_name: str = "grid") -> Point:
    """Leave GridSearchCV's attributes and a report table on `learner`, and return the best point."""
    learner.cv_results_ = results
    learner.best_index_ = int(results["rank_test_score"].argmin())
    learner.best_params_ = results["params"][learner.best_index_]
    learner.best_score_ = float(results["mean_test_score"][learner.best_index_])
    table: Table = {name: [_label(value) for value in results[f"param_{name}"]] for name in learner.best_params_}
    learner.tables_[table_name] = table | {"inner_accuracy": results["mean_test_score"].tolist()}
    return learner.best_params_


def _label(value: object) -> str:
    return "none" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
