import shutil
from pathlib import Path

import numpy as np
import pytest

import evolab
from evolab.folders import cache_home
from evolab.study import protocols, sources
from tests.small import write_study


@pytest.fixture(autouse=True)
def folder(project, in_process):
    return evolab.run(write_study("[[questions]]\na = 'forest'\nb = 'stump'")).folder


def edit(path, old, new):
    text = Path(path).read_text()
    assert old in text
    Path(path).write_text(text.replace(old, new, 1))


def test_a_check_trains_nothing_writes_nothing_and_needs_no_cache(cli, in_process, project):
    shutil.rmtree(cache_home())
    before = len(in_process), {path: path.stat().st_mtime_ns for path in project.rglob("*")}
    assert cli("study", "s", "--check") == (0, "reports/s is up to date.\n")
    assert before == (len(in_process), {path: path.stat().st_mtime_ns for path in project.rglob("*")})
    assert not cache_home().exists()


def test_comments_costs_and_line_ends_are_no_difference(cli, folder):
    edit("s.toml", "folds = 3", "# A comment.\nfolds   =   3")
    (folder / "cost.md").write_text("other hardware")
    for path in (folder / "README.md", folder / "plots/cv/intervals.svg", folder / "results.json"):
        path.write_bytes(path.read_bytes().replace(b"\n", b"\r\n"))
    assert cli("check")[0] == 0


def test_a_reviewer_without_the_data_is_told_so(cli):
    Path("data.npz").unlink()
    status, printed = cli("study", "s", "--check")
    assert (status, "Not checked: the data data.npz" in printed) == (0, True)


@pytest.mark.parametrize(
    ("path", "old", "new", "message"),
    [
        ("s.toml", "n_estimators = 4", "n_estimators = 5", "study has changed at learners.forest.n_estimators"),
        ("reports/s/README.md", "scores", "achieves", "README.md does not follow from the predictions, from line 7"),
        ("reports/s/results.json", '"low": 0.', '"low": 1.', "at protocols.cv.learners.forest.accuracy.low"),
        ("reports/s/results.json", '"operations": ', '"operations": 1', "fingerprints.record"),
        ("reports/s/results.json", '"protocols"', "protocols", "damaged"),
        ("reports/s/plots/cv/intervals.svg", "stump", "bush", "intervals.svg is missing, or does not match"),
        ("reports/README.md", "scores", "achieves", "reports/README.md is out of date"),
    ],
)
def test_each_edit_is_named(cli, path, old, new, message):
    edit(path, old, new)
    status, printed = cli("check")
    assert status == 1
    assert message in printed


def test_swapped_predictions_are_caught(cli, folder):
    shutil.copy(folder / "predictions/cv/forest.npz", folder / "predictions/cv/stump.npz")
    assert "predictions/cv/stump.npz is missing, or does not match its digest" in cli("check")[1]


def test_changed_data_is_caught(cli, stripes):
    images = stripes[0].copy()
    images[3, 3, 3, 0] ^= 1
    np.savez("data.npz", x=images, y=stripes[1])
    assert cli("check") == (1, "reports/s is out of date:\n- the data data.npz has changed\n")


def test_changed_source_and_splits_are_caught(cli, project, monkeypatch):
    copy = Path(shutil.copytree(sources.PACKAGE, project / "copy", ignore=shutil.ignore_patterns("__pycache__")))
    monkeypatch.setattr(sources, "PACKAGE", copy)
    edit(copy / "learners/forest.py", '"sqrt"', '"log2"')
    monkeypatch.setattr(protocols, "derive_seed", lambda *parts: 1)
    status, printed = cli("check")
    assert status == 1
    assert "source code has changed for forest, stump" in printed
    assert "splits of protocol cv have changed" in printed


def test_a_report_with_overrides_is_checked_with_them(cli):
    evolab.run("s", set={"learners.forest.n_estimators": 2}, seed=4)
    assert cli("study", "s", "--check")[0] == 0
    assert cli("study", "s", "--check", "--seed", "5")[0] == 1
