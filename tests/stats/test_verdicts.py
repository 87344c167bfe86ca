from dataclasses import replace

import numpy as np
import pytest
from scipy import stats

from evolab.errors import InputError
from evolab.stats.comparison import compare, hsu_level, winner
from evolab.stats.contributions import contributions
from evolab.stats.design import Design
from evolab.stats.intervals import estimate
from evolab.stats.luck import OVERLAP, Luck
from evolab.stats.metrics import METRICS, scores
from evolab.stats.outcomes import Outcomes
from tests.stats.simulation import SCENARIOS, Scenario, draw_design, draw_results, simulate


def design_of(fixed, images):
    return draw_design(Scenario(fixed, images, 0.7), np.random.default_rng(0))


def outcomes_of(design, right):
    """Results in which split i gets row r right where right[i, r]."""
    probabilities = 0.9 * np.eye(design.classes)[(design.labels + ~right) % design.classes] + 0.01
    return [Outcomes.of(probabilities[None, i, test], design.labels[test]) for i, test in enumerate(design.tests)]


def missing(design, rows):
    right = ~np.isin(np.arange(len(design.labels)), rows)
    return outcomes_of(design, np.tile(right, (len(design.tests), 1)))


def unsteady(design, seed):
    """Hits (splits, rows) of a learner whose fits differ so much that the t interval is the wider one."""
    rng = np.random.default_rng(seed)
    return rng.random((len(design.tests), len(design.labels))) < rng.uniform(0.6, 0.8, (len(design.tests), 1))


def test_steady_learners_get_the_paired_interval_of_their_images_widened_for_the_folds_overlap():
    design, rng = design_of(False, 5000), np.random.default_rng(0)
    a, b = (rng.random(5000) < 0.7 for _ in range(2))
    found = compare(design, missing(design, np.flatnonzero(~a)), missing(design, np.flatnonzero(~b)))
    expected = stats.ttest_rel(a.astype(float), b.astype(float)).confidence_interval()
    assert found.luck.noise == pytest.approx(0)
    assert found.luck.images == pytest.approx(OVERLAP * ((expected.high - expected.low) / 2 / 1.96) ** 2, rel=0.01)


def test_unsteady_fits_give_scipys_paired_interval_over_the_draws():
    design, rng = design_of(True, 100_000), np.random.default_rng(0)
    design = replace(design, scheme="draws")
    a, b = (rng.random(100_000) < np.array(levels)[:, None] for levels in ([0.5, 0.7, 0.8], [0.6, 0.65, 0.75]))
    found = compare(design, outcomes_of(design, a), outcomes_of(design, b))
    expected = stats.ttest_rel(a.mean(axis=1), b.mean(axis=1)).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected, rel=1e-3)


def test_the_variances_of_draws_and_of_images_add_as_in_a_two_way_analysis():
    design, rng = design_of(True, 2000), np.random.default_rng(0)
    design = replace(design, scheme="draws", tests=design.tests[:1] * 10, train_sizes=(100,) * 10)
    a = rng.random((10, 2000)) < rng.uniform(0.2, 0.6, 2000) + rng.uniform(0, 0.1, (10, 1))
    found = compare(design, outcomes_of(design, a), missing(design, []))
    residual = np.sum((a - a.mean(axis=0) - a.mean(axis=1)[:, None] + a.mean()) ** 2) / (9 * 1999)
    expected = a.mean(axis=1).var(ddof=1) / 10 + a.mean(axis=0).var(ddof=1) / 2000 - residual / 20_000
    assert found.luck.variance == pytest.approx(expected, rel=0.01)


def test_learners_are_compared_on_the_draws_and_images_that_both_have():
    design = design_of(True, 100)
    design = replace(design, scheme="draws", tests=(*design.tests[:2], np.arange(20, 100)))
    a, b = missing(design, []), missing(design, range(30))
    assert compare(design, a, b[:2]).difference == pytest.approx(30 / 100)
    assert compare(design, a, b).difference == pytest.approx(10 / 80)
    assert estimate(design, b[:2]).mean == pytest.approx(0.7)


def test_seed_noise_alone_gives_scipys_welch_interval():
    design, rng = design_of(True, 100_000), np.random.default_rng(0)
    a, b = (rng.random(100_000) < np.array(levels)[:, None] for levels in ([0.5, 0.7, 0.8], [0.6, 0.65, 0.75]))
    found = compare(design, outcomes_of(design, a), outcomes_of(design, b))
    expected = stats.ttest_ind(a.mean(axis=1), b.mean(axis=1), equal_var=False).confidence_interval()
    assert (found.low, found.high) == pytest.approx(expected, rel=1e-3)
    assert (found.verdict, found.single_seed) == ("undecided", False)


def test_one_seed_gives_scipys_paired_interval_and_says_so():
    design = design_of(True, 5000)
    design = replace(design, tests=design.tests[:1], train_sizes=(5000,))
    a, b = (outcomes_of(design, unsteady(design, seed)) for seed in (1, 2))
    found = compare(design, a, b, "log_loss")
    expected = stats.ttest_rel(a[0].loss[0].astype(float), b[0].loss[0].astype(float)).confidence_interval()
    assert (found.low, found.high) == pytest.approx(tuple(expected), abs=1e-3)
    assert found.single_seed


@pytest.mark.parametrize("fixed", [False, True])
@pytest.mark.parametrize("right", [0, 100])
def test_agreeing_splits_give_scipys_exact_binomial_interval(fixed, right):
    design = design_of(fixed, 100)
    found = estimate(design, missing(design, range(right, 100)))
    assert (found.low, found.high) == pytest.approx(stats.binomtest(right, 100).proportion_ci())


@pytest.mark.parametrize("metric", METRICS[:4])
def test_copies_of_an_image_add_no_certainty(metric):
    design = design_of(True, 100)
    twice = np.tile(np.arange(100), 2)
    copied = Design("seeds", design.labels[twice], twice, 10, (np.arange(200),) * 3, design.train_sizes)
    right = unsteady(design, 0)
    once, again = (
        estimate(one, outcomes_of(one, hits), metric) for one, hits in ((design, right), (copied, right[:, twice]))
    )
    assert (again.low, again.high) == pytest.approx((once.low, once.high))


def test_f1_influence_is_the_effect_of_adding_an_image():
    design, rng = design_of(True, 5000), np.random.default_rng(0)
    design = replace(design, tests=design.tests[:1], train_sizes=(1,))
    right = rng.random((1, 5000)) < 0.7
    evidence = contributions(design, outcomes_of(design, right), "macro_f1")
    for row in (right.argmin(), right.argmax()):
        larger = replace(design, tests=(np.append(design.tests[0], row),))
        effect = scores(larger, outcomes_of(larger, right))["macro_f1"] - evidence.value
        assert evidence.cells[row] == pytest.approx(effect, rel=0.15)


@pytest.mark.parametrize(
    ("images", "extra_mistakes", "verdict", "within_margin"),
    [
        (100, 0, "undecided", False),
        (100, 30, "better", False),
        (10_000, 0, "equivalent", True),
        (10_000, 40, "better", True),
    ],
)
def test_verdicts_follow_the_interval_and_the_margin(images, extra_mistakes, verdict, within_margin):
    design = design_of(True, images)
    a, b = missing(design, []), missing(design, range(extra_mistakes))
    found, mirrored = compare(design, a, b), compare(design, b, a)
    assert (found.verdict, found.within_margin) == (verdict, within_margin)
    assert (mirrored.low, mirrored.high) == pytest.approx((-found.high, -found.low))
    assert mirrored.verdict == verdict.replace("better", "worse")


def test_lower_log_loss_is_better():
    design = design_of(False, 1000)
    results = {"poor": missing(design, range(300)), "good": missing(design, [])}
    found = winner(design, results, "log_loss")
    assert found.best == "good"
    assert found.comparisons["poor"].verdict == "better"
    assert found.comparisons["poor"].high < 0


def test_more_questions_need_more_evidence():
    design = design_of(True, 100)
    a, b = missing(design, []), missing(design, range(8))
    assert compare(design, a, b).verdict == "better"
    assert compare(design, a, b, questions=10).verdict == "undecided"
    assert compare(design, a, b, questions=10).level == pytest.approx(0.995)


@pytest.mark.parametrize(("learners", "bound"), [(2, 1.96), (3, 1.96), (4, 2.06), (6, 2.23), (10, 2.42)])
def test_the_winners_intervals_follow_dunnetts_one_sided_table(learners, bound):
    assert stats.norm.ppf((1 + hsu_level(learners)) / 2) == pytest.approx(bound, abs=0.01)


def test_of_many_equals_a_given_one_is_rarely_ruled_out():
    design, rng = design_of(True, 500), np.random.default_rng(0)
    design = replace(design, tests=design.tests[:1], train_sizes=(500,))
    corrected, uncorrected = [], []
    for _ in range(100):
        difficulty = rng.standard_normal(500)
        results = {str(index): draw_results(design, 0.7, difficulty, rng, seed_luck=0) for index in range(12)}
        found = winner(design, results)
        corrected.append(sum(one.verdict == "better" for one in found.comparisons.values()) / 12)
        plain = (compare(design, results[found.best], results[name]) for name in found.comparisons)
        uncorrected.append(sum(one.verdict == "better" for one in plain) / 12)
    assert np.mean(corrected) <= 0.06 < np.mean(uncorrected)


def test_an_unknown_metric_is_named_with_its_near_miss():
    design = design_of(True, 100)
    with pytest.raises(InputError, match="macro_f1"):
        estimate(design, missing(design, []), "macro-f1")


QUICK = [(scenario, "accuracy") for scenario in SCENARIOS]
QUICK += [(scenario, metric) for scenario in SCENARIOS if scenario.images == 100 for metric in METRICS[2:4]]


@pytest.mark.parametrize(("scenario", "metric"), QUICK, ids=str)
def test_error_rates_hold_in_simulation(scenario, metric):
    studies = 100
    rates = simulate(scenario, studies, metric)
    error = 2 * np.sqrt(0.05 * 0.95 / studies)
    assert max(rates.false_alarms, rates.steady_false_alarms) <= 0.05 + error
    assert min(rates.coverage, rates.gap_coverage) >= 0.95 - error
    assert rates.power >= 0.3


def test_three_seeds_that_happen_to_agree_do_not_pass_for_certainty():
    """With seed noise thrice the image noise, pooled degrees of freedom cover too seldom."""
    rng = np.random.default_rng(0)
    scores_by_seed = rng.normal(0, 1, (4000, 1)) + rng.normal(0, 3 * np.sqrt(3), (4000, 3))
    covered = [abs(own.mean()) <= Luck(1, 0, own.var(ddof=1) / 3, 0, 99, 2).radius(0.95) for own in scores_by_seed]
    assert np.mean(covered) >= 0.945
