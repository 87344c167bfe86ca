import re
import time
from pathlib import Path

import numpy as np
import pytest

import evolab
from evolab import progress_bar
from evolab.errors import InputError
from evolab.learners.base import Learner
from evolab.models.rehearsal import Rehearsal
from evolab.progress_bar import Stage, advance, listening, reporting, stage, status

now = [0.0]


class Plodder(Learner):
    """Takes a millisecond for each row and epoch, by the tests' clock."""

    def __init__(self, epochs=50, counts=True, random_state=None):
        self.epochs, self.counts, self.random_state = epochs, counts, random_state

    def _fit(self, training):
        with stage("epochs" if self.counts else "other", self.epochs):
            for _ in range(self.epochs * len(training.labels)):
                now[0] += 0.001
                advance(1 / len(training.labels))

    def _predict_proba(self, samples):
        return np.ones((len(samples), 2))


@pytest.fixture
def rehearsal(monkeypatch):
    """On 4,000 rows, where an epoch of a Plodder takes four seconds."""
    monkeypatch.setattr(time, "monotonic", lambda: now[0])
    rows = np.arange(4000)
    return lambda seconds: Rehearsal(rows[:, None] / 1, rows % 2, rows, "accuracy", seconds, now[0] + seconds)


@pytest.mark.parametrize(
    "model",
    [
        Plodder(),
        evolab.learner("voting", members=[Plodder(), Plodder(), Plodder(2, counts=False)]),
        evolab.learner("stacking", members=[Plodder()]),
        evolab.learner("tuned", learner=Plodder(), space={"random_state": [1, 2]}, folds=2),
    ],
    ids=["alone", "voting", "stacking", "tuned"],
)
def test_a_shortened_fit_uses_most_of_its_budget_and_no_more(model, rehearsal):
    timed, start = rehearsal(120), now[0]
    assert re.fullmatch(r"\d+ of 50 epochs", *timed.shorten(model))
    model.fit(timed.samples, timed.labels)
    assert 85 < now[0] - start <= 120


def test_a_fit_that_has_time_is_left_alone(rehearsal):
    model = Plodder()
    assert (rehearsal(300).shorten(model), model.epochs) == ([], 50)


def test_what_cannot_be_shortened_is_refused_early(rehearsal):
    start = now[0]
    with pytest.raises(InputError, match=r"about 3:20.*--budget 5m"):
        rehearsal(150).shorten(Plodder(counts=False))
    assert now[0] - start < 20


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_fit_says_how_it_shortened_the_training(device, project, cli, monkeypatch):
    monkeypatch.setattr("evolab.deciding.parse_budget", lambda _: 12)
    monkeypatch.setattr("evolab.models.rehearsal.PLANNED_SHARE", 0.2)
    changes = ["--set", "learners.cnn.epochs=1000000", "--set", "learners.cnn.width=2", "--device", device]
    code, printed = cli("fit", "data.npz", "--learner", "cnn", "--out", "m.evolab", "--budget", "15s", *changes)
    assert code == 0, printed
    epochs = int(re.search(r"allows ([\d,]+) of 1,000,000 epochs", printed)[1].replace(",", ""))
    model = evolab.load_model(Path("m.evolab"))
    assert model.epochs == model.tables_["training"]["epoch"][-1] == epochs


@pytest.mark.parametrize(
    ("kind", "parameters", "expected"),
    [
        ("cnn", {"epochs": 2, "width": 2}, {"epochs": 2}),
        ("es_mlp", {"generations": 3, "steps": 4}, {"generations": 3, "steps": 4}),
        ("neuroevolution", {"generations": 8}, {"generations": 8}),
        ("voting", {"members": [evolab.learner("mlp", steps=4)] * 2}, {"fits": 2, "steps": 4}),
        ("transfer", {"head": "fine_tune", "epochs": 1}, {"images": 60, "epochs": 1}),
    ],
)
@pytest.mark.filterwarnings("ignore:Evolution has learned nothing")
def test_slow_learners_count_their_work_to_its_end(kind, parameters, expected, stripes, tiny_backbone):
    seen = {}
    parameters = parameters | ({"backbone": tiny_backbone} if kind == "transfer" else {})
    with listening(lambda stages: seen.update({own.unit: (own.done, own.total) for own in stages})):
        evolab.learner(kind, **parameters).fit(*stripes)
    assert seen == {unit: pytest.approx((total, total)) for unit, total in expected.items()}


def test_the_time_left_counts_the_unfinished_fit():
    stages = Stage("fits", 5, 1, start=0), Stage("epochs", 20, 5, start=40)
    assert status(stages, 50) == "1 of 5 fits (about 2:30 left), 5 of 20 epochs (about 0:30 left)"


def test_a_log_gets_signs_of_life_from_work_without_stages(monkeypatch, capsys):
    monkeypatch.setattr(progress_bar, "LOG_INTERVAL", 0.1)
    with reporting("Fitting trees"):
        time.sleep(0.5)
    lines = capsys.readouterr().err.splitlines()
    assert 1 <= len(lines) <= 8
    assert re.fullmatch(r"Fitting trees, 0:0\d so far: still working\.", lines[0])
