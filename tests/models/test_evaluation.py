import csv
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from PIL import Image
from scipy import stats

import evolab

pytestmark = pytest.mark.usefixtures("project")
CLASSES = ["=cmd()", "b|c", "柴犬"]


def save(folder, images, labels, first=0):
    for row, (image, label) in enumerate(zip(images, labels, strict=True), first):
        path = Path(f"{folder}/{CLASSES[label]}/@{row}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).resize((16 + row % 3, 16)).save(path)


@pytest.fixture
def fitted(project, cli, stripes):
    images, labels = stripes
    save("old", images[:30], labels[:30])
    save("new", images[30:], labels[30:], 30)
    small = "learners.random_forest.size=16"
    assert cli("fit", "old", "--learner", "random_forest", "--set", small, "--out", "m")[0] == 0


@pytest.mark.usefixtures("fitted")
def test_the_scores_are_those_of_predict_and_the_mistakes_are_named(cli):
    Path(f"new/{CLASSES[0]}/@30.png").rename(f"new/{CLASSES[1]}/@30.png")
    assert cli("predict", "m", "new", "--out", "labels.csv")[0] == 0
    labelled = pd.read_csv("labels.csv").map(lambda cell: str(cell).lstrip("'"))
    wrong = labelled.path[labelled.path.str.partition("/")[0] != labelled.label]
    found = evolab.evaluate("m", "new")
    assert {mistake.path for mistake in found.mistakes} == set(wrong) >= {"b|c/@30.png"}
    accuracy, expected = found.scores["m"]["accuracy"], stats.binomtest(30 - len(wrong), 30).proportion_ci()
    assert (accuracy.mean, accuracy.low) == pytest.approx((1 - len(wrong) / 30, expected.low))
    status, printed = cli("evaluate", "m", "new", "--out", "mistakes.csv")
    assert (status, r"| `b\|c/@30.png` | `b\|c` | `=cmd()` |" in printed) == (0, True)
    with Path("mistakes.csv").open(encoding="utf-8-sig") as file:
        assert ["m", "b|c/@30.png", "b|c", "'=cmd()"] in [row[:4] for row in csv.reader(file)]


@pytest.mark.usefixtures("fitted")
def test_training_images_and_their_copies_are_left_out_under_any_name(cli):
    with pytest.raises(evolab.InputError, match="Give the path of a model file"):
        evolab.evaluate(evolab.load_model("m"), "new")
    clean = evolab.evaluate("m", "new")
    shutil.copy(f"old/{CLASSES[0]}/@0.png", f"new/{CLASSES[0]}/renamed.png")
    Image.open(f"old/{CLASSES[0]}/@0.png").save(f"new/{CLASSES[0]}/recoded.jpg", quality=99, subsampling=0)
    found = evolab.evaluate("m", "new")
    assert sorted(Path(name).name for name in found.left_out) == ["recoded.jpg", "renamed.png"]
    assert found.scores == clean.scores
    status, printed = cli("evaluate", "m", "old")
    assert (status, "All 30 samples of old were used in training" in printed) == (2, True)


@pytest.mark.parametrize(("word", "options"), [("patient", []), ("q", ["--group-pattern", r"^q\d+"])])
def test_new_images_of_a_group_that_was_trained_on_are_left_out(cli, stripes, word, options):
    for row, (image, label) in enumerate(zip(*stripes, strict=True)):
        path = Path(f"{'old' if row < 33 else 'new'}/c{label}/{word}{row // 6:02}_shot{row}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)
    assert cli("fit", "old", "--learner", "random_forest", "--out", "m", *options)[0] == 0
    assert evolab.evaluate("m", "new").left_out == [f"c{row % 3}/{word}05_shot{row}.png" for row in (33, 34, 35)]
    assert not evolab.evaluate("m", "new", auto_group=False).left_out
    np.savez("unnamed.npz", x=stripes[0][40:], y=np.char.add("c", stripes[1][40:].astype(str)))
    status, printed = cli("evaluate", "m", "unnamed.npz")
    assert (status, "was fitted with groups" in printed) == ((2, True) if options else (0, False))


def test_two_models_get_a_paired_verdict_on_the_test_split_alone(stripes):
    images, labels = stripes
    np.savez("split.npz", x_train=images[:30], y_train=labels[:30], x_test=images[30:], y_test=labels[30:])
    forest = evolab.learner("random_forest", n_estimators=20, random_state=0).fit(images[:30], labels[:30])
    evolab.save_model(forest, "good", trained_on=images[:33] / 255)
    lazy = evolab.learner("sklearn.dummy:DummyClassifier").fit(images[:30, :8, :8, 0], labels[:30])
    evolab.save_model(lazy, "lazy")
    found = evolab.evaluate(["good", "lazy"], "split.npz")
    assert (len(found.left_out), found.unrecorded, found.comparison.verdict) == (3, ["lazy"], "better")
    assert found.comparison.difference == pytest.approx(forest.score(images[33:], labels[33:]) - 1 / 3)
    assert "On 27 images from the test split" in found.markdown
    assert "`lazy` does not record what it was trained on" in found.markdown
    assert evolab.evaluate(["lazy", "good"], "split.npz", metric="log_loss").comparison.verdict == "worse"


def test_a_trained_patient_is_left_out_even_if_each_new_row_has_ids_of_its_own(cli):
    rows = np.arange(60)
    table = pd.DataFrame({"scan_id": rows, "patient_id": rows // 2, "label": np.array(["a", "b"])[rows // 2 % 2]})
    table[["width", "mass"]] = np.random.default_rng(0).random((60, 2))
    table[:39].to_csv("old.csv", index=False)
    table[39::2].to_csv("new.csv", index=False)
    assert cli("fit", "old.csv", "--learner", "random_forest", "--out", "m")[0] == 0
    found = evolab.evaluate("m", "new.csv")
    assert found.left_out == [found.data.names[0]]


def test_a_table_s_columns_and_classes_are_matched_by_name(cli):
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"width": rng.random(90) + np.arange(90) % 3, "mass": rng.random(90)})
    table["label"] = np.array(list("abc"))[np.arange(90) % 3]
    table[:60].to_csv("old.csv", index=False)
    table[57:].query("label != 'a'")[["mass", "label", "width"]].to_csv("new.csv", index=False)
    assert cli("fit", "old.csv", "--learner", "random_forest", "--out", "m")[0] == 0
    found = evolab.evaluate("m", "new.csv")
    assert (len(found.left_out), found.scores["m"]["balanced_accuracy"].mean > 0.9) == (2, True)
    assert "no row of `a` is scored" in found.markdown


@pytest.mark.usefixtures("fitted")
def test_what_cannot_be_scored_is_refused_with_its_cause(cli):
    Path(f"new/{CLASSES[2]}").rename("new/shiba")
    for arguments, cause in {
        ("m", "new"): "new has 'shiba', but m knows only",
        ("m", "m", "new"): "two different ones",
        ("m", "new", "--metric", "acuracy"): "accuracy",
        ("m", "new", "--size", "8"): "--size",
    }.items():
        status, printed = cli("evaluate", *arguments)
        assert (status, cause in printed) == (2, True), printed
