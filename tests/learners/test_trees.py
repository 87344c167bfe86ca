from contextlib import nullcontext
from itertools import count
from threading import Event

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV
from xgboost import XGBClassifier

import evolab
from evolab.data.splits import hold_out, stratified_folds
from evolab.errors import UnavailableError
from evolab.learners.boosted_trees import XGBoost
from evolab.learners.forest import RandomForest, staged_votes
from evolab.learners.grid import cv_results
from evolab.learners.tree_nodes import GrownTree, TreeNodes

TABLE, LABELS = (part[:400] for part in load_digits(return_X_y=True))
TABLE = TABLE.astype(np.float32)


def test_staged_votes_equal_a_walk_down_each_tree():
    forest = RandomForestClassifier(4, random_state=0).fit(TABLE[:300], LABELS[:300])

    def walk(tree, row, depth):
        node = 0
        while tree.children_left[node] != -1 and depth:
            left = row[tree.feature[node]] <= tree.threshold[node]
            node, depth = (tree.children_left if left else tree.children_right)[node], depth - 1
        return tree.value[node, 0]

    for (trees, depth), votes in staged_votes(forest, TABLE[300:], [(2, 1), (4, 3), (3, None)]).items():
        plain = [sum(walk(e.tree_, row, depth or 99) for e in forest.estimators_[:trees]) for row in TABLE[300:]]
        np.testing.assert_allclose(votes, plain)


@pytest.mark.parametrize(
    "settings", [{}, {"max_depth": 3}, {"class_weight": "balanced", "min_samples_leaf": 5}, {"min_samples_leaf": 400}]
)
def test_node_arrays_give_scikit_learns_probabilities_to_the_bit(settings):
    table = np.random.default_rng(0).normal(TABLE, 1, (4, *TABLE.shape)).astype(np.float32).reshape(-1, 64)
    ours = evolab.learner("random_forest", n_estimators=40, random_state=0, **settings).fit(table[:400], LABELS)
    theirs = RandomForestClassifier(40, random_state=0, **settings).fit(table[:400], LABELS)
    np.testing.assert_array_equal(ours.trees_.probabilities(table), theirs.predict_proba(table))


def test_a_threshold_between_two_float32_values_still_parts_them():
    below = np.float32(1) + np.spacing(np.float32(1))
    above = np.nextafter(below, np.float32(2))
    halfway = np.full(3, (float(below) + float(above)) / 2)  # the nearest float32 is `above`
    tree = GrownTree(np.array([1, -1, -1]), np.array([2, -1, -1]), np.zeros(3, int), halfway, np.eye(2)[[0, 0, 1]])
    assert TreeNodes.of([tree]).probabilities(np.array([[below], [above]])).tolist() == [[1, 0], [0, 1]]


@pytest.mark.parametrize(
    "grid",
    [
        {"n_estimators": [2, 5], "criterion": ["gini", "entropy"]},
        {"max_depth": [2, 4], "max_leaf_nodes": [6], "n_estimators": [3]},
    ],
)
def test_the_forest_grid_equals_grid_search_cv(grid):
    ours = evolab.learner("random_forest", grid=grid, folds=3, n_jobs=1, random_state=1).fit(TABLE, LABELS)
    folds = stratified_folds(LABELS, None, 3, 1)
    theirs = GridSearchCV(RandomForestClassifier(random_state=1), grid, cv=folds).fit(TABLE, LABELS)
    assert ours.best_params_ == theirs.best_params_
    for key in ("params", "rank_test_score", "split2_test_score"):
        assert list(ours.cv_results_[key]) == list(theirs.cv_results_[key])
    np.testing.assert_allclose(ours.predict_proba(TABLE), theirs.predict_proba(TABLE))


def test_depths_read_off_one_forest_score_as_refits_do():
    grid = {"max_depth": [2, 5, None], "n_estimators": [40]}
    ours = evolab.learner("random_forest", grid=grid, folds=3, n_jobs=1, random_state=1).fit(TABLE, LABELS)
    folds = stratified_folds(LABELS, None, 3, 1)
    theirs = GridSearchCV(RandomForestClassifier(random_state=1), grid, cv=folds).fit(TABLE, LABELS)
    np.testing.assert_allclose(ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=0.05)


def test_xgboost_stops_early_on_noise_and_takes_gaps_in_labels():
    labels = np.random.default_rng(0).choice([2, 5, 9], len(TABLE))
    model = evolab.learner("xgboost", patience=3, n_jobs=1, random_state=0).fit(TABLE, labels)
    assert model.rounds_ < 10
    assert set(model.predict(TABLE)) <= {2, 5, 9}


def test_xgboost_rounds_read_off_one_booster_equal_refits():
    def scores(rounds):
        model = evolab.learner("xgboost", grid={"n_estimators": rounds}, folds=2, patience=None, random_state=0)
        return model.set_params(n_jobs=1).fit(TABLE, LABELS).cv_results_["mean_test_score"].tolist()

    assert scores([1, 6]) == scores([1]) + scores([6])


def test_xgboost_folds_side_by_side_score_as_grid_search_cv_does():
    grid = {"n_estimators": [1, 4], "max_depth": [1, 3]}
    settings = {"learning_rate": 0.15, "subsample": 0.8, "colsample_bytree": 0.3, "max_bin": 32, "random_state": 0}
    ours = evolab.learner("xgboost", grid=grid, folds=3, patience=None, n_jobs=3, **settings).fit(TABLE, LABELS)
    theirs = GridSearchCV(XGBClassifier(**settings), grid, cv=stratified_folds(LABELS, None, 3, 0)).fit(TABLE, LABELS)
    for key in ("params", "split0_test_score", "split2_test_score"):
        assert list(ours.cv_results_[key]) == list(theirs.cv_results_[key])


def test_an_error_in_one_fold_stops_the_others(monkeypatch):
    boost, calls, rounds, ended = XGBoost._boost, count(), [], Event()

    def failing_second(self, *arguments, **options):
        if next(calls):
            raise KeyboardInterrupt
        booster = boost(self, *arguments, **options)
        rounds.append(booster.num_boosted_rounds())
        ended.set()
        return booster

    monkeypatch.setattr(XGBoost, "_boost", failing_second)
    with pytest.raises(KeyboardInterrupt):
        XGBoost(grid={"n_estimators": [20_000]}, folds=2, n_jobs=2).fit(TABLE, LABELS)
    assert ended.wait(120) and rounds[0] < 20_000


@pytest.mark.parametrize("kind", ["random_forest", "xgboost"])
@pytest.mark.parametrize("n_jobs", ["two", 1.5, 0])
def test_a_bad_number_of_threads_is_refused(kind, n_jobs):
    with pytest.raises(evolab.InputError, match="n_jobs must be"):
        evolab.learner(kind, n_jobs=n_jobs).check_parameters()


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


def test_a_class_of_one_image_stays_in_training():
    labels = np.array([0] * 3 + [1] + [2] * 7 + [3])
    for seed in range(5):
        train, _ = hold_out(labels, None, 0.4, seed)
        assert set(labels[train]) == {0, 1, 2, 3}


def test_a_class_of_one_group_stays_in_training():
    labels, groups = np.r_[np.repeat([0, 1], 18), 2, 2], np.r_[np.arange(36) // 3, 99, 99]
    assert all(2 in labels[hold_out(labels, groups, 0.2, seed)[0]] for seed in range(5))
