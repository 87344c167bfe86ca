import numpy as np
import pytest
from sklearn.linear_model import LogisticRegression

import evolab
from evolab.learners.ensembles.ensemble import HeldOutPredictions
from tests.small import small

RNG = np.random.default_rng(0)
LABELS = RNG.integers(3, size=600)


def expert(strength, seed):
    logits = strength * np.eye(3)[LABELS] + np.random.default_rng(seed).normal(size=(600, 3))
    return np.exp(strength * logits) / np.exp(strength * logits).sum(axis=1, keepdims=True)


NOISE = RNG.dirichlet([1, 1, 1], 600)
MEMBERS = np.stack([expert(1.5, 1), expert(1.5, 2), NOISE, expert(1.5, 1)])
EVIDENCE = HeldOutPredictions(MEMBERS, LABELS, np.array([10, 10, 1, 1000]), 0)


def learned(kind, **parameters):
    ensemble = evolab.learner(kind, members=[None] * 4, **parameters)
    ensemble.tables_ = {}
    ensemble.learn(EVIDENCE)
    return ensemble


def loss(probabilities):
    return -np.log(probabilities[np.arange(600), LABELS]).mean()


@pytest.mark.parametrize(
    ("kind", "parameters"),
    [("voting", {"vote": "weighted"}), ("greedy_ensemble", {}), ("evolved_ensemble", {}), ("stacking", {})],
)
def test_learned_weights_beat_the_plain_vote_and_every_member(kind, parameters):
    ensemble = learned(kind, **parameters)
    assert loss(ensemble.combine(MEMBERS, ensemble.weights_)) < min(map(loss, [*MEMBERS, MEMBERS.mean(axis=0)]))


def test_the_pareto_front_is_undominated_and_drops_the_costly_twin():
    ensemble = learned("evolved_ensemble")
    front = ensemble.tables_["pareto"]
    assert {1, 10, 20} <= set(front["operations"])
    assert (np.diff(front["operations"]) > 0).all()
    assert (np.diff(front["held_out_loss"]) < 0).all()
    assert np.flatnonzero(ensemble.weights_).tolist() == [0, 1]


def test_soft_hard_and_weighted_votes_can_disagree():
    members = np.array([[[0.55, 0.45]], [[0.55, 0.45]], [[0.0, 1.0]]])

    def winner(weights=(1, 1, 1), **parameters):
        return evolab.learner("voting", **parameters).combine(members, np.array(weights)).argmax()

    assert (winner(), winner(vote="hard"), winner((10, 10, 1))) == (1, 0, 0)


def test_a_tied_hard_vote_goes_to_the_surer_member():
    members = np.array([[[0.6, 0.4]], [[0.1, 0.9]]])
    assert evolab.learner("voting", vote="hard").combine(members, np.ones(2)).argmax() == 1


@pytest.mark.parametrize("kind", ["bagging", "stacking", "greedy_ensemble", "evolved_ensemble"])
def test_no_fit_predicts_a_row_whose_group_it_has_seen(kind):
    groups = np.arange(600) // 3
    fits = [fit for fit in small(kind).plan(LABELS, groups, 0) if len(fit.held_out)]
    assert fits
    assert not any(np.isin(groups[fit.held_out], groups[fit.rows]).any() for fit in fits)


def test_the_out_of_bag_score_is_chance_on_noise():
    table = RNG.normal(size=(600, 5))
    tree = evolab.learner("sklearn.tree:DecisionTreeClassifier")
    bag = evolab.learner("bagging", members=[tree] * 10, random_state=0).fit(table, LABELS)
    assert bag.score(table, LABELS) > 0.9
    assert 0.25 < bag.oob_score_ < 0.42


def test_models_that_are_already_trained_are_combined_untouched():
    table = np.log(MEMBERS[0]).astype(np.float32)
    partial = LABELS[:300] != 1
    members = [
        LogisticRegression().fit(table[:300][partial], LABELS[:300][partial]),
        small("random_forest").fit(table[:300], LABELS[:300]),
    ]
    expected = (np.insert(members[0].predict_proba(table), 1, 0, axis=1) + members[1].predict_proba(table)) / 2
    vote = evolab.learner("voting", members=members, prefit=True).fit(table[300:], LABELS[300:])
    np.testing.assert_allclose(vote.predict_proba(table), expected, atol=1e-6)
    greedy = evolab.learner("greedy_ensemble", members=members, prefit=True).fit(table[300:], LABELS[300:])
    assert greedy.weights_[1] > greedy.weights_[0]


def test_replicas_get_different_seeds(stripes):
    vote = small("voting").set_params(random_state=5).fit(*stripes)
    assert vote.members_[0].random_state == 5 != vote.members_[1].random_state


def test_a_snapshot_ensemble_needs_a_network(stripes):
    with pytest.raises(evolab.InputError, match="must be one cnn"):
        evolab.learner("snapshot", members=[small("random_forest")] * 2).fit(*stripes)


def test_members_that_differ_only_by_seed_or_nesting_are_never_clones(stripes):
    stumps = [evolab.learner("random_forest", n_estimators=1, random_state=seed) for seed in range(3)]
    inner = evolab.learner("voting", members=stumps)
    outer = evolab.learner("voting", members=[inner] * 3, random_state=0).fit(*stripes)
    assert len({stump.random_state for vote in outer.members_ for stump in vote.members_}) == 9


@pytest.mark.parametrize("kind", ["voting", "stacking", "greedy_ensemble", "evolved_ensemble"])
def test_a_diverged_member_is_named_instead_of_voting(kind, stripes):
    diverging = evolab.learner("mlp", activation="relu", learning_rate=1e30, steps=20, random_state=0)
    with pytest.raises(evolab.InputError, match="has diverged"):
        evolab.learner(kind, members=[small("random_forest"), diverging], random_state=0).fit(*stripes).predict(
            stripes[0]
        )
    with pytest.raises(evolab.InputError, match="diverged in training"):
        diverging.fit(*stripes).predict(stripes[0])


def test_a_vote_of_fitted_models_can_itself_be_a_member(stripes):
    fitted = small("random_forest").fit(*stripes)
    inner = evolab.learner("voting", members=[fitted], prefit=True)
    outer = evolab.learner("voting", members=[inner]).fit(*stripes)
    np.testing.assert_allclose(outer.predict_proba(stripes[0]), fitted.predict_proba(stripes[0]), atol=1e-6)


def test_the_out_of_bag_score_of_grouped_rows_is_that_of_new_groups():
    rng = np.random.default_rng(0)
    groups = np.repeat(np.arange(200), 8)
    labels = groups % 2
    table = rng.normal(size=(200, 10))[groups] + 0.5 * labels[:, None] * np.eye(10)[0]
    table += 0.05 * rng.normal(size=table.shape)
    tree = evolab.learner("sklearn.tree:DecisionTreeClassifier")
    bag = evolab.learner("bagging", members=[tree] * 10, random_state=0).fit(table[:800], labels[:800], groups[:800])
    assert abs(bag.oob_score_ - bag.score(table[800:], labels[800:])) < 0.12
    for fit in bag.plan(labels, groups, 0):
        assert not np.ptp(np.bincount(fit.rows, minlength=1600).reshape(200, 8), axis=1).any()
        assert len(fit.rows) == 1600
        assert 0.3 < len(fit.held_out) / 1600 < 0.44


def test_a_bag_holds_every_class_where_groups_mix_them():
    groups, labels = np.arange(60) // 3, np.r_[1, 2, 0, 1, np.zeros(50, int), 1, 1, 1, 3, 2, 0]
    bag = evolab.learner("bagging", members=[None] * 30, sample_fraction=0.1)
    assert all(len(np.unique(labels[fit.rows])) == 4 for fit in bag.plan(labels, groups, 0))


@pytest.mark.parametrize("kind", ["greedy_ensemble", "evolved_ensemble"])
def test_a_selection_optimises_its_objective(kind):
    # The first is right more often, but so timid that its log loss is worse.
    right = np.eye(3)[np.where(np.arange(600) % 20, LABELS, (LABELS + 1) % 3)]
    members = np.stack([0.33 + 0.01 * right, expert(1.5, 1)])
    scores = {}
    for objective in (None, "macro_f1", "log_loss"):
        ensemble = evolab.learner(kind, members=[None] * 2, objective=objective)
        ensemble.tables_ = {}
        ensemble.learn(HeldOutPredictions(members, LABELS, np.ones(2), 0))
        found = ensemble.combine(members, ensemble.weights_)
        scores[objective] = (found.argmax(axis=1) == LABELS).mean(), loss(found)
    assert min(scores[None][0], scores["macro_f1"][0]) >= 0.95 > scores["log_loss"][0] + 0.1
    assert scores["log_loss"][1] < scores[None][1]


@pytest.mark.parametrize(("limit", "kept"), [(1, [2]), (10, [0]), (19, [0]), (25, [0, 1])])
def test_an_evolved_ensemble_keeps_to_a_limit_on_its_operations(limit, kept):
    ensemble = evolab.learner("evolved_ensemble", members=[None] * 4, max_operations=limit, tolerance=0.05)
    ensemble.tables_ = {}
    members = np.stack([expert(2, 1), expert(1.5, 2), NOISE, expert(9, 3)])
    ensemble.learn(HeldOutPredictions(members, LABELS, np.array([10, 10, 1, 0]), 0))
    assert np.flatnonzero(ensemble.weights_).tolist() == kept
    assert max(ensemble.tables_["pareto"]["operations"]) <= limit


@pytest.mark.parametrize(
    ("member", "message"), [(small("random_forest"), "the cheapest takes"), (LogisticRegression(), "none has a count")]
)
def test_a_limit_that_no_member_meets_is_refused(member, message):
    with pytest.raises(evolab.InputError, match=f"No member predicts within max_operations = 1: {message}"):
        evolab.learner("evolved_ensemble", members=[member], max_operations=1).fit(NOISE, LABELS)
