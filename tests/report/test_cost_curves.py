import re
import shlex
from pathlib import Path

import pytest
import tomli_w

import evolab
from evolab.report.record import read_results
from tests.test_deciding import files, write_rows

pytestmark = pytest.mark.usefixtures("project", "in_process")

PLUGIN = '''
import numpy as np
from evolab.learners.base import Learner
from evolab.nets.size import Size

class Noisy(Learner):
    """Sees the label through noise, which `skills` lowers at each number of epochs."""

    def __init__(self, epochs=1, skills=None, salt=0, random_state=None):
        self.epochs, self.skills, self.salt, self.random_state = epochs, skills, salt, random_state

    def _fit(self, training):
        self.size_ = Size(10, 100, 1000 * self.epochs)

    def _predict_proba(self, samples):
        skill = (self.skills or {}).get(str(self.epochs), 0.5)
        noise = np.random.default_rng([self.random_state, self.salt, self.epochs]).normal(size=len(samples))
        share = np.clip(0.5 + 0.1 * (skill * (2 * np.asarray(samples)[:, 0] - 1) + noise), 0.01, 0.99)
        return np.c_[1 - share, share]
'''


def write_study(skills=None, rows=1200):
    """A vote of n has the skill 0.5 times the root of n, which is 0.71 for two and 1 for four."""
    Path("noisy_plugin.py").write_text(PLUGIN)
    write_rows(rows)
    learners = {
        "one": {"kind": "noisy_plugin:Noisy"},
        "vote": {"kind": "voting", "members": {"of": "one", "count": 4}, "sweep": {"members": [1, 2, 4]}},
        "long": {"like": "one", "skills": skills or {"2": 0.2, "4": 0.2}, "sweep": {"epochs": [2, 4, 16]}},
    }
    study = {"data": "rows.npz", "learners": learners, "protocols": {"main": {"folds": 3, "repeats": 2}}}
    Path("s.toml").write_text(tomli_w.dumps(study | {"questions": [{"a": "vote", "b": "one"}]}))


@pytest.mark.parametrize(
    ("skills", "answer"),
    [
        ({"2": 0.2, "4": 0.2}, "wins from 2 members on (2k training operations)"),
        ({"2": 3, "4": 3}, "loses from 2 members on (2k training operations)"),
        ({"2": 3, "4": 0.2}, "loses at 2 members and wins at 4 members (4k training operations)"),
        ({"2": 0.2, "4": 1}, "wins at 2 members and is undecided at 4 members"),
    ],
)
def test_the_first_sentence_says_from_which_budget_on_the_ensemble_wins(skills, answer):
    write_study(skills)
    _, sentence, _, plot, *_ = evolab.run("s.toml").markdown.split("\n\n")
    question = "**From which budget on does `vote` win, up to 4 members?**"
    assert sentence == f"{question} Against `long` with `epochs` 2 and 4, at equal training compute, it {answer}."
    assert plot.endswith("(plots/main/score_by_cost.svg)")


def test_points_share_fits_and_leave_the_rest_of_the_report_as_it_is(cli, in_process):
    write_study()
    assert re.search(r"vote@2 +6 trials", cli("study", "s.toml", "--dry-run")[1])
    swept = evolab.run("s.toml").results["protocols"]["main"]
    assert sum(task.spec.parameters == {} for task in in_process) == 4 * 6
    assert [(pair["a"], pair["b"], pair["level"]) for pair in swept["equal_cost"]] == [
        ("vote@2", "long@2", 0.975),
        ("vote", "long@4", 0.975),
    ]
    assert swept["sweeps"]["vote"][0]["score"] == swept["learners"]["one"]["accuracy"]
    plain = evolab.run("s.toml", set=["learners.vote.sweep=none", "learners.long.sweep=none"], out="plain")
    assert plain.results["protocols"]["main"] == {key: swept[key] for key in swept.keys() - {"sweeps", "equal_cost"}}
    assert cli("check", "--strict")[0] == 0
    status, printed = cli("diff", "plain", "reports/s")
    assert (status, "Added: `vote@2`" in printed) == (0, True)
    assert "`vote@2` against `long@2` at equal cost: not asked → **better**" in printed
    assert cli("fit", "rows.npz", "--study", "s.toml", "--learner", "vote@2", "--out", "m.evolab")[0] == 0


def test_a_sweep_without_costs_is_plotted_by_its_values_and_does_not_lead():
    write_study()
    report = evolab.run("s.toml", only=["long"], set=["learners.long.sweep={salt=[1, 2]}"])
    assert "plots/main/score_by_value.svg" in report.results["files"]
    assert "From which budget" not in report.markdown
    assert list(report.tables["leaderboard"]["learner"]) == ["long"]


def test_an_open_point_gets_further_fits_and_the_report_reruns(cli):
    write_study({"2": 0.58, "4": 0.1}, rows=400)
    assert cli("study", "s.toml", "--until-decided")[0] == 0
    extended = read_results(Path("reports/s"))["record"]["definition"]["protocols"]["main"]["extended"]
    assert extended["vote@2"] == extended["long@2"] > 2
    assert "long@16" not in extended
    written = files("reports/s")
    command = re.findall(r"python -m evolab\.study (.*)", Path("reports/s/README.md").read_text())[-1]
    assert cli("study", *shlex.split(command))[0] == 0
    assert files("reports/s") == written
