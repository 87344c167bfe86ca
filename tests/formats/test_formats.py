"""Each folder here holds files as a released format wrote them. They are never rewritten.

In format 1, `first` is from the first commit that wrote it and `last` from the last, whose wording differs.
"""

import json
import re
import shutil
from pathlib import Path

import pytest

import evolab
from evolab.fingerprints import digest
from evolab.report import record
from evolab.report.analysis import analyse
from evolab.report.folder.index import LONG_MARK, write_index
from evolab.report.page.summary import summary
from evolab.report.sections import finding
from evolab.stats.luck import Luck
from evolab.study.definition.study_file import read_study

HERE = Path(__file__).parent
STORED = sorted(path.parent.relative_to(HERE).as_posix() for path in HERE.glob("**/study.toml"))
RICH = ["1/first", "1/last", "2"]  # one study, whose data ships with evolab


@pytest.fixture
def stored(request, project, monkeypatch):
    # These networks trained with flips. Today's rule would not, which puts a report out of date in any format.
    monkeypatch.setattr("evolab.report.data_rules._remirrored", lambda *arguments: "")
    shutil.copy(HERE / request.param / "study.toml", project)
    Path("data.npz").unlink()
    return Path(shutil.copytree(HERE / request.param / "report", "report"))


def each(names):
    return pytest.mark.parametrize("stored", names, indirect=True)


def test_the_current_report_format_has_a_fixture():
    assert str(record.FORMAT) in STORED


@each(STORED)
def test_a_stored_report_and_its_study_open_whole(stored):
    evidence = record.read_evidence(stored)
    stated = json.loads((stored / "results.json").read_text())["protocols"]["cv"]["learners"]
    standings = analyse(evidence).protocols["cv"].standings
    assert standings.keys() == stated.keys()
    for name, standing in standings.items():
        assert standing.accuracy.mean == pytest.approx(stated[name]["accuracy"]["mean"], abs=1e-5)
    assert read_study("study.toml").study == evidence.study


@each(STORED)
def test_an_untouched_report_passes_however_today_words_it_and_bounds_it(stored, cli, monkeypatch):
    assert cli("check", stored)[0] == 0
    monkeypatch.setattr(finding, "sentences", lambda analysis: ["Another sentence."])
    monkeypatch.setattr(Luck, "radius", lambda luck, level: 0.123)
    assert cli("check", stored)[0] == 0
    assert cli("check", stored, "--strict")[0] == 1


@each(RICH)
@pytest.mark.parametrize(
    ("name", "old", "new"),
    [
        ("README.md", "scores 63.3%", "scores 93.3%"),
        ("README.md", "**Undecided**", "**Better**"),
        ("README.md", "| `forest` | 63.3%", "| `forest` | 64.3%"),
        ("README.md", "63.3% | 33.3% to", "63.3% | 53.3% to"),
        ("README.md", "highest accuracy, 65.0%", "highest accuracy, 66.0%"),
        ("README.md", "it is +1.7 points", "it is +7.7 points"),
        ("README.md", "| `Coat` | 75.0%", "| `Coat` | 85.0%"),
        ("README.md", "| `Sneaker` | 33.3%", "| `Sneaker` | 13.3%"),
        ("README.md", "| 1.509 |", "| 1.409 |"),
        ("README.md", "| 0.5 | 63.3% |", "| 0.5 | 73.3% |"),
        ("README.md", "leaks:** 83.3%", "leaks:** 3.3%"),
        ("README.md", "| `mlp` | 10.0% | 3.8% to 20.5% | 442 | 416 |\n", ""),
        ("results.json", '"low": 0.333345', '"low": 0.533345'),
        ("results.json", '"macro_f1": 0.618', '"macro_f1": 0.718'),
        ("results.json", '"difference": 0.53', '"difference": 0.63'),
        ("README.md", "is not shown to be real", "is real"),
        ("README.md", "## Data\n", "## Data\n\nA note of mine.\n"),
        ("README.md", "No exact or near copies were found.\n", ""),
        ("README.md", "> It is a fixture.\n", ""),
        ("results.json", '"verdict": "undecided"', '"verdict": "better"'),
        ("results.json", "**Undecided**", "**Better**"),
        ("results.json", '"candidates": 2', '"candidates": 1'),
        ("curves/cv/cnn.training.csv", "\n1,", "\n0,"),
        ("plots/cv/intervals.svg", "forest", "bush"),
    ],
)
def test_an_edited_report_fails(stored, cli, name, old, new):
    text = (stored / name).read_text()
    assert old in text
    (stored / name).write_text(text.replace(old, new, 1))
    status, printed = cli("check", stored)
    assert (status, "was edited" in printed) == (1, True)
    (stored / name).write_text(text)
    assert cli("check", stored)[0] == 0


@each(STORED)
def test_a_stored_report_is_rewritten_without_data_or_training(stored, cli, in_process):
    before = record.read_results(stored)
    assert cli("check", stored, "--rewrite", "--strict")[0] == 0
    after = record.read_results(stored)
    assert (after["format"], after["data"], in_process) == (record.FORMAT, before["data"], [])
    for name, old in before["protocols"]["cv"]["learners"].items():
        new = after["protocols"]["cv"]["learners"][name]
        assert (new["accuracy"]["mean"], new["log_loss"]) == (old["accuracy"]["mean"], old["log_loss"])
    assert "Rendered" not in cli("check", stored, "--rewrite")[1]


@each(["1/last", "2", "3"])
def test_earlier_predictions_say_that_they_lack_the_scores_of_whole_sets(stored, cli):
    assert cli("check", stored, "--rewrite", "--strict")[0] == 0
    forest = record.read_results(stored)["protocols"]["cv"]["learners"]["forest"]
    assert (forest["roc_auc"], forest["calibrated_log_loss"]) == (None, None)
    assert "Not recorded: calibrated log loss and ROC AUC." in (stored / "README.md").read_text()
    with Path("study.toml").open("a") as study:
        study.write('\n[[questions]]\na = "forest"\nb = "cnn"\nmetric = "roc_auc"\n')
    status, printed = cli("check", stored)
    assert (status, "a question needs roc_auc" in printed) == (1, True)


@each(["4"])
def test_stored_scores_of_whole_sets_give_their_verdicts_again(stored):
    stated = record.read_results(stored)["protocols"]
    for answer in analyse(record.read_evidence(stored)).answers:
        (own,) = (each for each in stated[answer.protocol]["comparisons"] if each["metric"] == answer.metric)
        assert answer.comparison.difference == pytest.approx(own["difference"], abs=1e-5)


@each(RICH)
def test_a_stored_report_is_paired_with_a_new_one(stored, cli, in_process):
    evolab.run("study.toml", out="new", set={"learners.forest.n_estimators": 1, "learners.forest.grid.max_depth": [1]})
    printed = cli("diff", stored, "new")[1]
    assert re.search(r"\| `forest` \| 63.3% \| [12]\d.\d% \| −\d\d.\d points \(.* interval", printed)
    assert '| `learners.forest.grid.max_depth` | `[1, "none"]` | `[1]` |' in printed
    assert "source code" not in printed


@each(RICH)
def test_a_stored_report_has_its_line_in_the_index_and_its_summary_in_a_diff(stored, cli):
    folder = shutil.copytree(stored, Path("reports/old"))
    index = Path("reports/README.md")
    index.write_bytes(LONG_MARK + b"\n# Reports\n\n## All its answers\n")
    assert cli("check")[0] == 0
    write_index(folder.parent)
    assert index.read_text().splitlines()[3:] == [
        "- **[Most of what a report can hold](old/README.md)** `vote` scores best. Decided: 1 of 2 comparisons."
    ]
    assert "- **Better**: `forest` scores 63.3%" in summary(record.read_results(folder))


@pytest.mark.parametrize(("stored", "status"), [("1/first", 0), ("1/last", 1)], indirect=["stored"])
def test_advice_is_checked_only_where_results_json_holds_it(stored, cli, status):
    readme = stored / "README.md"
    readme.write_text(readme.read_text().replace("Use `vote`", "Use `forest`"))
    assert cli("check", stored)[0] == status


@each(["1/last"])
def test_a_format_1_report_that_ran_another_recombination_or_seal_is_out_of_date(stored, cli):
    results = record.read_results(stored)
    results["record"]["definition"]["learners"]["mlp"]["recombination"] = None
    results["record"]["definition"]["sealed"] = 0.2
    results["record"]["definition"]["questions"] = [{"a": "vote", "b": "cnn", "primary": True}]
    results["fingerprints"]["record"] = digest(results["record"] | {"data": results["data"]})
    (stored / "results.json").write_text(json.dumps(results))
    Path("study.toml").write_text(
        Path("study.toml").read_text().replace("steps = 3", 'steps = 3\nrecombination = "none"')
    )
    printed = cli("check", stored)[1]
    assert 'ran "average" where learners.mlp.recombination says "none"' in printed
    assert "sealed has revision 2 here, and had 1 in evolab 0.1.0" in printed
