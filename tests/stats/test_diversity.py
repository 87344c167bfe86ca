import numpy as np
import pytest

from evolab.stats.diversity import Ballot, best_choice, split_loss

IMAGES = 4000
ROWS, LABELS, EVEN = np.arange(IMAGES), np.arange(IMAGES) % 2, np.ones(IMAGES)


def giving(share):
    """Probabilities that give the true class this share."""
    return np.where(np.arange(2) == LABELS[:, None], np.reshape(share, (-1, 1)), 1 - np.reshape(share, (-1, 1)))


def vote(votes, weights=None, answer=None):
    weights = np.full(len(votes), 1 / len(votes)) if weights is None else weights
    return Ballot(ROWS, votes, weights, np.tensordot(weights, votes, 1) if answer is None else answer)


def noisy(rng):
    """Its bias is 2 × 0.3² = 0.18, and its variance 2 × 0.2² = 0.08."""
    return giving(0.7 + rng.choice([-0.2, 0.2], IMAGES))


def test_the_parts_add_up_to_the_real_loss_with_any_weights_and_any_answer():
    rng = np.random.default_rng(0)
    counted = rng.random(IMAGES)
    votes = [[rng.dirichlet([1, 1], IMAGES) for _ in range(3)] for _ in range(4)]
    means = [vote(own, rng.dirichlet([1, 1, 1])) for own in votes]
    others = [vote(own, answer=noisy(rng)) for own in votes]
    for ballots in (means, others):
        split = split_loss([[ballot] for ballot in ballots], LABELS, counted)
        real = np.mean([np.average(((b.answer - giving(1)) ** 2).sum(axis=1), weights=counted) for b in ballots])
        assert split.bias + split.variance - split.diversity + split.remainder == pytest.approx(real)
        assert split.loss == pytest.approx(real)
        assert (abs(split.remainder) < 1e-12) == (ballots is means)


@pytest.mark.parametrize("fits", [2, 3, 10])
def test_independent_noise_is_variance_however_few_the_fits_and_four_members_cancel_three_quarters(fits):
    rng = np.random.default_rng(fits)
    split = split_loss([[vote([noisy(rng) for _ in range(4)])] for _ in range(fits)], LABELS, EVEN)
    assert (split.bias, split.variance, split.diversity) == pytest.approx((0.18, 0.08, 0.06), abs=0.003)


def test_identical_members_have_variance_but_no_diversity():
    rng = np.random.default_rng(0)
    split = split_loss([[vote([noisy(rng)] * 4)] for _ in range(5)], LABELS, EVEN)
    assert split.diversity == pytest.approx(0, abs=1e-12)
    assert split.variance == pytest.approx(0.08, abs=0.003)


def test_members_that_differ_but_never_change_have_diversity_but_no_variance():
    split = split_loss([[vote([giving(0.5), giving(0.9)])]] * 3, LABELS, EVEN)
    assert (split.bias, split.variance, split.diversity) == pytest.approx((0.26, 0, 0.08))


def test_one_split_cannot_tell_bias_from_variance_even_with_replicas():
    rng = np.random.default_rng(0)
    split = split_loss([[vote([noisy(rng), noisy(rng)]) for _ in range(2)]], LABELS, EVEN)
    assert split.bias is split.variance is None
    assert split.members == pytest.approx(0.26, abs=0.01)


def test_a_perfect_choice_is_wrong_only_where_all_members_are():
    votes = [giving(np.where(ROWS % 3, 0.1, 0.9)), giving(np.where(ROWS % 5, 0.1, 0.9))]
    np.testing.assert_array_equal(best_choice(vote(votes), LABELS) == LABELS, (ROWS % 3 == 0) | (ROWS % 5 == 0))
