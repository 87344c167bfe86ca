from pathlib import Path

import numpy as np
import pytest
from scipy import stats

import evolab
from evolab.errors import InputError
from evolab.stats.comparison import compare_searches
from evolab.stats.outlook import Outlook
from tests.small import write_study

pytestmark = pytest.mark.usefixtures("project", "in_process")
SEARCHER = """
from dataclasses import dataclass

import numpy as np

from evolab.learners.base import Learner
from evolab.learners.declaration import Declaration
from evolab.learners.result_tables import SEARCH


@dataclass(repr=False, eq=False)
class Searcher(Learner):
    declaration = Declaration(tables=(SEARCH,))
    end: float = 1.0
    luck: float = 0.1
    budget: int = 100

    def _fit(self, training):
        end = self.end + self.luck * np.random.default_rng([training.seed, self.budget]).normal()
        self.tables_["search"] = {"evaluations": [1, self.budget], "best_loss": [9.0, end]}

    def _predict_proba(self, samples):
        return np.full((len(samples), len(self.classes_)), 1 / len(self.classes_))
"""


def study(low="end = 0.5\nbudget = 101", b="high", seeds=4):
    Path("searcher.py").write_text(SEARCHER)
    body = f"[learners.high]\nkind = 'searcher:Searcher'\n[learners.low]\nlike = 'high'\n{low}\n"
    body += f"[[questions]]\na = 'low'\nb = '{b}'\nmetric = 'search_loss'\n"
    return write_study(body, protocol=f"kind = 'holdout'\nseeds = {seeds}")


def test_the_lower_final_loss_wins_by_the_paired_t_interval_although_the_predictions_are_equal(cli):
    report = evolab.run(study())
    learners = report.results["record"]["protocols"]["cv"]["learners"]
    expected = stats.ttest_rel(*(learners[name]["search_losses"] for name in ("low", "high"))).confidence_interval()
    (found,) = report.results["protocols"]["cv"]["comparisons"]
    assert (found["low"], found["high"]) == pytest.approx(expected, rel=1e-4)
    assert report.results["summary"]["finding"][0] == (
        f"`low` beats `high` in final search loss by {-found['difference']:.3f} nats."
    )
    assert not report.results["summary"]["warnings"]
    assert "best_loss_sd" in (report.folder / "curves/cv/low.search.csv").read_text()
    assert cli("check", "--strict", report.folder)[0] == 0


def test_unequal_budgets_are_named():
    assert (
        "unequal numbers of evaluations:** 500 for `low` and 100 for `high`"
        in evolab.run(study("budget = 500")).markdown
    )


def test_a_search_without_a_finite_loss_has_no_result():
    report = evolab.run(study("end = inf"))
    assert report.results["summary"]["finding"][0] == "There is no answer, for lack of a result from `low`."


@pytest.mark.parametrize(
    ("changes", "cause"),
    [({"b": "forest"}, "learners.forest: questions.0 asks for its search_loss"), ({"seeds": 1}, "protocols.cv.seeds")],
)
def test_a_question_that_cannot_be_answered_is_refused_before_anything_trains(changes, cause):
    with pytest.raises(InputError, match=cause):
        evolab.run(study(**changes))


def test_an_open_question_is_settled_by_more_seeds_and_never_by_more_images():
    asked = study("end = 0.9\nbudget = 101", seeds=3)
    (advice,) = evolab.run(asked).results["summary"]["undecided"]
    assert "image" not in advice
    (found,) = evolab.run(asked, until_decided=True).results["protocols"]["cv"]["comparisons"]
    assert found["verdict"] == "better"


def test_equal_searches_are_called_different_one_time_in_twenty():
    rng = np.random.default_rng(0)
    found = [compare_searches(*rng.lognormal(0, 0.5, (2, 5))) for _ in range(2000)]
    assert 0.03 < np.mean([each.verdict != "undecided" for each in found]) < 0.06
    assert {remedy.images for each in found[:20] if (remedy := Outlook(each, 5, 48).remedy())} == {1}
