"""Grid search in which one fit answers many grid points."""

from collections.abc import Callable, Collection
from itertools import product
from typing import Any

import numpy as np
from joblib import Parallel, delayed

from evolab.data.splits import stratified_folds
from evolab.errors import InputError, problem_of, unknown
from evolab.learners.base import Training
from evolab.learners.declaration import Table

Point = dict[str, Any]
Grid = dict[str, list[Any]]


def check_grid(grid: object, names: Collection[str]) -> None:
    """Raise `InputError` unless `grid` maps some of `names` to lists of values."""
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

    def attempt(family: list[int], fold: int) -> list[float] | str:
        try:
            return score([points[index] for index in family], *partitions[fold])
        except Exception as error:
            return problem_of(error)

    found = Parallel(workers, require="sharedmem", batch_size=1)(delayed(attempt)(*fit) for fit in fits)
    scores, problems = np.zeros((len(partitions), len(points))), np.full(len(points), "", object)
    for (family, fold), own in zip(fits, found, strict=True):
        if isinstance(own, str):
            problems[family] = own
        else:
            scores[fold, family] = own
    return cv_results(points, scores, problems.tolist())


def check_some_succeeded(points: list[Point], problems: list[str]) -> None:
    """Raise `InputError` if every point has a problem."""
    if all(problems):
        setting = ", ".join(f"{name} = {_label(value)}" for name, value in points[0].items())
        raise InputError(f"Every setting of the search failed. With {setting}: {problems[0]}")


def cv_results(points: list[Point], scores: np.ndarray, problems: list[str], worst: float = 0.0) -> dict[str, Any]:
    """`scores` is (folds, points). A point with a problem scores `worst`, and ranks below every point without one."""
    check_some_succeeded(points, problems)
    failed = np.array([bool(problem) for problem in problems])
    scores = np.where(failed, worst, scores)
    means = scores.mean(axis=0)
    merits = np.where(failed, worst - 1, means)
    return {
        "params": points,
        **{f"param_{name}": [point[name] for point in points] for name in points[0]},
        **{f"split{fold}_test_score": row for fold, row in enumerate(scores)},
        "mean_test_score": means,
        "std_test_score": scores.std(axis=0),
        "rank_test_score": 1 + (merits[None] > merits[:, None]).sum(axis=1),
        "problem": problems,
    }


def keep_search(learner: Any, results: dict[str, Any], table_name: str = "grid") -> Point:
    """Leave GridSearchCV's attributes and a report table on `learner`, and return the best point."""
    learner.cv_results_ = results
    learner.best_index_ = int(results["rank_test_score"].argmin())
    learner.best_params_ = results["params"][learner.best_index_]
    learner.best_score_ = float(results["mean_test_score"][learner.best_index_])
    table: Table = {name: [_label(value) for value in results[f"param_{name}"]] for name in learner.best_params_}
    table["inner_accuracy"] = results["mean_test_score"].tolist()
    learner.tables_[table_name] = table
    if any(results["problem"]):
        # A report draws "grid" as a matrix, which has no room for causes, and prints "tuning".
        learner.tables_["tuning"] = table | {"problem": [problem or None for problem in results["problem"]]}
    return learner.best_params_


def _label(value: object) -> str:
    return "none" if value is None else f"{value:.4g}" if isinstance(value, float) else str(value)
