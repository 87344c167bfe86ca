"""macOS without libomp: XGBoost is installed, and its native library does not load."""

import json
from pathlib import Path

import pytest

from evolab.errors import UnavailableError
from tests.study.processes import ROOT, study

# Every Python process of the study loads this.
NO_LIBOMP = """
import sys
def refuse(event, arguments):
    if event == "ctypes.dlopen" and "libxgboost" in str(arguments[0]):
        raise OSError("dlopen(libxgboost.dylib): Library not loaded: @rpath/libomp.dylib")
sys.addaudithook(refuse)
"""
STUDY = """
data = "data.npz"
[protocols.cv]
folds = 2
[learners.bayes]
kind = "sklearn.naive_bayes:GaussianNB"
[learners.xgboost]
[learners.voting]
members = ["bayes", "xgboost"]
"""


@pytest.mark.usefixtures("project")
def test_a_study_goes_on_without_xgboost_and_says_how_to_get_it(tmp_path_factory):
    site = tmp_path_factory.mktemp("site")
    (site / "sitecustomize.py").write_text(NO_LIBOMP)
    Path("s.toml").write_text(STUDY)
    status, printed = study("--jobs", "1", PYTHONPATH=f"{site}:{ROOT}")
    assert status == 0, printed
    assert "brew install libomp" in printed
    assert "Traceback" not in printed
    assert "dlopen" not in printed
    (results,) = Path("reports").glob("*/results.json")
    assert list(json.loads(results.read_text())["protocols"]["cv"]["learners"]) == ["bayes"]


@pytest.mark.usefixtures("project", "in_process")
def test_compare_and_predict_name_the_same_cause(cli, monkeypatch):
    assert (
        cli("fit", "data.npz", "--learner", "xgboost", "--set", "learners.xgboost.n_estimators=2", "--out", "m")[0] == 0
    )

    def unavailable(*arguments):
        raise UnavailableError("Run `brew install libomp`.")

    monkeypatch.setattr("evolab.models.codec.import_xgboost", unavailable)
    monkeypatch.setattr("evolab.learners.trees.boosted_trees.XGBoost._fit", unavailable)
    assert cli("predict", "m", "data.npz") == (2, "Error: Run `brew install libomp`.\n")
    printed = cli("compare", "data.npz", "--learners", "sklearn.naive_bayes:GaussianNB,xgboost")[1]
    assert "Left out xgboost: Run `brew install libomp`." in printed
