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
from evolab.learners.trees.boosted_trees import XGBoost
from evolab.learners.trees.forest import staged_votes
from evolab.learners.trees.nodes import GrownTree, TreeNodes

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


def test_a_class_of_one_image_stays_in_training():
    labels = np.array([0] * 3 + [1] + [2] * 7 + [3])
    for seed in range(5):
        train, _ = hold_out(labels, None, 0.4, seed)
        assert set(labels[train]) == {0, 1, 2, 3}


def test_a_class_of_one_group_stays_in_training():
    labels, groups = np.r_[np.repeat([0, 1], 18), 2, 2], np.r_[np.arange(36) // 3, 99, 99]
    assert all(2 in labels[hold_out(labels, groups, 0.2, seed)[0]] for seed in range(5))
