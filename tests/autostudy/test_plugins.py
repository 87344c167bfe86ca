"""A plug-in gets all that a built-in learner gets, by its declaration alone."""

import sys
import tomllib
from pathlib import Path

import pytest

import evolab
from evolab.autostudy import cutting
from evolab.autostudy.lineups import default_lineup
from evolab.autostudy.pilot import Cost
from evolab.lab import planned_run
from evolab.study.definition.options import Options

pytestmark = pytest.mark.usefixtures("in_process", "installed")
PLUGIN = """
import numpy as np

from evolab.learners.base import Learner, Size
from evolab.learners.declaration import Declaration, LineupPlace


class Means(Learner):
    declaration = Declaration(
        size_parameter="units", compute_parameter="passes", budget_parameter="passes", lineup=LineupPlace(25)
    )

    def __init__(self, units=4, passes=2, random_state=None):
        self.units, self.passes, self.random_state = units, passes, random_state

    def _fit(self, training):
        samples = np.asarray(training.samples).reshape(len(training.labels), -1)
        self.means_ = np.stack([samples[training.labels == label].mean(axis=0) for label in range(training.classes)])
        self.size_ = self.planned_size(samples.shape[1:], len(samples), training.classes)

    def _predict_proba(self, samples):
        distances = np.linalg.norm(np.asarray(samples).reshape(len(samples), 1, -1) - self.means_, axis=2)
        return np.eye(len(self.means_))[distances.argmin(axis=1)]

    def planned_size(self, sample_shape, rows, classes):
        return Size(10 * self.units, 10 * self.units, self.units * self.passes * rows)
"""


@pytest.fixture
def installed(project, monkeypatch):
    """A package on the path, whose entry point names the learner "means"."""
    about = project / "site" / "class_means-1.dist-info"
    about.mkdir(parents=True)
    (about / "METADATA").write_text("Name: class-means\nVersion: 1\n")
    (about / "entry_points.txt").write_text("[evolab.learners]\nmeans = class_means:Means\n")
    (about.parent / "class_means.py").write_text(PLUGIN)
    monkeypatch.syspath_prepend(about.parent)
    yield
    sys.modules.pop("class_means", None)


def saved_learners(report):
    return tomllib.loads(next(report.folder.glob("*.toml")).read_text())["learners"]


def test_it_has_its_place_in_the_default_line_up_and_its_ensemble():
    lineup = default_lineup(images=False)
    assert list(lineup) == ["random_forest", "means", "es_mlp", "xgboost", "ensemble"]
    assert "means" in [member.of for member in lineup["ensemble"].members]


def test_it_gets_controls_of_the_same_size_and_compute():
    report = evolab.compare("data.npz", a="3xmeans", b="means", set={"learners.means.passes": 5})
    control = {"like": "means", "match": {"learner": "voting_3xmeans", "on": "parameters"}}
    assert saved_learners(report)["means_same_size"] == control
    run = planned_run(next(report.folder.glob("*.toml")), Options(), "cpu")
    trials = {name: run.trials[splits[0][0].key] for name, splits in run.plan.runs["cv"].items()}
    assert trials["means_same_size"].tables["matched"] == {"units": [12]}
    assert trials["means_same_compute"].tables["matched"] == {"passes": [15]}
    assert trials["means_same_size"].size[0] == trials["voting_3xmeans"].size[0] == 120


def test_its_training_is_shortened_to_keep_the_budget(monkeypatch):
    assert saved_learners(evolab.compare("data.npz", learners="means"))["means"]["passes"] == 60
    monkeypatch.setattr(cutting, "time_learners", lambda *given: {"means": Cost(0, 30)})
    report = evolab.compare("data.npz", learners="means")
    assert saved_learners(report)["means"]["passes"] == 24
    assert "The budget allowed 24 of the usual 60 epochs for means." in report.markdown


def test_checking_its_report_does_not_import_it(cli):
    evolab.compare("data.npz", learners="means")
    del sys.modules["class_means"]
    assert (cli("check", "--strict")[0], "class_means" in sys.modules) == (0, False)
    source = Path("site/class_means.py")
    source.write_text(source.read_text().replace("argmin", "argmax"))
    assert "source code has changed for means" in cli("check")[1]


def test_a_broken_entry_point_is_named_and_does_not_stop_the_others(project, capsys):
    with (project / "site/class_means-1.dist-info/entry_points.txt").open("a") as file:
        file.write("gone = nothere:Gone\n")
    assert "means" in default_lineup(images=False)
    assert "'gone' is left out" in capsys.readouterr().err
