from contextlib import nullcontext

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier

import evolab
from evolab.errors import UnavailableError
from evolab.learners.trees.forest import RandomForest
from evolab.learners.tuning.grid import cv_results

TABLE, LABELS = (part[:400] for part in load_digits(return_X_y=True))
TABLE = TABLE.astype(np.float32)


def test_a_bad_grid_is_refused_with_the_near_miss():
    with pytest.raises(evolab.InputError, match="Did you mean 'max_depth'"):
        evolab.learner("random_forest", grid={"maxdepth": [1]}).fit(TABLE, LABELS)


@pytest.mark.parametrize("method", ["grid", "random", "genetic"])
def test_each_search_finds_the_deep_trees_within_its_budget(method):
    space = {"max_depth": [1, 2, 12] if method == "grid" else {"low": 1, "high": 12}}
    tree = evolab.learner("sklearn.tree:DecisionTreeClassifier")
    model = evolab.learner("tuned", learner=tree, space=space, method=method, budget=6, random_state=0)
    assert model.fit(TABLE, LABELS).best_params_["max_depth"] >= 6
    assert len(model.cv_results_["params"]) == (3 if method == "grid" else 6)


@pytest.mark.parametrize("method", ["grid", "random", "genetic"])
def test_a_setting_that_raises_loses_and_shows_its_cause(method):
    neighbours = evolab.learner("sklearn.neighbors:KNeighborsClassifier")
    model = evolab.learner("tuned", learner=neighbours, space={"n_neighbors": [999, 3]}, method=method, random_state=0)
    assert model.fit(TABLE, LABELS).best_params_ == {"n_neighbors": 3}
    table = model.tables_["tuning"]
    problems = dict(zip(table["n_neighbors"], table["problem"], strict=True))
    assert problems["3"] is None and problems["999"].startswith("ValueError: Expected n_neighbors <=")
    with pytest.raises(evolab.InputError, match=r"Every setting .* n_neighbors = 99\d: ValueError: Expected"):
        model.set_params(space={"n_neighbors": [998, 999]}).fit(TABLE, LABELS)


def test_a_point_of_a_forests_grid_that_raises_loses():
    grid = {"bootstrap": [False, True], "max_samples": [0.5], "n_estimators": [2, 3]}
    model = evolab.learner("random_forest", grid=grid, folds=2, n_jobs=1, random_state=0).fit(TABLE, LABELS)
    assert model.best_params_["bootstrap"]
    assert ["bootstrap" in str(problem) for problem in model.tables_["tuning"]["problem"]] == [True, True, False, False]
    assert list(model.tables_["grid"]) == [*grid, "inner_accuracy"]
    assert model.tables_["grid"]["inner_accuracy"][:2] == [0, 0]


def test_a_setting_that_raises_ranks_below_one_that_gets_nothing_right():
    assert cv_results([{"a": 1}, {"a": 2}], np.array([[1.0, 0]]), ["fails", ""])["rank_test_score"].tolist() == [2, 1]


@pytest.mark.parametrize("error", [MemoryError(), UnavailableError("no weights"), OSError("disk full")], ids=repr)
@pytest.mark.parametrize("search", ["grid", "tuned"])
def test_a_fault_of_the_machine_ends_the_search(monkeypatch, error, search):
    def failing(self, *arguments):
        if self.criterion == "entropy":
            raise error
        return fit(self, *arguments)

    fit, space = RandomForestClassifier.fit, {"criterion": ["gini", "entropy"]}
    monkeypatch.setattr(RandomForestClassifier, "fit", failing)
    forest = RandomForest(n_estimators=2, n_jobs=1)
    model = forest.set_params(grid=space) if search == "grid" else evolab.learner("tuned", learner=forest, space=space)
    with pytest.raises(type(error)):
        model.fit(TABLE, LABELS)


@pytest.mark.parametrize(
    ("space", "message"),
    [
        ({"architecture": ["lenet5", "small"], "width": [8, None]}, None),
        ({"architecture": ["lenet5", "smal"], "width": [8, None]}, "Did you mean 'small'"),
        ({"architecture": ["lenet5", "small"], "width": [8]}, "fixed layers"),
        ({"width": {"low": 0, "high": 8}}, "at least 1"),
    ],
)
def test_a_value_is_refused_up_front_only_if_no_setting_can_take_it(space, message):
    model = evolab.learner("tuned", learner=evolab.learner("cnn"), space=space, method="random")
    with pytest.raises(evolab.InputError, match=message) if message else nullcontext():
        model.check_parameters()
