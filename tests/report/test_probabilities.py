import numpy as np
import pytest

import evolab
from tests.small import write_study

pytestmark = pytest.mark.usefixtures("project", "in_process")


def asked(metric, vote="soft", members='{ of = "stump", count = 8 }', sides=("vote", "stump"), **study):
    body = f'[learners.vote]\nkind = "voting"\nvote = "{vote}"\nmembers = {members}\n'
    body += f'[[questions]]\na = "{sides[0]}"\nb = "{sides[1]}"\nmetric = "{metric}"'
    report = evolab.run(write_study(body, **study))
    return report.markdown, report.results["protocols"]["cv"]


@pytest.mark.parametrize("sides", [("vote", "stump"), ("stump", "vote")])
def test_the_plain_log_loss_of_a_soft_vote_against_its_member_is_no_finding(sides):
    text, results = asked("log_loss", sides=sides, data='{ name = "fashion_sample", per_class = 20, size = 8 }')
    assert results["comparisons"][0]["foregone"]
    assert "Plain log loss cannot answer this" in text
    assert "| favours any soft vote |" in text
    assert 'metric = "calibrated_log_loss"' in text


@pytest.mark.parametrize(
    ("settings", "warned"),
    [
        ({"metric": "calibrated_log_loss"}, False),
        ({"metric": "log_loss", "vote": "hard"}, False),
        ({"metric": "log_loss", "members": '["stump", "forest"]'}, True),
    ],
)
def test_other_comparisons_of_a_vote_are_findings(settings, warned):
    text, results = asked(**settings)
    assert "foregone" not in results["comparisons"][0]
    assert ("Plain log loss favours" in text) == warned


def test_leaked_test_rows_take_no_part_in_the_scores_of_whole_sets(stripes):
    images, labels = stripes
    found = []
    for test in (np.r_[30:60], np.r_[0:6, 30:60]):
        np.savez("data.npz", x_train=images[:30], y_train=labels[:30], x_test=images[test], y_test=labels[test])
        found.append(asked("roc_auc", protocol="seeds = 2")[1])
    assert found[1]["leaked_fraction"] > 0
    assert found[0]["comparisons"] == found[1]["comparisons"]
    assert (
        found[0]["learners"]["vote"]["calibrated_log_loss"] == found[1]["learners"]["vote"]["calibrated_log_loss"] > 0
    )
