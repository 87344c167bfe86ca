from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import evolab
from evolab.report import data_rules
from evolab.report.view import Report
from evolab.stats.outcomes import SET_METRICS
from tests.small import write_study

pytestmark = pytest.mark.usefixtures("project", "in_process")
BAYES = "sklearn.naive_bayes:GaussianNB"


@pytest.fixture(autouse=True)
def photos(project):
    """Three subjects a class, each with four files that only their names tie together."""
    rng = np.random.default_rng(0)
    for subject in range(6):
        Path(f"photos/{subject % 2}").mkdir(parents=True, exist_ok=True)
        for suffix in ("", "_aug1", "_aug2", "_flip"):
            picture = Image.fromarray(rng.integers(256, size=(16, 16, 3), dtype=np.uint8))
            picture.save(f"photos/{subject % 2}/part{subject}{suffix}.png")


def test_the_terminal_and_the_report_say_what_was_grouped_and_why(cli):
    printed = cli("study", write_study(data="'photos'"))[1]
    assert "24 images were grouped because their names mark them as variants of one file" in printed
    assert "such as 0/part0.png" in printed
    text = Path("reports/s/README.md").read_text()
    assert "**Grouped:** 24 images form 6 groups, because their names" in text.partition("## Data")[2]
    assert "- `0/part0.png` (`0`), `0/part0_aug1.png` (`0`)" in text
    assert "That leaves 6 separate groups or images." in text


def test_with_too_few_groups_compare_takes_fewer_folds_and_a_study_says_why_it_cannot_run(cli):
    report = evolab.compare("photos", learners=BAYES)
    assert report.results["record"]["protocols"]["cv"]["settings"]["folds"] == 3
    assert "too few separate images or groups for more than 3 folds" in report.markdown
    status, printed = cli("study", write_study(data="'photos'", protocol="folds = 5"))
    assert (status, "the 12 images of the class '0' form only 3 group(s)" in printed) == (2, True)
    status, printed = cli("study", "s", "--set", "data.auto_group=false")
    assert (status, "Automatic grouping is off" in printed) == (0, True)


def test_a_report_from_an_older_rule_is_out_of_date_only_where_the_groups_differ(cli, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("EVOLAB_CACHE", "older")
        patch.setitem(data_rules.REVISIONS, "grouping", 1)
        patch.setattr("evolab.data.audit.findings.REASONS", {})
        tied, plain = evolab.run(write_study(data="'photos'")), evolab.run(write_study(path="plain.toml"))
    assert cli("check", tied.folder)[1].endswith("so 24 images are grouped differently\n")
    assert cli("check", plain.folder)[0] == 0


def test_a_report_on_the_datas_own_split_is_scored_again_without_training(cli, monkeypatch, in_process):
    for path in list(Path("photos").rglob("*.png")):
        tested = path.name.startswith(("part4", "part5", "part0_flip"))
        target = Path("split", "test" if tested else "train", *path.parts[1:])
        target.parent.mkdir(parents=True, exist_ok=True)
        path.rename(target)
    write_study(data="'split'", protocol="seeds = 2")
    with monkeypatch.context() as patch:
        patch.setenv("EVOLAB_CACHE", "older")
        patch.setitem(data_rules.REVISIONS, "grouping", 1)
        patch.setattr("evolab.data.audit.findings.REASONS", {})
        old = evolab.run("s")
    assert old.results["protocols"]["cv"]["leaked_fraction"] == 0
    assert "--rewrite` scores it again" in cli("check")[1]
    in_process.clear()
    assert (cli("check", "--rewrite", "--strict")[0], in_process) == (0, [])
    assert "in training for 1 test image." in old.markdown
    rescored, fresh = Report(old.folder), evolab.run("s", out="fresh")
    expected = fresh.results["protocols"]
    for scores in expected["cv"]["learners"].values():
        scores |= dict.fromkeys(SET_METRICS)  # they were those of a set that has now lost an image
    assert (rescored.results["protocols"], rescored.results["data"]) == (expected, fresh.results["data"])
    assert "Not recorded: calibrated log loss and ROC AUC." in old.markdown


def test_a_class_that_only_the_test_split_has_is_named(cli, stripes):
    images, labels = stripes
    trained = np.flatnonzero(labels[:45] < 2)
    np.savez("data.npz", x_train=images[trained], y_train=labels[trained], x_test=images[45:], y_test=labels[45:])
    assert "No training images: 2." in cli("study", write_study(protocol="seeds = 1"))[1]


@pytest.mark.parametrize("scenes", [2, 1])
def test_a_class_that_is_one_recording_is_named_but_a_backdrop_of_all_classes_is_not(scenes):
    rng = np.random.default_rng(0)
    views = [Image.fromarray(rng.integers(256, size=(40, 40, 3), dtype=np.uint8)).resize((120, 120)) for _ in "ab"]
    frames = [np.asarray(views[row % scenes].crop((row // 2, 9, row // 2 + 96, 105))) for row in range(40)]
    np.savez("data.npz", x=(frames + rng.normal(0, 6, np.shape(frames))).clip(0, 255), y=np.arange(40) % 2)
    markdown = evolab.run(write_study(protocol="folds = 2")).markdown
    assert ("**One scene a class:** most images of `0` and `1`" in markdown) == (scenes == 2)
