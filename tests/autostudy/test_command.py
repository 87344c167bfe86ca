import tomllib
from pathlib import Path

import numpy as np
import pytest

import evolab
from benchmarks.processes import report_bytes
from evolab.autostudy.budget import Choice
from tests.test_deciding import files, write_study

pytestmark = pytest.mark.usefixtures("project", "in_process")


def test_compare_saves_a_study_that_reruns_to_the_same_report(cli, in_process):
    quick = ["--set", "learners.cnn.width=4", "--set", "learners.cnn.epochs=2", "--set", "protocols.cv.folds=2"]
    quick += ["--set", "learners.es_mlp.generations=2", "--set", "learners.xgboost.n_estimators=3"]
    status, printed = cli("compare", "data.npz", *quick, "--out", "reports/data")
    assert status == 0
    assert "Left out transfer" in printed
    assert "has the highest accuracy" in printed
    first, trained = report_bytes("reports/data"), len(in_process)
    assert cli("study", "reports/data/data.toml")[0] == 0
    assert (report_bytes("reports/data"), len(in_process)) == (first, trained)
    assert cli("check")[0] == 0
    assert cli(*printed.partition("home: evolab ")[2].splitlines()[0].split())[0] == 0
    assert evolab.load_model("model.evolab").classes_.tolist() == ["0", "1", "2"]
    Path("reports/data/data.toml").write_text(Path("reports/data/data.toml").read_text() + "# Mine.\n")
    assert "has your edits" in cli("compare", "data.npz")[1]


def test_what_the_deadline_cuts_off_is_named_and_left_out_of_the_saved_study(project, monkeypatch):
    from evolab import lab
    from evolab.study.executors.pool import Pool

    monkeypatch.setattr(lab, "Pool", Pool)
    monkeypatch.setattr("evolab.autostudy.command.LAST_CALL", 0.5)
    Path("slow_plugin.py").write_text(
        "import time\nfrom sklearn.naive_bayes import GaussianNB\n"
        "class Slow(GaussianNB):\n"
        "    def fit(self, X, y):\n"
        "        time.sleep(600 * (len(X) > 100))\n"
        "        return super().fit(X, y)\n"
    )
    np.savez("table.npz", x=np.random.default_rng(0).normal(size=(400, 3)), y=np.arange(400) % 2)
    report = evolab.compare("table.npz", learners="sklearn.naive_bayes:GaussianNB,slow_plugin:Slow", budget=40, jobs=1)
    assert list(report.results["protocols"]["cv"]["learners"]) == ["GaussianNB"]
    assert "Left out Slow: the budget ran out" in report.markdown
    assert "slow_plugin" not in next(report.folder.glob("*.toml")).read_text()


def test_compare_goes_on_with_the_contenders_alone_and_saves_how_far(cli):
    write_study()
    Path("guessers.py").write_text(
        "from guesser import Guesser\n"
        + "".join(
            f"class {name}(Guesser):\n    def fit(self, X, y):\n        self.skill, self.salt = {skill}, {salt}\n"
            "        return super().fit(X, y)\n"
            for salt, (name, skill) in enumerate({"Good": 0.75, "Near": 0.72, "Poor": 0.2}.items())
        )
    )
    report = evolab.compare("rows.npz", learners="guessers:Good,guessers:Near,guessers:Poor")
    ran = {name: own["rounds"] for name, own in report.results["protocols"]["cv"]["learners"].items()}
    assert ran["Good"] == ran["Near"] > ran["Poor"] == 1
    written = files(report.folder)
    assert cli("study", next(report.folder.glob("*.toml")))[0] == 0
    assert files(report.folder) == written


def test_the_saved_study_holds_the_cuts_and_nothing_that_rests_on_a_dropped_learner(monkeypatch):
    monkeypatch.setattr("evolab.autostudy.cutting.fit_budget", lambda *given: Choice(3, 1, ("cnn_same_size",)))
    report = evolab.compare("data.npz", a="2xcnn", b="cnn", set={"learners.cnn.width": 2})
    saved = tomllib.loads(next(report.folder.glob("*.toml")).read_text())
    assert (saved["data"]["per_class"], saved["protocols"]["cv"]["folds"]) == (3, 3)
    assert saved["learners"] == {
        "cnn": {"kind": "cnn", "width": 2, "epochs": 1},
        "voting_2xcnn": {"kind": "voting", "members": [{"of": "cnn", "count": 2}], "sweep": {"members": [1, 2]}},
        "cnn_same_compute": {"like": "cnn", "match": {"learner": "voting_2xcnn", "on": "compute"}},
    }
    assert [question["b"] for question in saved["questions"]] == ["cnn", "cnn_same_compute"]


def test_a_control_that_fits_after_all_runs_before_any_further_round(monkeypatch):
    monkeypatch.setattr("evolab.autostudy.cutting.fit_budget", lambda *given: Choice(999, 1, ("cnn_same_compute",)))
    monkeypatch.setattr("evolab.autostudy.command.run_until_decided", lambda run, *given: (run, []))
    report = evolab.compare("data.npz", a="2xcnn", b="cnn", set={"learners.cnn.width": 2, "protocols.cv.folds": 2})
    assert "cnn_same_compute" in report.results["protocols"]["cv"]["learners"]
    assert "Left out" not in report.markdown


def test_a_vote_gets_its_curve_also_when_the_budget_takes_points_away(cli, monkeypatch):
    monkeypatch.setattr("evolab.autostudy.cutting.fit_budget", lambda *given: Choice(20, 1, tuple(given[5])))
    monkeypatch.setattr("evolab.autostudy.command.run_until_decided", lambda run, *given: (run, []))
    monkeypatch.setattr("evolab.autostudy.cutting.Cut.can_be_undone", lambda *given: False)
    small = ["--set", "learners.cnn.width=4", "--set", "protocols.cv.folds=2", "--out", "vs"]
    status, printed = cli("compare", "data.npz", "--a", "4xcnn", "--b", "cnn", *small)
    assert status == 0
    assert "From which budget on does voting_4xcnn win, up to 4 members? Against cnn_same_size" in printed
    assert "Left out members = 2 in the sweep of voting_4xcnn" in printed
    assert Path(printed.partition("Score against cost: ")[2].splitlines()[0]).is_file()
    saved = tomllib.loads(next(Path("vs").glob("*.toml")).read_text())
    assert saved["learners"]["voting_4xcnn"]["sweep"] == {"members": [1, 4]}
