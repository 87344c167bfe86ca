"""`diff --fail-on-regression`, on a learner whose accuracy is set by hand."""

import re
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import evolab
from evolab.learners.seeds import derive_seed
from evolab.report.record import read_evidence

pytestmark = pytest.mark.usefixtures("dial", "in_process")
each = pytest.mark.parametrize
DIAL = """import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin


class Dial(ClassifierMixin, BaseEstimator):
    def __init__(self, skill=0.8, dead=False, memory=False, random_state=None):
        self.skill = skill
        self.dead = dead
        self.memory = memory
        self.random_state = random_state

    def fit(self, X, y):
        if self.dead:
            raise RuntimeError("broken")
        self.classes_, self.seen_ = np.unique(y), X
        self.centres_ = np.stack([X[y == label].mean(axis=0) for label in self.classes_])
        return self

    def predict_proba(self, X):
        right = np.linalg.norm(X[:, None] - self.centres_, axis=2).argmin(axis=1)
        by_seed = self.skill if isinstance(self.skill, dict) else {"else": self.skill}
        skill = by_seed.get(str(self.random_state), by_seed["else"])
        wrong = np.random.default_rng([self.random_state, round(100 * skill)]).permutation(len(X)) >= skill * len(X)
        if self.memory:
            wrong &= ~(X[:, None] == self.seen_).all(axis=2).any(axis=1)
        return np.eye(len(self.classes_))[(right + wrong) % len(self.classes_)]
"""
FOLDS, DRAWS = "cv = { folds = 5 }", 'cv = { kind = "draws", per_class = 5, draws = 4 }'
LEAKY = 'paper = { kind = "duplicated" }'
TABLE_ROW = re.compile(r"\| `dial` \| ([\d.]+)% \| ([\d.]+)% \| ([−+][\d.]+) points")


@pytest.fixture
def dial(project):
    Path("dial.py").write_text(DIAL)
    save(*bars(180))
    yield
    sys.modules.pop("dial", None)


def bars(count, classes=3, seed=0):
    """Noisy 8x8 images, whose class is the place of a bright bar."""
    labels = np.arange(count) % classes
    images = np.random.default_rng(seed).integers(0, 100, (count, 8, 8), dtype=np.uint8)
    for image, label in zip(images, labels, strict=True):
        image[2 * label : 2 * label + 2] += 150
    return images, labels


def save(images, labels):
    np.savez("data.npz", x=images, y=labels)


def save_split(tested):
    (images, labels), (test_images, test_labels) = bars(30), bars(tested, seed=1)
    np.savez("data.npz", x_train=images, y_train=labels, x_test=test_images, y_test=test_labels)


def save_photos(images, labels, names="abcd", prefix=""):
    for row, (image, label) in enumerate(zip(images, labels, strict=True)):
        path = Path("photos", names[label], f"{prefix}{row}.png")
        path.parent.mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(path)


def run(out, settings="skill = 0.8", protocols=FOLDS, top="", data='name = "data.npz"', learner="dial", rest=""):
    Path("s.toml").write_text(f"""data = {{ {data}, auto_group = false }}
{top}
[protocols]
{protocols}
[learners.{learner}]
kind = "dial:Dial"
{settings}
{rest}""")
    return evolab.run("s.toml", out=out).folder


@pytest.fixture
def gate(cli):
    return lambda *options, sides=("old", "new"): cli("diff", *sides, "--fail-on-regression", *options)


def scores(printed):
    """The old score, the new one and their difference, which must agree."""
    old, new, difference = (float(text.replace("−", "-")) for text in TABLE_ROW.search(printed).groups())
    assert new - old == pytest.approx(difference, abs=0.11)
    return old, new


def test_a_fall_from_83_to_56_percent_fails_although_three_seeds_leave_it_undecided(gate):
    save_split(300)
    run("old", "skill = 0.83", "test = { seeds = 3 }")
    collapsed = derive_seed(0, "fixed", 0)
    run("new", f"skill = {{ else = 0.79, {collapsed} = 0.1 }}", "test = { seeds = 3 }")
    status, printed = gate()
    assert (scores(printed), "**undecided**" in printed) == ((83.0, 56.0), True)
    assert status == 1
    assert "## `new`: a drop beyond the limit for `dial`" in printed
    assert "The drop is beyond the limit of 20.0 points." in printed


def test_an_undecided_drop_is_headlined_as_one_and_fails_beyond_a_stated_size(gate):
    save_split(95)
    run("old", "skill = 0.8", "test = { seeds = 3 }")
    run("new", "skill = 0.73", "test = { seeds = 3 }")
    status, printed = gate()
    assert "no real loss" not in printed
    assert (status, "## `new`: an undecided drop of 6.3 points for `dial`" in printed) == (0, True)
    assert re.search(r"That may be luck, or a loss of up to \d+.\d points. The drop is within the limit of", printed)
    status, printed = gate("--max-drop", 0.05)
    assert (status, "The drop is beyond the limit of 5.0 points." in printed) == (1, True)
    assert gate("--max-drop", 0.07)[0] == 0


def test_a_fall_from_80_to_50_percent_fails_although_30_photos_were_added(gate):
    save_photos(*bars(150))
    run("old", data='name = "photos"')
    save_photos(*bars(30, seed=1), prefix="more")
    run("new", "skill = 0.5", data='name = "photos"')
    status, printed = gate()
    assert (status, "a real loss for `dial`" in printed) == (1, True)
    assert scores(printed) == pytest.approx((80, 50), abs=4)
    assert "- 30 images added: `a/more0.png`, " in printed
    assert "on the 150 images that both reports tested" in printed


@each("share", [-0.1, 5, "nan"])
def test_a_limit_is_a_share(gate, share):
    status, printed = gate("--max-drop", share)
    assert (status, "such as 0.05 for five points" in printed) == (2, True)


@each(
    ("before", "after", "basis"),
    [
        ({}, {"top": "seed = 1"}, "180 images that both reports tested. The splits differ"),
        ({}, {"protocols": "cv = { folds = 3 }"}, "180 images that both reports tested. The splits differ"),
        ({}, {"protocols": "cv = { folds = 5, repeats = 2 }"}, "in the same 5 fits"),
        ({}, {"protocols": "cv = { folds = 5, extended = { dial = 2 } }"}, "in the same 5 fits"),
        ({}, {"protocols": DRAWS}, "120 images that both reports tested"),
        ({}, {"data": 'name = "data.npz", size = 16'}, "180 images that both reports tested, in the same"),
        ({"protocols": DRAWS}, {"protocols": DRAWS.replace("4", "6")}, "90 images that both reports tested"),
        ({"protocols": DRAWS}, {"protocols": DRAWS, "top": "seed = 1"}, "that both reports tested. The splits differ"),
        ({"protocols": DRAWS}, {"protocols": DRAWS.replace("5", "[2, 5]")}, "in the same 4 fits"),
        ({"protocols": 'cv.kind = "holdout"'}, {"protocols": 'cv.kind = "holdout"', "top": "seed = 1"}, "not paired"),
    ],
)
def test_other_splits_or_sizes_neither_hide_a_loss_nor_make_one(gate, before, after, basis):
    run("old", **before)
    run("new", "skill = 0.4", **after)
    run("same", **after)
    status, printed = gate()
    assert (status, basis in printed) == (1, True)
    assert scores(printed) == pytest.approx((80, 40), abs=6)
    assert gate(sides=("old", "same"))[0] == 0


def test_rows_are_found_again_after_they_were_shuffled_and_some_removed(gate):
    run("old", "skill = 1.0")
    images, labels = bars(180)
    order = np.random.default_rng(0).permutation(180)[:170]
    save(images[order], (labels[order] + 1) % 3)
    run("new", "skill = 0.5")
    status, printed = gate()
    assert (status, scores(printed)[0]) == (1, 100)
    assert "- 3 classes renamed: `0` → `1`, `1` → `2` and `2` → `0`." in printed
    assert "- 10 images removed: " in printed
    assert "on the 170 images that both reports tested" in printed


def test_each_kind_of_change_to_photos_is_named_and_a_relabelled_one_is_not_scored(gate):
    save_photos(*bars(90), names="bcd")
    run("old", "skill = 1.0", data='name = "photos"')
    images, labels = bars(40, classes=4, seed=1)
    save_photos(images[labels == 3], labels[labels == 3], names="bcda")
    Path("photos/b/0.png").rename("photos/c/0.png")
    Path("photos/b/3.png").rename("photos/b/three.png")
    Path("photos/b/6.png").unlink()
    Image.fromarray(images[0]).save("photos/b/9.png")
    run("new", "skill = 1.0", data='name = "photos"')
    status, printed = gate()
    assert (status, scores(printed)) == (0, (100, 100))
    for line in (
        "1 class added: `a`.",
        "10 images added: `a/0.png`",
        "1 image removed: `b/6.png`.",
        "1 image relabelled, and left out of the scores: `c/0.png`.",
        "1 image renamed or moved: `b/3.png`.",
        "1 image changed under the same name: `b/9.png`.",
        "on the 88 images that both",
    ):
        assert line in printed


def test_one_seed_fails_a_ruined_model_and_passes_a_small_drop(gate):
    save_split(3000)
    for out, skill in (("old", 1.0), ("new", 0.6), ("unlucky", 0.98)):
        run(out, f"skill = {skill}", "test = { seeds = 1 }")
    status, printed = gate()
    assert (status, "One seed cannot tell a worse method from an unlucky fit" in printed) == (1, True)
    status, printed = gate(sides=("old", "unlucky"))
    assert (status, "an undecided drop of 2.0 points" in printed) == (0, True)


def test_more_seeds_of_the_same_fits_are_no_change_and_more_seeds_of_others_all_count(gate):
    save_split(300)
    run("old", protocols="test = { seeds = 1 }")
    run("new", protocols="test = { seeds = 3 }")
    assert "## `new`: the same predictions" in gate()[1]
    run("worse", f"skill = {{ else = 0.3, {derive_seed(0, 'fixed', 0)} = 0.9 }}", "test = { seeds = 3 }")
    status, printed = gate(sides=("old", "worse"))
    assert (status, scores(printed)) == (1, (80, 50))


def test_a_leaky_protocol_is_judged_on_unseen_images(gate):
    run("old", "memory = true\nskill = 0.9", LEAKY)
    run("new", "memory = true\nskill = 0.3", LEAKY)
    status, printed = gate()
    assert (status, scores(printed)) == (1, pytest.approx((90, 30), abs=10))


@each(
    ("after", "reason"),
    [
        ({"protocols": FOLDS.replace("cv", "folds")}, "No protocol has results under the same name"),
        ({"protocols": LEAKY.replace("paper", "cv")}, "Only a protocol that tests on training images is left"),
        ({"learner": "knob", "rest": '[learners.lever]\nlike = "knob"'}, "No learner has a result under the same name"),
        ({"data": 'name = "other.npz"'}, "Most of each report's test images are not in the other's data"),
    ],
)
def test_it_fails_when_nothing_lines_up(gate, after, reason):
    images, labels = bars(180, seed=1)
    np.savez("other.npz", x=images, y=np.array(list("xyz"))[labels])
    run("old")
    run("new", **after)
    status, printed = gate()
    assert (status, "## `new`: not comparable for `dial`" in printed, reason in printed) == (1, True, True)


def test_a_learner_may_be_removed_or_added_but_may_not_fail(gate):
    other = '[learners.other]\nkind = "dial:Dial"\n'
    run(None, rest=other)
    shutil.copytree("reports", "before")
    run("fewer")
    assert gate(sides=("reports/s", "fewer"))[0] == gate(sides=("fewer", "reports/s"))[0] == 0
    assert "`other` removed or renamed, and so not compared" in gate(sides=("reports/s", "fewer"))[1]
    assert run(None, rest=f"{other}dead = true").name == "s.incomplete"
    for sides in (("reports/s", "reports/s.incomplete"), ("before", "reports")):
        status, printed = gate(sides=sides)
        assert (status, "## `s.incomplete`: no result for `other`" in printed, "broken" in printed) == (1, True, True)


def test_a_new_name_does_not_hide_a_ruined_learner(gate):
    other = '[learners.other]\nkind = "dial:Dial"\n'
    run("old", rest=other)
    run("same", learner="renamed", rest=other)
    run("ruined", "skill = 0.4", learner="renamed", rest=other)
    assert gate(sides=("old", "same"))[0] == 0
    status, printed = gate(sides=("old", "ruined"))
    assert (status, "a real loss for `renamed`" in printed, "`dial` → `renamed`" in printed) == (1, True, True)


def test_whole_reports_may_come_and_go_while_one_is_left_to_compare(gate):
    report = run("report")
    for side, names in {"none": "", "a": "a", "ab": "ab", "b": "b"}.items():
        Path(side).mkdir()
        for name in names:
            shutil.copytree(report, Path(side, name))
    passing, failing = [("a", "a"), ("a", "ab"), ("ab", "a"), ("none", "a")], [("a", "b"), ("a", "none")]
    assert [gate(sides=sides)[0] for sides in passing] == [0] * len(passing)
    for sides in [*failing, ("none", "none"), ("mistyped/a", "a/a")]:
        status, printed = gate(sides=sides)
        assert (status, "so nothing can be compared" in printed) == (1, True)


@each("fixture", ["1/last/report", "2/report"])
def test_a_stored_report_without_identities_is_compared_unpaired_on_other_data(gate, fixture):
    stored = Path(__file__).parents[2] / "formats" / fixture
    evidence = read_evidence(stored)
    images, labels = bars(180, classes=len(evidence.layout.classes))
    save(images, np.array(evidence.layout.classes)[labels])
    run("new", "skill = 0.05", learner="forest")
    status, printed = gate(sides=(stored, "new"))
    assert (status, "a real loss for `forest`" in printed, "are not paired" in printed) == (1, True, True)
    assert "does not identify its images" in printed
    assert "a real gain for `forest`" in gate(sides=("new", stored))[1]
