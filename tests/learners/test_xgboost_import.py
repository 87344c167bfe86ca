"""macOS without libomp: XGBoost is installed, and its native library does not load."""

import json
from pathlib import Path

import pytest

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
