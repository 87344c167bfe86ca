from dataclasses import dataclass

import numpy as np
import pytest
from scipy.special import softmax

import evolab
from evolab.data.balancing import ACCURACY, BALANCED_ACCURACY, score_of
from evolab.learners.base import Learner
from evolab.learners.ensembles.ensemble import HeldOutPredictions
from evolab.nets.size import Size


def world(rows, noises, seed, shares=(0.2,) * 5):
    """Labels, and members that see each row's evidence through noise of their own."""
    rng = np.random.default_rng(seed)
    labels = rng.choice(5, rows, p=shares)
    evidence = 2 * np.eye(5)[labels] + rng.normal(size=(rows, 5))
    members = [softmax(2 * (evidence + noise * rng.normal(size=(rows, 5))) / (1 + noise**2), 1) for noise in noises]
    return np.array(members, np.float32), labels


def learned(probabilities, labels, operations, members=None, metric=ACCURACY, **parameters):
    cascade = evolab.learner("cascade", members=members or list(range(len(operations))), **parameters)
    cascade.tables_ = {}
    cascade.learn(HeldOutPredictions(probabilities, labels, np.array(operations), 0, metric))
    return cascade


@pytest.mark.parametrize(
    ("noises", "operations", "members", "metric", "most_cost"),
    [
        ([0.6] * 5, [1] * 5, ["replica"] * 5, ACCURACY, 0.5),
        ([0.8, 0.1], [1, 20], None, ACCURACY, 0.75),
        ([0.8, 0.1], [1, 20], None, BALANCED_ACCURACY, 0.85),
    ],
)
def test_the_tolerance_holds_on_new_rows_as_a_rule(noises, operations, members, metric, most_cost):
    shares = (0.2,) * 5 if metric == ACCURACY else (0.5, 0.3, 0.1, 0.05, 0.05)
    new, truth = world(30_000, noises, 99, shares)
    losses, costs = [], []
    for seed in range(10):
        cascade = learned(*world(1000, noises, seed, shares), operations, members, metric, tolerance=0.01)
        answers = np.tensordot(cascade.weights_, new, 1), cascade.combine(new, cascade.weights_)
        losses.append(np.subtract(*(score_of(own.argmax(axis=1), truth, metric) for own in answers)))
        costs.append(cascade._tabulate(new) @ operations / sum(operations))
    assert np.mean(losses) < 0.006
    assert np.sum(np.array(losses) > 0.01) <= 1
    assert np.mean(costs) < most_cost


def test_too_few_rows_to_show_the_tolerance_stop_nothing_early():
    probabilities, labels = world(150, [0.6] * 3, 0)
    cascade = learned(probabilities, labels, [1] * 3, ["replica"] * 3)
    assert cascade.tables_["stages"]["run_share"] == [1, 1, 1]
    np.testing.assert_allclose(cascade.combine(probabilities, cascade.weights_), probabilities.mean(axis=0), atol=1e-6)


@pytest.mark.parametrize(
    ("noises", "operations", "order"),
    [
        ([0.2, 0.6], [50, 1], [1, 0]),
        ([0.2, 0.6], [0, 9], [1, 0]),  # an unknown cost comes last
        ([0.5, 0.5], [0, 0], [0, 1]),
        ([0.1, 30], [1, 50], [0]),  # dear and useless
        ([30, 0.1], [10, 50], [1]),  # cheap and useless
        ([0.7, 30, 0.1], [1, 10, 50], [0, 2]),
    ],
)
def test_members_run_from_the_cheapest_on_unless_they_are_useless(noises, operations, order):
    assert learned(*world(3000, noises, 0), operations).order_.tolist() == order


def test_rows_that_tie_stop_together_or_not_at_all():
    probabilities, labels = world(2000, [1.5, 0.1], 0)
    probabilities[0] = np.eye(5)[probabilities[0].argmax(axis=1)]  # a single tree is sure of everything
    cascade = learned(probabilities, labels, [1, 50])
    assert cascade.tables_["stages"]["answered_share"] == [0, 1]


@dataclass(kw_only=True, repr=False, eq=False)
class Reader(Learner):
    """Finds its probabilities in the table, and counts the rows that it is asked about."""

    place: int = 0
    operations: int = 0

    def _fit(self, training):
        self.size_, self.asked_ = Size(1, self.operations, 100), 0

    def _predict_proba(self, samples):
        self.asked_ += len(samples)
        return samples[:, 5 * self.place : 5 * self.place + 5]


@pytest.mark.parametrize("dearest", [1000, 0])
def test_predict_skips_the_later_members_and_the_cost_is_the_mean(dearest):
    probabilities, labels = world(3000, [0.1, 0.7], 0)
    members = [Reader(place=0, operations=dearest), Reader(place=1, operations=10)]
    cascade = evolab.learner("cascade", members=members, random_state=0).fit(np.hstack(probabilities), labels)
    found = cascade.predict_proba(np.hstack(probabilities))
    dear, cheap = (member.asked_ for member in cascade.members_)
    assert 500 < dear < 2200 < cheap == 3000
    np.testing.assert_allclose(found, cascade.combine(probabilities, cascade.weights_), atol=1e-6)
    assert cascade.size_ == Size(2, round(10 + dear / 3) if dearest else 0, 800)
    cascade.predict(np.hstack(probabilities)[[probabilities[1].max(axis=1).argmax()]])
    assert cascade.members_[0].asked_ == dear
