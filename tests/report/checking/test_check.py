import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest

import evolab
from evolab.folders import cache_home
from evolab.learners.registry import LEARNERS
from evolab.report.data_rules import REVISIONS
from evolab.report.sections import finding
from evolab.study.identity import revisions, sources
from evolab.study.protocols import splitting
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
    for path in (folder / "README.md", folder / "plots/differences.svg", folder / "results.json"):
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
        ("reports/s/README.md", "`forest`", "`wood`", "README.md was edited at line 3"),
        ("reports/s/results.json", '"low": 0.', '"low": 1.', "at protocols.cv.learners.forest.accuracy.low"),
        ("reports/s/results.json", '"operations": ', '"operations": 1', "results.json was edited at record"),
        ("reports/s/results.json", '"protocols"', "protocols", "damaged"),
        ("reports/s/plots/differences.svg", "stump", "bush", "differences.svg was edited"),
        ("reports/README.md", "`forest`", "`wood`", "reports/README.md is out of date"),
    ],
)
def test_each_edit_is_named(cli, path, old, new, message):
    edit(path, old, new)
    status, printed = cli("check")
    assert status == 1
    assert message in printed


def test_swapped_predictions_are_caught(cli, folder):
    shutil.copy(folder / "predictions/cv/forest.npz", folder / "predictions/cv/stump.npz")
    assert "predictions/cv/stump.npz was edited" in cli("check")[1]


def test_changed_data_is_caught(cli, stripes):
    images = stripes[0].copy()
    images[3, 3, 3, 0] ^= 1
    np.savez("data.npz", x=images, y=stripes[1])
    assert cli("check") == (1, "reports/s is out of date:\n- the data data.npz has changed\n")


def test_a_refactored_learner_or_another_version_is_no_difference(cli, folder, project, monkeypatch):
    record = evolab.run("s").results["record"]
    assert (record["evolab"], record["revisions"]) == (evolab.__version__, {"random_forest": 1} | REVISIONS)
    copy = Path(shutil.copytree(sources.PACKAGE, project / "copy", ignore=shutil.ignore_patterns("__pycache__")))
    monkeypatch.setattr(sources, "PACKAGE", copy)
    edit(copy / "learners/trees/forest.py", "OWN_SETTINGS =", "X = 1\nOWN_SETTINGS =")
    monkeypatch.setattr(evolab, "__version__", "99")
    assert cli("check", "--strict")[0] == 0


def test_a_new_revision_is_named_by_check_and_by_diff(cli, folder, monkeypatch):
    monkeypatch.setitem(LEARNERS, "random_forest", replace(LEARNERS["random_forest"], revision=7))
    status, printed = cli("check", "--rewrite")
    assert status == 1
    assert "random_forest has revision 7 here, and had 1 in evolab" in printed
    assert "so the results have changed for forest, stump" in printed
    assert "went from revision 1 to 7" in cli("diff", folder, evolab.run("s", out="new").folder)[1]


def test_changed_splits_are_caught(cli, monkeypatch):
    monkeypatch.setattr(splitting, "derive_seed", lambda *parts: 1)
    assert cli("check") == (1, "reports/s is out of date:\n- the splits of protocol cv have changed\n")


def test_only_strict_minds_an_earlier_wording_and_rewrite_renews_it(cli, folder, in_process, monkeypatch):
    monkeypatch.setattr(finding, "sentences", lambda analysis: ["**Reworded**"])
    assert cli("check")[0] == 0
    status, printed = cli("check", "--strict")
    assert (status, "README.md differs from today's rendering at line 3" in printed) == (1, True)
    Path("data.npz").unlink()
    shutil.rmtree(cache_home())
    in_process.clear()
    assert (cli("check", "--rewrite")[0], cli("check", "--strict")[0], in_process) == (0, 0, [])
    assert "**Reworded**" in (folder / "README.md").read_text()
    assert "Reworded" in Path("reports/README.md").read_text()


def test_rewrite_does_not_hide_edited_evidence(cli, folder):
    edit(folder / "results.json", '"operations": ', '"operations": 1')
    assert (cli("check", "--rewrite")[0], cli("check")[0]) == (1, 1)


def test_a_report_whose_study_is_gone_does_not_stop_the_check_of_others(cli):
    evolab.run(write_study(path="t.toml"))
    Path("s.toml").unlink()
    status, printed = cli("check")
    assert (status, "no study file s.toml" in printed, "reports/t is up to date" in printed) == (1, True, True)


def test_a_report_with_overrides_is_checked_with_them(cli):
    evolab.run("s", set={"learners.forest.n_estimators": 2}, seed=4)
    assert cli("study", "s", "--check", "--set", "learners.forest.n_estimators=2", "--seed", "4")[0] == 0
    assert cli("study", "s", "--check", "--seed", "5", "--out", "reports/s")[0] == 1


def test_a_report_from_before_balancing_is_out_of_date_only_on_imbalanced_data(cli, stripes, monkeypatch):
    rows = np.r_[np.flatnonzero(stripes[1] == 0), 1, 4, 7, 10]
    np.savez("uneven.npz", x=stripes[0][rows], y=stripes[1][rows])
    with monkeypatch.context() as patch:
        patch.setitem(revisions.PARTS, revisions.BALANCING, 1)
        even, uneven = evolab.run("s.toml"), evolab.run("s.toml", data="uneven.npz")
    assert cli("check", even.folder)[0] == 0
    assert "balancing has revision 2 here" in cli("check", uneven.folder)[1]
