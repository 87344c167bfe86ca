from dataclasses import replace

import numpy as np

from evolab.stats.comparison import Comparison
from evolab.stats.luck import Luck
from evolab.stats.outlook import Outlook


def of(gaps, images=1e-8):
    """The comparison of learners whose seeds differ by `gaps`."""
    luck = Luck(images, 0, gaps.var(ddof=1) / len(gaps), 0, 999, len(gaps) - 1)
    return Outlook(Comparison(gaps.mean(), 0.95, 0.01, "accuracy", luck, 1000, False), len(gaps), 48)


def test_the_stopping_rule_keeps_false_alarms_near_five_percent_and_stopping_at_any_verdict_does_not():
    def alarms(goes_on):
        verdicts = []
        for gaps in np.random.default_rng(0).normal(0, 0.1, (1000, 48)):
            rounds = 3
            while goes_on(outlook := of(gaps[:rounds])):
                rounds = outlook.next_rounds
            verdicts.append(outlook.comparison.verdict)
        return np.isin(verdicts, ["better", "worse"]).mean()

    assert alarms(lambda outlook: outlook.open) <= 0.07
    assert alarms(lambda outlook: outlook.comparison.verdict == "undecided" and outlook.rounds < 48) > 0.12


def test_the_advised_seeds_decide_at_least_four_questions_in_five():
    rng, decided = np.random.default_rng(0), []
    for _ in range(300):
        gaps = rng.normal(rng.normal(0, 0.01), 0.015, 48)
        outlook = of(gaps[:6])
        if outlook.comparison.verdict == "undecided" and (remedy := outlook.remedy()):
            decided.append(of(gaps[: remedy.rounds]).comparison.verdict != "undecided")
    assert len(decided) > 100
    assert np.mean(decided) >= 0.8


def test_only_images_are_advised_where_fits_agree():
    outlook = of(np.full(3, 0.02), images=0.02**2)
    assert (outlook.open, outlook.remedy().rounds) == (False, 3)
    assert outlook.chance(3, outlook.remedy().images) >= 0.8 > outlook.chance(3, outlook.remedy().images / 1.2)


def test_draws_that_use_up_the_test_images_are_no_help():
    outlook = of(np.array([0.05, -0.01, 0.02]), images=0.005**2)
    assert outlook.open
    assert not replace(outlook, possible=3).open
    assert replace(outlook, shrinkage=0.1).chance(12) < outlook.chance(12)


def test_fits_are_added_where_they_narrow_the_interval_much_even_without_a_likely_verdict():
    outlook = of(np.array([0.02, -0.02, 0.0]), images=0.02**2)
    assert outlook.best_chance < 0.1
    assert outlook.open


def test_seeds_are_not_advised_where_a_few_groups_keep_the_interval_around_zero():
    comparison = Comparison(-0.3, 0.95, 0.01, "accuracy", Luck(0.108**2, 0.0001, 0.0001, 0.0001, 7, 39), 8, False)
    assert comparison.verdict == "undecided"
    assert Outlook(comparison, 40, 48).remedy().images > 1
