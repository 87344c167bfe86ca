import csv
import re
import sys
from pathlib import Path
from xml.etree import ElementTree

import pytest
from markdown_it import MarkdownIt

import evolab
from evolab.fingerprints import PACKAGE
from evolab.learners.declaration import Axis, Declaration, Plot, ResultTable
from evolab.learners.registry import LEARNERS
from evolab.report.declared_tables import BUILT_IN
from evolab.report.folder.contents import derive
from evolab.report.record import read_evidence
from evolab.study.identity.syntax import parse
from tests.small import write_study

pytestmark = pytest.mark.usefixtures("project", "in_process")
PLUGIN = """
import numpy as np

import its_library
from evolab.learners.base import Learner
from evolab.learners.declaration import Axis, Declaration, Plot, ResultTable

CURVE = Plot("climb", "Gain by pass, for {{metric}}", Axis("pass", "Pass"), (Axis("gain", "Gain"),))


class Mine(Learner):
    declaration = Declaration(tables=({declared},))

    def _fit(self, training):
        self.shares_ = np.bincount(training.labels) / len(training.labels)
        self.tables_ |= {tables}

    def _predict_proba(self, samples):
        return np.tile(self.shares_, (len(samples), 1))


class Other(Mine):
    declaration = Declaration(tables=(ResultTable("passes", plot=Plot("climb", "Other", CURVE.x, CURVE.panels)),))
"""
DECLARED = 'ResultTable("passes", "Each pass", CURVE), ResultTable("picks", "What it picked", first_split_only=True)'
PASSES = '{"passes": {"pass": np.arange(1, 3), "gain": [-training.seed % 7 - 9, np.float32(2)]}}'
PICKS = '{"picks": {"pick": ["red"], "inner_accuracy": [0.5]}}'
MINE = "[learners.mine]\nkind = 'mine:Mine'\n"


@pytest.fixture(autouse=True)
def forgotten():
    yield
    forget()


def forget():
    for module in ("mine", "its_library"):
        sys.modules.pop(module, None)


def run(tables=f"{PASSES} | {PICKS}", declared=DECLARED, learners=MINE):
    Path("mine.py").write_text(PLUGIN.format(tables=tables, declared=declared))
    Path("site-packages").mkdir()
    Path("site-packages/its_library.py").write_text("FITS = iter(range(99))")
    sys.path.append(str(Path("site-packages").absolute()))
    return evolab.run(write_study(learners))


def charts(report):
    return {chart.path: chart.data for chart in derive(read_evidence(report.folder)).charts}


def texts(svg):
    return {text.strip() for text in ElementTree.parse(svg).getroot().itertext()}


def test_a_plug_in_gets_its_own_table_and_its_own_plot_with_bands():
    report = run()
    assert "`mine`: What it picked:\n\n| Pick | Inner accuracy |\n| --- | --: |\n| `red` | 50.0% |" in report.markdown
    assert "`mine`: Each pass:\n\n| Pass | Gain |\n" in report.markdown
    assert "![Gain by pass, for accuracy](plots/cv/mine.climb.svg)" in report.markdown
    assert texts(report.folder / "plots/cv/mine.climb.svg") >= {"Pass", "Gain", "mine"}
    (line,) = charts(report)["plots/cv/mine.climb.svg"]["panels"][0]["lines"]
    mean, spread = report.tables["passes"].gain[0], report.tables["passes"].gain_sd[0]
    assert (line["x"], line["y"][1], mean < 0 < spread) == ([1, 2], 2, True)
    assert (line["low"], line["high"]) == (pytest.approx([mean - spread, 2]), pytest.approx([mean + spread, 2]))
    assert (report.folder / "curves/cv/mine.passes.csv").read_text().startswith("pass,gain,gain_sd\n1,")


def test_its_report_is_checked_rewritten_and_compared_once_it_cannot_be_imported(cli):
    report = run()
    page, plot = report.markdown, (report.folder / "plots/cv/mine.climb.svg").read_bytes()
    Path("site-packages/its_library.py").write_text("raise ImportError('It is broken.')")
    forget()
    with pytest.raises(evolab.InputError, match="It is broken"):
        evolab.learner("mine:Mine")
    assert cli("check", report.folder, "--strict")[0] == 0
    (report.folder / "README.md").unlink()
    (report.folder / "plots/cv/mine.climb.svg").unlink()
    assert cli("check", report.folder, "--rewrite", "--strict")[0] == 0
    assert (report.markdown, (report.folder / "plots/cv/mine.climb.svg").read_bytes()) == (page, plot)
    assert cli("diff", report.folder, report.folder)[0] == 0


def test_equal_plots_share_a_figure_and_others_of_the_same_name_do_not():
    tuned = "[learners.tuned_one]\nlike = 'mine'\ntune = { space = { random_state = [1, 2] } }\n"
    drawn = charts(run(learners=f"{MINE}{tuned}[learners.other]\nkind = 'mine:Other'"))
    lines = {name: drawn[f"plots/cv/{name}.climb.svg"]["panels"][0]["lines"] for name in ("mine", "other")}
    assert [line["label"] for line in lines["mine"]] == ["mine", "tuned_one"]
    assert [line["label"] for line in lines["other"]] == ["other"]


def test_captions_labels_and_cells_stay_text():
    text = "=1, <b>{x}</b> | *$y$* [z](w)"
    plot = f'Plot("climb", {text!r}, Axis("pass", {text!r}), (Axis("gain", "Bell\\a"),))'
    tables = f'{{"passes": {{"pass": [1], "gain": [2], {text!r}: [{text!r}]}}}}'
    report = run(tables, f'ResultTable("passes", {text!r}, {plot})')
    page = MarkdownIt("commonmark").enable("table").render(report.markdown)
    assert not re.search('<b>|href="w"|<em>.{0,8}[$]', page)
    assert '<td style="text-align:right"><code>=1, &lt;b&gt;{x}&lt;/b&gt; | *$y$* [z](w)</code></td>' in page
    assert texts(report.folder / "plots/cv/mine.climb.svg") >= {text, "Bell\\x07"}
    header, row = csv.reader((report.folder / "curves/cv/mine.passes.csv").read_text().splitlines())
    assert header[2] == row[2] == f"'{text}"


@pytest.mark.parametrize(
    ("passes", "message"),
    [
        ("[1, 2]", "is left out, because it is not a dict"),
        ('{"pass": 1, "gain": 2}', "is left out, because it is not a dict"),
        ('{"pass": [1, 2], "gain": [1]}', "differ in their numbers of rows ('pass' has 2, 'gain' has 1)"),
        ('{"pass": [1], "gain": [{"a": 1}]}', "its column 'gain' holds something other than numbers and text"),
        ('{"pass": [1], "gian": [1]}', "is not plotted, because it has no column 'gain'"),
        ('{"pass": [1], "gain": [str(training.seed)]}', "its column 'gain' does not hold numbers"),
    ],
)
def test_a_malformed_table_is_named_and_costs_no_other_result(passes, message, capsys, cli):
    report = run(f'{{"passes": {passes}}} | {PICKS}')
    assert message in capsys.readouterr().err
    assert message in report.markdown
    assert ("| `red` | 50.0% |" in report.markdown, "climb" in report.markdown) == (True, False)
    assert report.complete
    assert cli("check", report.folder, "--strict")[0] == 0


@pytest.mark.parametrize(
    "odd",
    [
        "[1]",
        '{"epoch": ["a"], "step": ["b"], "seconds": ["c"], "train_accuracy": ["d"], "height": [None], "pixels": [1]}',
        '{"step": [], "train_accuracy": []}',
        '{"inner_accuracy": [training.seed]}',
    ],
)
def test_a_plug_in_may_use_the_names_of_other_tables_for_anything(odd):
    names = [*{way.name for way in BUILT_IN}, "input", "leaderboard", "comparisons"]
    report = run(f"dict.fromkeys({names}, {odd})", learners=f"{MINE}[learners.twin]\nlike = 'mine'")
    assert sorted(report.tables["leaderboard"].learner) == ["forest", "mine", "stump", "twin"]


def test_a_table_that_only_some_splits_leave_is_the_mean_of_those():
    report = run(f"{PASSES} if next(its_library.FITS) < 2 else {{}}")
    assert report.tables["passes"].gain[1] == 2


def test_a_setting_that_fails_leaves_its_cell_of_the_grid_empty():
    grid = '{"grid": {"depth": [1, 2, 3], "inner_accuracy": [0.25, np.nan, 0.75]}}'
    report = run(grid)
    assert charts(report)["plots/cv/mine.grid.svg"]["values"] == [[25, None, 75]]
    assert texts(report.folder / "plots/cv/mine.grid.svg") >= {"25.0", "75.0"}


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: ResultTable("../up"), "part of a file's name"),
        (lambda: Plot("a b", "", kind="grid"), "part of a file's name"),
        (lambda: Plot("a", "", Axis("x", "X")), "at least one in panels"),
        (lambda: Declaration(tables=ResultTable("a")), "must be a tuple of ResultTable"),
        (lambda: Declaration(tables=(ResultTable("a", plot=Plot("a", "", "x", ("y",))),)), r"plot\.x"),
        (lambda: Declaration(tables=(ResultTable("a", plot=Plot("a", "", kind="grid")),) * 2), "a name of its own"),
    ],
)
def test_a_bad_declaration_is_refused_where_it_is_written(make, message):
    with pytest.raises(evolab.InputError, match=message):
        make()


def test_the_report_names_no_learner():
    for path in (PACKAGE / "report").rglob("*.py"):
        assert not LEARNERS.keys() & parse(path).texts, path
