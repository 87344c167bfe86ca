import shutil
from dataclasses import replace
from pathlib import Path

import pytest

import evolab
from evolab.learners.registry import LEARNERS
from evolab.study.identity import sources
from tests.small import write_study
from tests.study.identity.test_keys import changed, keys

pytestmark = pytest.mark.usefixtures("project", "in_process")
WRAPPER = """
{imports}
from sklearn.base import BaseEstimator
class Mine(BaseEstimator):
    def fit(self, X, y):
        self.model_ = {call}({kind!r}).fit(X, y)
        return self
    def predict_proba(self, X):
        return self.model_.predict_proba(X)
"""
OWN_FEATURES = """
from sklearn.naive_bayes import GaussianNB
from evolab.learners.base import Learner
import numpy as np
class Base(Learner):
    def __init__(self, features="raw", random_state=None):
        self.features, self.random_state = features, random_state
    def _fit(self, training):
        assert self.features == "hog"
    def _predict_proba(self, samples):
        return np.ones((len(samples), len(self.classes_)))
class Subclass(Base):
    pass
class Classifier(GaussianNB):
    def __init__(self, features="raw"):
        super().__init__()
        self.features = features
    def fit(self, X, y):
        assert self.features == "hog"
        return super().fit(X, y)
"""


@pytest.mark.parametrize(
    ("imports", "call"),
    [
        ("import evolab", "evolab.learner"),
        ("from evolab import learner", "learner"),
        ("from evolab.learners.registry import learner as make", "make"),
    ],
)
def test_a_learner_that_a_plug_in_asks_for_by_name_is_in_its_key(project, monkeypatch, imports, call):
    Path("wrapping.py").write_text(WRAPPER.format(imports=imports, call=call, kind="random_forest"))
    write_study("[learners.mine]\nkind = 'wrapping:Mine'\n[learners.cnn]")
    copy = Path(shutil.copytree(sources.PACKAGE, project / "copy", ignore=shutil.ignore_patterns("__pycache__")))
    monkeypatch.setattr(sources, "PACKAGE", copy)
    before = keys()
    (copy / "learners/trees/forest.py").write_text(
        (copy / "learners/trees/forest.py").read_text().replace('"sqrt"', '"log2"')
    )
    assert changed(before, keys()) == {"forest", "stump", "mine"}


def test_a_plug_in_that_another_asks_for_by_name_is_in_its_key():
    Path("outer.py").write_text(WRAPPER.format(imports="import evolab", call="evolab.learner", kind="inner:Mine"))
    Path("inner.py").write_text("Mine = 1")
    write_study("[learners.mine]\nkind = 'outer:Mine'")
    before = keys()
    Path("inner.py").write_text("Mine = 2")
    assert changed(before, keys()) == {"mine"}


def test_a_plug_ins_report_goes_by_its_own_source_and_the_revisions_that_it_uses(cli, monkeypatch):
    source = WRAPPER.format(imports="import evolab", call="evolab.learner", kind="random_forest")
    Path("reported.py").write_text(source)
    evolab.run(write_study("[learners.mine]\nkind = 'reported:Mine'"), only="mine")
    monkeypatch.setitem(LEARNERS, "xgboost", replace(LEARNERS["xgboost"], revision=99))
    Path("reported.py").write_text(f"# A comment.\n{source}")
    assert cli("check")[0] == 0
    monkeypatch.setitem(LEARNERS, "random_forest", replace(LEARNERS["random_forest"], revision=99))
    assert "so the results have changed for mine" in cli("check")[1]
    Path("reported.py").write_text(f"{source}\nX = 1")
    assert "the source code has changed for mine" in cli("check")[1]


def test_a_report_that_lacks_its_plug_ins_source_fails_only_the_strict_check(cli, monkeypatch):
    Path("unrecorded.py").write_text("from sklearn.naive_bayes import GaussianNB as Mine")
    with monkeypatch.context() as patch:
        patch.setattr("evolab.study.identity.revisions.source_digest", lambda files: "")
        evolab.run(write_study("[learners.mine]\nkind = 'unrecorded:Mine'"), only="mine")
    assert cli("check")[0] == 0
    assert cli("check", "--strict")[1].endswith("until its study runs again\n")


@pytest.mark.parametrize("name", ["Subclass", "Classifier"])
def test_a_plug_ins_own_features_are_no_backbone(name):
    Path("featured.py").write_text(OWN_FEATURES)
    Path("data.npz").rename("dogs10.npz")
    write_study(f"[learners.mine]\nkind = 'featured:{name}'\nfeatures = 'hog'", data="'dogs10.npz'")
    report = evolab.run("s", only="mine")
    assert list(report.results["protocols"]["cv"]["learners"]) == ["mine"]
    assert "pretrained" not in report.markdown
