import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import evolab
from evolab.report import analysis
from evolab.report.folder import contents
from evolab.report.page.plots import draw
from evolab.report.page.svg import compacted
from evolab.report.page.terminal import print_summary
from evolab.report.record import read_evidence
from evolab.stats.comparison import Comparison
from tests.small import write_study

pytestmark = pytest.mark.usefixtures("project", "in_process")
LAZY = "[learners.lazy]\nkind = 'sklearn.dummy:DummyClassifier'\nstrategy = 'most_frequent'\n"
BAYES = "[learners.bayes]\nkind = 'sklearn.naive_bayes:GaussianNB'\n"
CURVE = "kind = 'draws'\nper_class = [1, 2, 3]\ndraws = 3"


def question(a, b, more=""):
    return f"[[questions]]\na = {a!r}\nb = {b!r}\n{more}\n"


def first_screen(report):
    return report.markdown.partition("\n## ")[0]


def rows(report):
    return [line.strip("| ").split(" | ") for line in first_screen(report).splitlines() if line.startswith("| ")][2:]


def plots(report):
    return {plot.path: plot.data for plot in contents.derive(read_evidence(report.folder)).charts}


def test_the_primary_question_leads_and_no_question_is_dropped():
    asked = question("stump", "bayes", "ask = 'Is a stump enough?'")
    asked += question("bayes", "lazy", "ask = 'Is anything learned?'\nprimary = true")
    report = evolab.run(write_study(LAZY + BAYES + asked))
    screen = first_screen(report)
    assert report.results["summary"]["finding"][0] == "**Is anything learned?** `bayes` beats `lazy` by 70.0 points."
    assert "1. Is anything learned? (primary)\n2. Is a stump enough?" in screen
    assert [row[:3] for row in rows(report)] == [["1", "`bayes`", "`lazy`"], ["2", "`stump`", "`bayes`"]]
    assert screen.index("Is anything") < screen.index("| A |") < screen.index("plots/differences.svg")


def test_without_questions_the_best_is_set_against_each_of_the_others():
    report = evolab.run(write_study(LAZY + BAYES), only="stump,lazy,bayes")
    assert [row[:2] for row in rows(report)] == [["`bayes`", "`stump`"], ["`bayes`", "`lazy`"]]
    assert report.results["summary"]["finding"][0] == "`bayes` has the highest accuracy, 100.0%."
    assert report.markdown.count(rows(report)[1][3]) == 1


def test_many_comparisons_still_take_three_sentences_and_each_warning_is_given_once():
    names = [f"bayes{number}" for number in range(6)]
    body = LAZY + "".join(BAYES.replace("learners.bayes", f"learners.{name}") for name in names)
    body += question(names, "lazy") + question(names, "forest")
    report = evolab.run(write_study(body), set={"learners.forest.grid": {"max_depth": [1, 2]}})
    finding = report.results["summary"]["finding"]
    assert (len(finding), len(rows(report))) == (3, 12)
    assert finding[0] == "All 6 learners beat `lazy` by 70.0 points."
    assert report.markdown.count("Tuning is unequal") == 1


def test_each_unit_has_its_own_panel_and_each_row_its_own_margin():
    asked = question("forest", "stump") + question("forest", "stump", "metric = 'log_loss'\nmargin = 0.05")
    report = evolab.run(write_study(asked + question("forest", "stump", "metric = 'macro_f1'\nmargin = 0.03")))
    points, nats = plots(report)["plots/differences.svg"]["panels"]
    assert [[row["margin"] for row in panel["rows"]] for panel in (points, nats)] == [[1, 3], [0.05]]
    stated = report.results["protocols"]["cv"]["comparisons"]
    assert points["rows"][0]["low"] == pytest.approx(100 * stated[0]["low"], rel=1e-3)
    assert nats["rows"][0]["high"] == pytest.approx(stated[1]["high"], rel=1e-3)
    assert "(in nats of log loss, margin 0.05 nats)" in first_screen(report)


def test_an_undecided_comparison_says_what_is_known():
    twin = "[learners.twin]\nlike = 'stump'\n"
    report = evolab.run(write_study(twin + question("twin", "stump")))
    assert rows(report)[0][-1] == "undecided"
    assert "- `twin` against `stump`: any gain is below " in first_screen(report)


def test_a_question_whose_learner_has_no_result_keeps_its_row():
    body = "[learners.transfer]\nbackbone = 'vgg19.tv_in1k'\n" + question("transfer", "stump")
    report = evolab.run(write_study(body))
    assert rows(report) == [["`transfer`", "`stump`", "–", "–", "–", "no result"]]
    assert report.results["summary"]["finding"][0] == "There is no answer, for lack of a result from `transfer`."
    assert "differences.svg" not in report.markdown


def test_a_question_under_a_leaky_protocol_alone_is_flagged():
    report = evolab.run(write_study(question("forest", "stump"), protocol="kind = 'duplicated'\nrepeats = 2"))
    assert "The rows under `cv` measure memory" in first_screen(report)


def test_a_learning_curve_without_questions_asks_for_the_best_at_its_largest_size_alone():
    report = evolab.run(write_study(BAYES, protocol=CURVE))
    best = list(report.results["protocols"].values())[-1]["best"]
    assert [row[0] for row in rows(report)] == [f"`{best}`"] * 2
    assert not list(report.folder.glob("plots/*/differences.svg"))
    assert "has the highest accuracy at 3 images a class" in report.results["summary"]["finding"][0]


def test_draws_score_each_class_with_its_share_of_the_data_and_not_of_what_they_leave(stripes):
    np.savez("data.npz", x=stripes[0][:50], y=np.repeat([0, 1], [30, 20]))
    report = evolab.run(write_study(LAZY, protocol="per_class = 5"))  # they leave 15 and 5
    found = report.results["protocols"]["cv"]
    assert found["baseline"] == found["learners"]["lazy"]["accuracy"]["mean"] == 0.6
    assert "The test images are weighted" in report.markdown


def test_a_leaky_protocol_is_set_beside_the_honest_one_in_the_finding():
    report = evolab.run(write_study("[protocols.paper]\nkind = 'duplicated'\nrepeats = 2"))
    assert re.fullmatch(
        r"The `paper` protocol leaks, .* an honest test gives .*%\.", report.results["summary"]["finding"][2]
    )


@pytest.mark.parametrize(
    ("verdicts", "sentence"),
    [
        ("undecided better better", "beats `stump` from 2 images a class on."),
        ("better better better", "beats `stump` at every size from 1 to 3 images a class."),
        ("worse undecided better", "beats `stump` from 3 images a class on, and loses to it at 1 image a class."),
        ("better undecided better", "beats `stump` at 1 and 3 images a class."),
        (
            "better undecided undecided",
            "beats `stump` at 1 image a class, and is not shown to differ from it from 2 images a class on.",
        ),
    ],
)
def test_a_learning_curve_says_from_which_size_a_learner_wins(verdicts, sentence, monkeypatch):
    write_study(question("forest", "stump"), protocol=CURVE)
    # The margin marks the size, so that the wording is tested whatever the intervals are.
    compare, margins = analysis.compare, iter(range(999))
    monkeypatch.setattr(analysis, "compare", lambda *given: compare(*given[:4], next(margins) % 3))
    monkeypatch.setattr(Comparison, "verdict", property(lambda self: verdicts.split()[int(self.margin)]))
    monkeypatch.setattr("evolab.report.sections.undecided.items", lambda analysis: [])
    assert evolab.run("s").results["summary"]["finding"][0] == f"`forest` {sentence}"


def test_a_learning_curve_has_bands_a_row_a_size_and_its_diagnostics_once():
    report = evolab.run(write_study(question("forest", "stump"), protocol=CURVE))
    drawn = plots(report)
    assert [row[2] for row in rows(report)] == ["1", "2", "3"]
    line = next(each for each in drawn["plots/cv/learning_curve.svg"]["panels"][0]["lines"] if each["label"] == "stump")
    stated = [report.results["protocols"][f"cv.{size}"]["learners"]["stump"]["accuracy"] for size in line["x"]]
    assert (line["x"], line["low"]) == ([1, 2, 3], pytest.approx([100 * each["low"] for each in stated], rel=1e-3))
    assert len(drawn["plots/cv/differences.svg"]["panels"]) == 1
    assert {Path(path).parent.name for path in drawn} == {"plots", "cv", "cv.3"}


def test_further_repeats_of_one_learner_are_shown_and_explained():
    write_study(BAYES, protocol="folds = 3\nextended = { stump = 2 }")
    page = evolab.run("s", only="stump", set={"report.gallery": True}).markdown
    assert "| Repeats |" in page
    page = evolab.run("s").markdown
    assert re.search(r"\| `stump` \| \S+ \| [^|]+ \| 2 \|", page)
    assert "Some learners ran more repeats than others" in page


def test_a_training_curve_has_the_spread_of_its_splits_as_a_band(monkeypatch):

    runs, collect = [], contents.collect
    monkeypatch.setattr(contents, "collect", lambda run: runs.append(run) or collect(run))
    report = evolab.run(write_study("[learners.mlp]\nsteps = 2"), only="mlp")
    losses = [trial.tables["training"]["train_loss"] for trial in runs[0].trials.values()]
    (line,) = plots(report)["plots/cv/steps.svg"]["panels"][1]["lines"]
    assert np.subtract(line["high"], line["y"]) == pytest.approx(np.std(losses, axis=0, ddof=1), rel=0.06)


@pytest.mark.parametrize("width", [80, 50])
def test_the_terminal_shows_the_whole_table_within_its_width(width, capsys, monkeypatch):
    long = "a_learner_with_a_rather_long_name"
    asked = question(long, "stump", "ask = 'Is *it* better?'") + question("forest", "stump", "metric = 'log_loss'")
    report = evolab.run(write_study(f"[learners.{long}]\nlike = 'forest'\n{asked}"))
    monkeypatch.setenv("COLUMNS", str(width))
    print_summary(report.results)
    printed = capsys.readouterr().out
    assert max(map(len, printed.splitlines())) <= width
    assert ("…" in printed, "Is *it* better?" in printed) == (False, True)
    if width == 80:
        words = [word.strip("`*") for row in rows(report) for cell in row[1:] for word in cell.split()]
        assert set(words) <= set(printed.split())


def test_compacting_an_svg_keeps_its_text_and_embeds_no_picture():
    svg = draw("pixels", {"values": np.random.default_rng(0).random((8, 8)).tolist()})
    small = compacted(svg)
    texts = [[each.text for each in ElementTree.fromstring(one).iterfind(".//{*}text")] for one in (svg, small)]
    assert texts[0] == texts[1] != []
    assert (b"<image" in small, len(small) < 0.7 * len(svg)) == (False, True)


@pytest.mark.skipif(not shutil.which("git"), reason="needs git")
def test_git_counts_only_the_lines_of_the_readable_files_and_a_cached_run_changes_none():
    def git(*arguments):
        return subprocess.run(["git", *arguments], capture_output=True, text=True, check=True).stdout

    folder = evolab.run(write_study("[learners.cnn]\nwidth = 2\nepochs = 1", protocol="folds = 2")).folder
    git("init")
    git("add", str(folder))
    counted = {
        Path(line.split()[2]).name for line in git("diff", "--cached", "--numstat").splitlines() if line[0] != "-"
    }
    assert counted == {".gitattributes", "README.md", "results.json", "cost.md"}
    assert "set" in git("check-attr", "linguist-generated", str(folder / "results.json")).split()
    evolab.run("s.toml")
    assert not git("diff", "--name-only")
