import json
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from PIL import Image

import evolab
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
