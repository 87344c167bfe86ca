from collections import Counter
from contextlib import nullcontext
from typing import ClassVar

import numpy as np
import pytest
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import accuracy_score, balanced_accuracy_score, f1_score, log_loss
from sklearn.naive_bayes import GaussianNB

import evolab
from evolab.data.splits import stratified_folds
from evolab.errors import UnavailableError
from evolab.learners.base import Learner
from evolab.learners.declaration import Declaration
from evolab.learners.registry import declaration_of
from evolab.learners.trees.forest import RandomForest
from evolab.learners.tuning.grid import cv_results
from evolab.learners.tuning.search_space import SearchSpace
from evolab.models.export import export_onnx
from evolab.nets.recipes import RECIPES
from evolab.nets.size import Size

TABLE, LABELS = (part[:400] for part in load_digits(return_X_y=True))
TABLE = TABLE.astype(np.float32)


def test_a_bad_grid_is_refused_with_the_near_miss():
    with pytest.raises(evolab.InputError, match="Did you mean 'max_depth'"):
        evolab.learner("random_forest", grid={"maxdepth": [1]}).fit(TABLE, LABELS)


@pytest.mark.parametrize("method", ["grid", "random", "genetic", "tpe"])
def test_each_search_finds_the_deep_trees_within_its_budget(method):
    space = {"max_depth": [1, 2, 12] if method == "grid" else {"low": 1, "high": 12}}
    tree = evolab.learner("sklearn.tree:DecisionTreeClassifier")
    model = evolab.learner("tuned", learner=tree, space=space, method=method, budget=6, random_state=0)
    assert model.fit(TABLE, LABELS).best_params_["max_depth"] >= 6
    assert len(model.cv_results_["params"]) == (3 if method == "grid" else 6)


@pytest.mark.parametrize("method", ["grid", "random", "genetic", "tpe"])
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


class Dial(Learner):
    """Its odds for a row's true class, which is the first feature, peak at x = 0.7. `blind` rows get a wrong class."""

    declaration = Declaration(budget_parameter="passes", space={"x": {"low": 0.0, "high": 1.0}, "blind": [None]})
    fits: ClassVar[list] = []

    def __init__(self, x=0.7, y=0.3, blind=None, passes=18, random_state=None):
        self.x, self.y, self.blind, self.passes, self.random_state = x, y, blind, passes, random_state

    def _fit(self, training):
        self.fits.append((self.get_params(), training.samples[:, 1].astype(int), training.groups))
        self.size_ = Size(1, 1, self.passes * len(training.labels))

    def _predict_proba(self, samples):
        truth, rows = np.asarray(samples).astype(int).T
        right = np.full(len(truth), 0.99 - 0.3 * abs(self.x - 0.7) - 0.2 * abs(self.y - 0.3))
        if self.blind:
            right[np.isin(rows // 2 % 10, self.blind)] = 0.4
        return np.where(np.eye(2)[truth], right[:, None], 1 - right[:, None])


ROWS = np.c_[np.arange(120) % 2, np.arange(120)].astype(np.float32)
UNIT = {"low": 0.0, "high": 1.0}


def searched(groups=None, **settings):
    Dial.fits.clear()
    settings = {"learner": Dial(), "method": "random", "validation_fraction": 0.5, "random_state": 0} | settings
    return evolab.learner("tuned", **settings).fit(ROWS, ROWS[:, 0].astype(int), groups)


@pytest.mark.parametrize("method", ["random", "genetic", "tpe"])
def test_a_third_go_on_to_train_three_times_as_long_and_all_of_it_is_counted(method):
    model = searched(method=method, budget=27)
    assert Counter(fit["passes"] for fit, _, _ in Dial.fits[:-1]) == {2: 27, 6: 9, 18: 3}
    assert len(Dial.fits) == model.most_fits()
    assert Dial.fits[-1][0]["passes"] == 18 and len(Dial.fits[-1][1]) == 120
    assert model.size_ == Size(1, 1, 60 * (27 * 2 + 9 * 6 + 3 * 18) + 120 * 18)
    assert model.best_params_["x"] == min(model.cv_results_["param_x"], key=lambda x: abs(x - 0.7))
    table = model.tables_["tuning"]
    assert Counter(table["passes_trained"]) == {2: 18, 6: 6, 18: 3}
    assert table["kept_as_member"].index("1") == model.best_index_


def test_a_search_of_a_cnn_starts_from_its_defaults():
    space, recipe = SearchSpace(declaration_of("cnn").space), RECIPES["modern"].for_data(1600)
    defaults = {"width": 32, "depth": 4} | vars(recipe) | vars(recipe.augmentation)
    assert space.point(space.start) == pytest.approx({name: defaults[name] for name in space.dimensions})
    assert searched(space={"x": UNIT, "y": [0.9, 0.1]}).cv_results_["params"][0] == {"x": 0.5, "y": 0.9}


def test_rungs_are_left_out_until_the_last_has_more_places_than_the_ensemble():
    searched(budget=27, ensemble=3)
    assert Counter(fit["passes"] for fit, _, _ in Dial.fits[:-3]) == {6: 27, 18: 9}


@pytest.mark.parametrize("method", ["genetic", "tpe"])
def test_a_method_that_learns_from_results_comes_closer_than_random_draws(method):
    def losses(method):
        settings = {"space": {"x": UNIT, "y": UNIT}, "budget": 40, "rungs": 1, "objective": "log_loss"}
        found = [searched(method=method, random_state=seed, **settings).cv_results_ for seed in range(3)]
        return -np.mean([np.sort(results["mean_test_score"])[-10:] for results in found])

    assert losses(method) < 0.8 * losses("random")


@pytest.mark.parametrize("method", ["grid", "genetic"])
def test_an_ensemble_keeps_members_whose_errors_differ_instead_of_the_best_ones(method):
    space = {"blind": [[0], [0, 1], [0, 2], [5, 6, 7]]}
    model = searched(method=method, space=space, ensemble=2)
    assert model.member_params_ == [{"blind": [0]}, {"blind": [5, 6, 7]}]
    assert model.score(ROWS, ROWS[:, 0]) == 1 > model.best_score_
    assert model.size_.operations == 2


def test_a_setting_that_is_kept_twice_gets_two_seeds():
    model = searched(space={"x": [0.7, 0.0]}, ensemble=3)
    assert model.member_params_ == [{"x": 0.7}] * 3
    assert len({member.random_state for member in model.best_estimator_.members_}) == 3


@pytest.mark.parametrize(
    ("objective", "reference"),
    [
        ("accuracy", lambda truth, found: accuracy_score(truth, found.argmax(1))),
        ("balanced_accuracy", lambda truth, found: balanced_accuracy_score(truth, found.argmax(1))),
        ("macro_f1", lambda truth, found: f1_score(truth, found.argmax(1), average="macro")),
        ("log_loss", lambda truth, found: -log_loss(truth, found)),
    ],
)
def test_each_objective_scores_as_scikit_learn_does(objective, reference):
    bayes, folds = GaussianNB(), stratified_folds(LABELS, np.arange(400), 3, 0)
    settings = {"space": {"var_smoothing": [1.0, 10.0]}, "objective": objective, "random_state": 0}
    found = evolab.learner("tuned", learner=bayes, **settings).fit(TABLE, LABELS).cv_results_["mean_test_score"][0]
    bayes.set_params(var_smoothing=1.0)
    plain = [reference(LABELS[b], bayes.fit(TABLE[a], LABELS[a]).predict_proba(TABLE[b])) for a, b in folds]
    assert found == pytest.approx(np.mean(plain), rel=1e-4)


def test_the_objective_decides_the_winner():
    space = {"x": [0.7], "y": [1.0, 0.3], "blind": [None, [0]]}
    results = searched(space=space, method="grid", objective="log_loss").cv_results_
    assert results["rank_test_score"].tolist() == [3, 1, 4, 2]
    assert searched(space=space, method="grid").cv_results_["rank_test_score"].tolist() == [2, 1, 4, 3]


def test_a_candidate_trains_on_whole_groups():
    groups = np.arange(120) // 6
    searched(groups, budget=9)
    assert all(set(np.bincount(groups[rows])) == {0, 6} for _, rows, _ in Dial.fits[:-1])
    assert all((own == groups[rows]).all() for _, rows, own in Dial.fits)


def test_the_default_space_leaves_given_parameters_alone(stripes, tmp_path):
    cnn = evolab.learner("cnn", width=4, epochs=3, flip=False)
    settings = {"method": "genetic", "budget": 9, "ensemble": 2, "validation_fraction": 0.3, "random_state": 0}
    model = evolab.learner("tuned", learner=cnn, **settings).fit(*stripes)
    assert model.best_params_.keys() == declaration_of("cnn").space.keys() - {"width"}
    assert [member.width for member in model.best_estimator_.members_] == [4, 4]
    evolab.save_model(model, tmp_path / "model")
    loaded = evolab.load_model(tmp_path / "model")
    np.testing.assert_array_equal(loaded.predict_proba(stripes[0]), model.predict_proba(stripes[0]))
    assert export_onnx(loaded, tmp_path / "model.onnx") < 1e-4


@pytest.mark.parametrize(
    ("kind", "parameters", "settings", "message"),
    [
        ("cnn", {}, {}, "set method to"),
        ("cnn", {"recipe": "fashion_vgg"}, {"method": "random"}, "no default space"),
        ("mlp", {}, {"method": "random"}, "no default space"),
        ("mlp", {}, {"space": {"steps": [1]}, "rungs": 2}, "cannot stop early"),
        ("cnn", {}, {"method": "tpe", "objective": "logloss"}, "Did you mean 'log_loss'"),
        ("cnn", {}, {"method": "tpe", "ensemble": 0}, "ensemble must be"),
        ("cnn", {}, {"method": "tpe", "space": {"jitter": {"low": 0, "high": np.inf}}}, "high must be"),
    ],
)
def test_a_search_that_cannot_work_is_refused(kind, parameters, settings, message):
    with pytest.raises(evolab.InputError, match=message):
        evolab.learner("tuned", learner=evolab.learner(kind, **parameters), **settings).check_parameters()


@pytest.mark.cuda
def test_an_ensemble_evolves_on_cuda(stripes):
    cnn = evolab.learner("cnn", width=8, epochs=18, batch_size=10, device="cuda")
    model = evolab.learner("tuned", learner=cnn, method="genetic", budget=9, folds=2, ensemble=2, random_state=0)
    first = model.fit(*stripes).predict_proba(stripes[0])
    assert "problem" not in model.tables_["tuning"]
    assert model.score(*stripes) > 0.9
    np.testing.assert_array_equal(model.fit(*stripes).predict_proba(stripes[0]), first)
