import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from PIL import Image

import evolab
from benchmarks.processes import report_bytes
from evolab.autostudy.budget import Choice, fit_budget
from evolab.autostudy.lineups import add_learner, add_question
from evolab.autostudy.pilot import Cost
from tests.small import write_study

pytestmark = pytest.mark.usefixtures("project", "in_process")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("study es_dog", "Did you mean 'es_dogs'"),
        ("study s --data nowhere/", "no file or folder nowhere"),
        ("study s --only forrest", "Did you mean 'forest'"),
        ("study s --set learners.forest.n_estimator=3", "learners.forest: Unknown random_forest parameter"),
        ("study s --set learners.forest.n_estimators=many", "n_estimators"),
        ("study s --set learners.forest.n_estimator=3 --dry-run", "Did you mean 'n_estimators'"),
        ("study s --set protocols.cv.folds=21", "too few to split into 21 folds"),
        ("study s --set oops", "KEY=VALUE"),
        ("study s --quick", r"needs a [quick] table"),
        ("study s --confirm", "sealed"),
        ("study s --jobs 0", "at least 1"),
        ("compare data.npz --a cnn", "both --a and --b"),
        ("compare data.npz --budget soon", "Write it as 90s"),
        ("compare data.npz --learners cnnn", "Did you mean 'cnn'"),
        ("fit data.npz --learner forest --out m", "Did you mean 'random_forest'"),
        ("predict data.npz data.npz", "not an evolab model"),
        ("fit data.npz --learner sklearn.linear_model:Ridge --out m", "is a regressor"),
        ("cache --days 3", "what --prune deletes"),
        ("fit data.npz --learner cnn --set width=8 --out m", "write --set learners.ID.width=VALUE"),
        ("diff a b", "neither a report folder"),
        pytest.param(
            "study s --device cuda",
            "finds no such GPU",
            marks=pytest.mark.skipif(torch.cuda.is_available(), reason="needs a machine without a GPU"),
        ),
    ],
)
def test_bad_input_gets_one_message(cli, arguments, message):
    write_study()
    status, printed = cli(*arguments.split())
    assert status == 2
    assert message in printed.splitlines()[-1]
    assert not Path("reports").exists()


def test_an_unreadable_image_is_named_on_the_terminal_and_in_the_report(cli, stripes):
    for row, (image, label) in enumerate(zip(*stripes, strict=True)):
        Path(f"photos/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"photos/{label}/{row}.png")
    Path("photos/1/cut.png").write_bytes(Path("photos/1/1.png").read_bytes()[:200])
    Path("photos/2/copy.png").write_bytes(Path("photos/0/0.png").read_bytes())
    status, printed = cli("study", write_study(data="'photos'"))
    assert (status, "Skipped 1/cut.png" in printed) == (0, True)
    assert "- `1/cut.png`: " in Path("reports/s/README.md").read_text()
    facts = json.loads(cli("inspect", "photos", "--json")[1])
    assert facts["duplicates"] == [["0/0.png", "2/copy.png"]]
    assert "0/0.png (0) = 2/copy.png (2)" in cli("inspect", "photos")[1]


def test_reports_inside_the_data_are_ignored_but_a_class_with_such_files_is_not(stripes):
    for row, (image, label) in enumerate(zip(*stripes, strict=True)):
        Path(f"photos/{label}").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"photos/{label}/{row}.png")
    evolab.run(write_study(data="'photos'"), out="photos/reports/s")
    assert evolab.load("photos").skipped == ()
    for name in ("README.md", "results.json"):
        Path("photos/0", name).touch()
    assert evolab.load("photos").classes == ("0", "1", "2")


def test_a_running_number_is_no_feature(cli):
    rows = [f"{row + 1},{row % 7},{'ab'[row // 20]}" for row in range(40)]
    Path("t.csv").write_text("\n".join(["sample_no,weight,label", *rows]))
    printed = cli("inspect", "t.csv")[1]
    assert "Features: weight\n" in printed
    assert "column sample_no: only counts the rows" in printed


def test_arrays_are_refused_with_the_way_to_save_them(stripes):
    with pytest.raises(evolab.InputError, match="savez"):
        evolab.compare(stripes)


def test_a_new_study_is_valid_and_is_never_overwritten(cli):
    assert cli("new", "mine", "--data", "data.npz")[0] == 0
    assert "30 trials, 0 cached" in cli("study", "mine", "--dry-run")[1]
    assert "mine" in cli("list")[1]
    assert cli("new", "mine")[0] == 2


def test_help_imports_no_heavy_library():
    script = "import sys, evolab.cli.commands; print({'numpy', 'torch', 'sklearn', 'rich'} & set(sys.modules))"
    assert subprocess.run([sys.executable, "-c", script], capture_output=True, text=True).stdout == "set()\n"


def test_compare_saves_a_study_that_reruns_to_the_same_report(cli, in_process):
    quick = ["--set", "learners.cnn.width=4", "--set", "learners.cnn.epochs=2", "--set", "protocols.cv.folds=2"]
    quick += ["--set", "learners.es_mlp.generations=2", "--set", "learners.xgboost.n_estimators=3"]
    status, printed = cli("compare", "data.npz", *quick, "--out", "reports/data")
    assert status == 0
    assert "Left out transfer" in printed
    assert "has the highest accuracy" in printed
    first, trained = report_bytes("reports/data"), len(in_process)
    assert cli("study", "reports/data/data.toml")[0] == 0
    assert (report_bytes("reports/data"), len(in_process)) == (first, trained)
    assert cli("check")[0] == 0
    assert cli(*printed.partition("home: evolab ")[2].splitlines()[0].split())[0] == 0
    assert evolab.load_model("model.evolab").classes_.tolist() == ["0", "1", "2"]
    Path("reports/data/data.toml").write_text(Path("reports/data/data.toml").read_text() + "# Mine.\n")
    assert "has your edits" in cli("compare", "data.npz")[1]


def test_one_question_gets_its_fair_controls():
    tables = {}
    questions = add_question(tables, "5xcnn", "cnn", images=True)
    assert [question["b"] for question in questions] == ["cnn", "cnn_same_size", "cnn_same_compute"]
    assert tables["cnn_same_size"]["match"] == {"learner": "voting_5xcnn", "on": "parameters"}
    assert len(add_question({}, "xgboost", "cnn", images=True)) == 1
    assert tables[add_learner(tables, "stacking(cnn + 2xmlp)")]["members"][1] == {"of": "mlp", "count": 2}


def test_a_smaller_budget_gives_up_epochs_then_rows_then_learners():
    costs = {"transfer": Cost(1, 0), "cnn": Cost(0, 10, by_epoch=True), "xgboost": Cost(0, 100)}

    def choice(seconds):
        return fit_budget(costs, 20, [2000, 2000], ["cnn", "xgboost"], seconds)

    assert choice(330) == Choice(2000, 60)
    assert choice(230) == Choice(2000, 30)
    assert (choice(120).per_class < 2000, choice(120).dropped) == (True, ())
    assert choice(30).dropped == ("xgboost",)


def test_what_the_deadline_cuts_off_is_named_and_left_out_of_the_saved_study(project, monkeypatch):
    from evolab import lab
    from evolab.study.executors.pool import Pool

    monkeypatch.setattr(lab, "Pool", Pool)
    monkeypatch.setattr("evolab.autostudy.command.LAST_CALL", 0.5)
    Path("slow_plugin.py").write_text(
        "import time\nfrom sklearn.naive_bayes import GaussianNB\n"
        "class Slow(GaussianNB):\n"
        "    def fit(self, X, y):\n"
        "        time.sleep(600 * (len(X) > 100))\n"
        "        return super().fit(X, y)\n"
    )
    np.savez("table.npz", x=np.random.default_rng(0).normal(size=(400, 3)), y=np.arange(400) % 2)
    report = evolab.compare("table.npz", learners="sklearn.naive_bayes:GaussianNB,slow_plugin:Slow", budget=40, jobs=1)
    assert list(report.results["protocols"]["cv"]["learners"]) == ["GaussianNB"]
    assert "Left out Slow: the budget ran out" in report.markdown
    assert "slow_plugin" not in next(report.folder.glob("*.toml")).read_text()


def test_a_file_name_cannot_steer_the_terminal(cli, stripes):
    for row, (image, label) in enumerate(zip(*stripes, strict=True)):
        Path(f"p\x1b[2J/{label}\x9b").mkdir(parents=True, exist_ok=True)
        Image.fromarray(image).save(f"p\x1b[2J/{label}\x9b/{row}.png")
    Path("p\x1b[2J/0\x9b/\x1b]0;x\x07.png").write_text("broken")
    study = write_study(path="s\x1b[2J.toml", data='"p\\u001b[2J"')
    fit = ["fit", "p\x1b[2J", "--learner", "random_forest", "--out", "m\x1b[2J"]
    for arguments in (["study", study], ["check"], ["inspect", "p\x1b[2J"], fit, fit):
        printed = cli(*arguments)[1]
        assert ("\\x1b[2J" in printed, {*"\x1b\x9b\x07"} & {*printed}) == (True, set())


def test_list_keeps_long_names_apart_from_their_titles(cli):
    assert any(line.split()[0] == "ensemble_vs_cnn_fashion" for line in cli("list")[1].splitlines())
