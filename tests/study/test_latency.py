import sys
from pathlib import Path

import pytest

import evolab
from evolab.backbones.backbone import Extractor
from evolab.errors import InputError
from evolab.report.advice import parse_latency
from evolab.report.view import Report
from evolab.study import latency

SLEEPERS = """
import time
from sklearn.naive_bayes import GaussianNB

class Slow(GaussianNB):
    def predict_proba(self, X):
        time.sleep(0.04)
        return super().predict_proba(X)

class Quick(GaussianNB):
    def fit(self, X, y):
        return super().fit(X[:, 48:51], y)

    def predict_proba(self, X):
        return super().predict_proba(X[:, 48:51])
"""
STUDY = 'data = "data.npz"\n[protocols.main]\nfolds = 2\nrepeats = 1\n'


@pytest.fixture(autouse=True)
def sleepers(project, in_process, monkeypatch):
    monkeypatch.setattr(latency, "_timed", {})
    Path("sleepers.py").write_text(SLEEPERS)
    yield
    sys.modules.pop("sleepers", None)


def test_an_ensemble_takes_the_time_of_the_members_that_it_asks():
    Path("s.toml").write_text(
        f'{STUDY}[learners.slow]\nkind = "sleepers:Slow"\n[learners.quick]\nkind = "sleepers:Quick"\n'
        '[learners.three]\nkind = "voting"\nmembers = { of = "slow", count = 3 }\n'
        '[learners.one]\nkind = "voting"\nmembers = ["slow", "quick"]\nweights = [0, 1]\n'
        '[learners.searched]\nlike = "slow"\ntune = { space = { var_smoothing = [0.1, 0.2] }, folds = 2 }\n'
    )
    times = evolab.run("s.toml").latencies["main"]
    assert times["slow"] >= 0.04 > times["quick"] == times["one"]
    assert times["three"] == pytest.approx(3 * times["slow"], rel=0.01)
    assert 0.04 <= times["searched"] < times["three"]


def test_the_backbone_counts_although_its_features_are_cached(tiny_backbone, monkeypatch):
    extract = Extractor.__call__
    monkeypatch.setattr(Extractor, "__call__", lambda *given: latency.time.sleep(0.1) or extract(*given))
    Path("s.toml").write_text(f'{STUDY}[learners.transfer]\nbackbone = "{tiny_backbone}"\n')
    report = evolab.run("s.toml")
    assert report.latencies["main"]["transfer"] >= 0.1
    row = next(line for line in (report.folder / "cost.md").read_text().splitlines() if "`transfer`" in line)
    total, features = map(float, row.split("|")[3:5])
    assert total >= features >= 60 * 0.1


def test_compare_advises_within_the_limit(cli):
    status, printed = cli("compare", "data.npz", "--learners", "sleepers:Slow,sleepers:Quick", "--max-latency", "30ms")
    assert status == 0
    assert "use Quick" in printed
    assert "--learner Quick" in printed
    folder = next(Path("reports").glob("data*"))
    scores = {
        name: own["accuracy"]["mean"]
        for name, own in next(iter(Report(folder).results["protocols"].values()))["learners"].items()
    }
    loss = scores["Slow"] - scores["Quick"]
    assert Report(folder, 0.03).advice.loss == pytest.approx(loss, abs=1e-5)
    assert f"The limit costs {100 * loss:.0f}" in printed or f"The limit costs {100 * loss:.1f}" in printed
    assert (Report(folder, 5).advice.learner, Report(folder, 5).advice.loss) == ("Slow", 0)
    assert Report(folder, 1e-6).advice.learner is None
    assert "The fastest is Quick" in Report(folder, 1e-6).advice.text


@pytest.mark.parametrize(("limit", "seconds"), [("20ms", 0.02), (" 0.5 S", 0.5), ("200µs", 2e-4), (0.02, 0.02)])
def test_a_limit_is_read_in_its_unit(limit, seconds):
    assert parse_latency(limit) == pytest.approx(seconds)


@pytest.mark.parametrize("limit", ["20", "0ms", "-1ms", "1,5ms", "fast", -1, float("nan")])
def test_an_unclear_limit_is_refused_before_the_data_is_read(limit):
    with pytest.raises(InputError, match="Cannot read the latency"):
        evolab.compare("absent", max_latency=limit)
