from pathlib import Path

import numpy as np
import pytest

import evolab
from evolab.report.checking.rewrite import rewrite_report
from evolab.report.record import read_evidence
from tests.small import write_study

pytestmark = pytest.mark.usefixtures("project", "in_process")
VOTE = '[learners.vote]\nkind = "voting"\nmembers = { of = "forest", count = 3 }\n'
MEDIAN = """import numpy as np
from evolab.learners.declaration import Declaration
from evolab.learners.ensembles.ensemble import Ensemble

class Median(Ensemble):
    declaration = Declaration(members="replicas")

    def combine(self, probabilities, weights):
        middle = np.median(probabilities, axis=0) + 1e-6
        return middle / middle.sum(axis=1, keepdims=True)
"""
HEADING = "What the members add up to"


def write_data(sizes=(130, 90, 80), copies=0):
    """Overlapping classes. With `copies`, the data has a test split, and that many of its rows are training rows."""
    rng = np.random.default_rng(0)
    labels = rng.permutation(np.repeat(np.arange(3), sizes))
    table = (rng.normal(size=(len(labels), 4)) + 1.5 * np.eye(4)[labels]).astype(np.float32)
    if not copies:
        np.savez("data.npz", x=table, y=labels)
        return
    test = np.r_[:copies, 200 : len(labels)]
    np.savez("data.npz", x_train=table[:200], y_train=labels[:200], x_test=table[test], y_test=labels[test])


def ensembles(report):
    return {name: own.ensemble for name, own in read_evidence(report.folder).record.protocols["cv"].learners.items()}


@pytest.mark.parametrize(
    ("protocol", "data", "metric", "words"),
    [
        ("folds = 3", {}, "accuracy", "set `repeats` to 2 or more"),
        ("folds = 2\nrepeats = 2", {"sizes": (200, 70, 30)}, "balanced_accuracy", "their training folds"),
        ('kind = "draws"\nper_class = 10\ndraws = 2\nextended = { vote = 3 }', {}, "accuracy", "their draws"),
        ('kind = "fixed"\nseeds = 2', {"copies": 30}, "accuracy", "their seeds alone"),
    ],
)
def test_the_curve_runs_from_the_member_to_the_ensemble_as_the_leaderboard_scores_them(protocol, data, metric, words):
    write_data(**data)
    report = evolab.run(write_study(VOTE, protocol=protocol))
    facts, board = ensembles(report)["vote"], report.results["protocols"]["cv"]
    assert (board["leaked_fraction"] > 0) == ("copies" in data)
    assert list(facts.by_size) == [1, 2, 3]
    assert vars(facts.by_size[3]) == pytest.approx(board["learners"]["vote"][metric], abs=1e-5)
    if "extended" not in protocol:
        assert vars(facts.by_size[1]) == pytest.approx(board["learners"]["forest"][metric], abs=1e-5)
    assert np.mean(facts.alone) == pytest.approx(facts.by_size[1].mean, abs=1e-5)
    assert max(facts.alone) < facts.ceiling.mean < 1
    assert facts.split.loss == pytest.approx(facts.split.members - facts.split.diversity, abs=1e-5)
    assert words in report.markdown
    assert report.tables["ensemble_size"]["high"].tolist() == [own.high for own in facts.by_size.values()]
    assert not rewrite_report(report.folder)


def test_each_kind_of_ensemble_is_explained_as_far_as_it_can_be():
    write_data()
    kinds = {"stack": "stacking", "greedy": "greedy_ensemble", "bag": "bagging", "hard": "voting"}
    body = "".join(f'[learners.{n}]\nkind = "{kind}"\nmembers = ["forest", "stump"]\n' for n, kind in kinds.items())
    body += 'vote = "hard"\n[learners.lone]\nkind = "voting"\nmembers = ["forest"]\n'
    body += VOTE + '[learners.wrapped]\nkind = "voting"\nmembers = ["vote"]\n'
    report = evolab.run(write_study(body, protocol='kind = "holdout"\nseeds = 2'))
    found = ensembles(report)
    assert {name for name, facts in found.items() if not facts} == {"forest", "stump", "lone"}
    assert {name for name, facts in found.items() if facts and abs(facts.split.remainder) > 1e-4} == {"stack", "hard"}
    assert found["wrapped"] == found["vote"]
    assert "no score by number of members for `stack`" in report.markdown
    assert "which leaves out `lone`" in report.markdown
    assert report.markdown.count("for a perfect choice among them") == 6


def test_a_plug_in_is_scored_by_its_own_rule_and_the_points_of_a_sweep_are_left_out():
    write_data()
    Path("own_median.py").write_text(MEDIAN)
    body = VOTE + "sweep = { members = [2, 3] }\n"
    body += '[learners.median]\nkind = "own_median:Median"\nmembers = { of = "forest", count = 3 }\n'
    found = {name: facts for name, facts in ensembles(evolab.run(write_study(body))).items() if facts}
    assert found.keys() == {"vote", "median"}
    assert found["median"].split.diversity == found["vote"].split.diversity
    assert found["median"].split.remainder > 0.001
    assert found["median"].by_size[1] == found["vote"].by_size[1]


def test_the_members_of_a_snapshot_ensemble_are_its_snapshots():
    body = '[learners.cnn]\nwidth = 4\nepochs = 2\n[learners.snapshot]\nmembers = { of = "cnn", count = 2 }\n'
    facts = ensembles(evolab.run(write_study(body, protocol='kind = "holdout"\nseeds = 1')))["snapshot"]
    assert list(facts.by_size) == [1, 2]
    assert facts.split.diversity > 0
    assert facts.split.remainder == pytest.approx(0, abs=1e-6)


def test_a_report_without_ensembles_has_no_such_section():
    assert HEADING not in evolab.run(write_study()).markdown
