"""No run loses a report or a model."""

import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest

import evolab
from benchmarks.processes import report_bytes
from evolab.errors import UnavailableError
from evolab.learners.trees.forest import RandomForest
from tests.small import write_study

pytestmark = pytest.mark.usefixtures("project", "in_process")
FRAIL = "[learners.frail]\nkind = 'random_forest'\nn_estimators = 7\n"


def edit_study(old, new):
    Path("s.toml").write_text(Path("s.toml").read_text().replace(old, new))


@pytest.fixture
def first():
    return report_bytes(evolab.run(write_study(FRAIL)).folder)


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"seed": 4}, "s.seed-4"),
        ({"set": {"learners.forest.n_estimators": 2}}, "s.forest-n_estimators-2"),
        ({"set": {"margin": 0.1}}, "s.margin-0-1"),
        ({"set": {"title": "猫" * 300, "about": "犬" * 300}}, None),
    ],
)
def test_a_variant_goes_beside_the_report_and_is_found_again(first, cli, options, name):
    folder = evolab.run("s", **options).folder
    assert folder.name == (name or folder.name) != "s"
    assert evolab.run("s.toml", **options).folder == folder
    assert report_bytes("reports/s") == first
    assert cli("check")[0] == 0


def test_options_with_one_suffix_keep_a_folder_each(cli):
    write_study()
    folders = [evolab.run("s", only=name).folder.name for name in ("forest", "stump", "forest", "stump")]
    assert folders == ["s.partial", "s.partial.2"] * 2
    assert cli("study", "s", "--only", "stump", "--check") == (0, "reports/s.partial.2 is up to date.\n")


def test_a_variant_that_was_given_the_plain_name_stays_there_until_the_plain_run_comes():
    evolab.run(write_study(), seed=4, out="reports/s")
    assert evolab.run("s", seed=4).folder == Path("reports/s")
    assert evolab.run("s").folder == Path("reports/s")
    assert Path("reports/.replaced/s/1/README.md").read_text().count("seed=4") == 1


def test_a_variant_is_refused_a_folder_that_holds_the_report(first, in_process):
    in_process.clear()
    with pytest.raises(evolab.InputError, match="was run with no options"):
        evolab.run("s", seed=4, out="reports/s")
    assert (report_bytes("reports/s"), in_process) == (first, [])


def test_another_study_file_of_the_same_name_keeps_its_own_folder(first, cli, tmp_path_factory):
    other = write_study(path=tmp_path_factory.mktemp("elsewhere") / "s.toml")
    assert [evolab.run(other).folder.name for _ in range(2)] == ["s.2", "s.2"]
    assert evolab.run(Path("s.toml").absolute()).folder.name == "s"
    assert cli("check")[0] == 0
    with pytest.raises(evolab.InputError, match=r"of the study s\.toml"):
        evolab.run(other, out="reports/s")


def test_a_run_in_which_a_learner_fails_goes_beside_until_one_succeeds(first, cli, monkeypatch):
    def fail(self, training):
        raise RuntimeError("broken")

    edit_study("= 7", "= 8")
    with monkeypatch.context() as patch:
        patch.setattr(RandomForest, "_fit", fail)
        status, printed = cli("study", "s")
    assert (status, "so it goes to reports/s.incomplete" in printed) == (1, True)
    assert report_bytes("reports/s") == first
    assert "incomplete" not in Path("reports/README.md").read_text()
    assert cli("study", "s")[0] == 0
    assert sorted(path.name for path in Path("reports").iterdir()) == [".replaced", "README.md", "s"]


def test_a_learner_that_never_ran_does_not_keep_a_report_from_being_renewed():
    evolab.run(write_study("[learners.transfer]\nbackbone = 'vgg19.tv_in1k'"))
    edit_study("n_estimators = 4", "n_estimators = 5")
    assert evolab.run("s").folder.name == "s"


@pytest.mark.parametrize("change", ["study", "data"])
def test_a_rerun_after_an_edit_replaces_the_report_and_keeps_the_old_one_a_diff_away(cli, stripes, change):
    subprocess.run(["git", "init", "-q"], check=True)
    before = report_bytes(evolab.run(write_study(path="my s.toml")).folder)
    if change == "study":
        write_study("max_features = 1", path="my s.toml")
    else:
        np.savez("data.npz", x=np.r_[stripes[0], 255 - stripes[0][:30]], y=np.r_[stripes[1], stripes[1][:30]])
    status, printed = cli("study", "my s.toml")
    assert (status, cli("check")[0]) == (0, 0)
    assert report_bytes("reports/.replaced/my s/1") == before != report_bytes("reports/my s")
    command = shlex.split(printed.partition("what changed: evolab ")[2].splitlines()[0])
    assert ("learners.stump.max_features" if change == "study" else "The data differs") in cli(*command)[1]
    assert "replaced" not in subprocess.check_output(["git", "status", "--short", "-uall"], text=True)
    cli("study", "my s.toml")
    assert not Path("reports/.replaced/my s/2").exists()


@pytest.mark.parametrize("command", [("study", "s.toml"), ("check", "--rewrite")])
def test_notes_typed_into_the_readme_are_kept_and_pointed_to(first, cli, command):
    Path("reports/s/README.md").write_bytes(first["README.md"] + b"My note.\n")
    status, printed = cli(*command)
    assert (status, "Your edits are in reports/.replaced/s/1/README.md" in printed) == (0, True)
    assert Path("reports/.replaced/s/1/README.md").read_text().endswith("My note.\n")
    assert report_bytes("reports/s") == first


@pytest.mark.parametrize("command", [("study", "s.toml"), ("check", "--rewrite")])
def test_notes_typed_into_the_index_are_kept_too(first, cli, command):
    assert "kept" not in cli(*command)[1]
    Path("reports/README.md").write_text(Path("reports/README.md").read_text() + "My note.\n")
    assert "kept in reports/.replaced/README.md/1" in cli(*command)[1]
    assert Path("reports/.replaced/README.md/1/README.md").read_text().endswith("My note.\n")


def test_compare_without_its_weights_or_with_other_options_leaves_the_report_alone(cli, tiny_backbone, monkeypatch):
    def unavailable(*arguments):
        raise UnavailableError("No weights.")

    def compare(path="data.npz", **options):
        return evolab.compare(path, learners="transfer,sklearn.naive_bayes:GaussianNB", **options).folder

    monkeypatch.setattr("evolab.autostudy.command.add_learner", with_backbone(tiny_backbone))
    folder = compare()
    before = report_bytes(folder)
    seeded = compare(seed=3)
    assert seeded.name == f"{folder.name}.seed-3"
    assert evolab.run(next(seeded.glob("*.toml"))).folder == seeded
    Path("other").mkdir()
    Path("other/data.npz").write_bytes(Path("data.npz").read_bytes())
    assert compare("other/data.npz").name == f"{folder.name}.2"
    monkeypatch.setattr("evolab.backbones.frozen._described", unavailable)
    incomplete = compare()
    assert (incomplete.name, cli("check", incomplete)[0]) == (f"{folder.name}.incomplete", 0)
    assert report_bytes(folder) == before
    assert cli("compare", "data.npz", "--learners", "transfer,sklearn.naive_bayes:GaussianNB")[0] == 1


def with_backbone(backbone):
    from evolab.autostudy.lineups import add_learner

    def add(tables, name, images):
        if add_learner(tables, name, images) == "transfer":
            tables[name].parameters["backbone"] = backbone

    return add


def test_two_fits_to_one_file_both_keep_their_models(cli, monkeypatch):
    fit = RandomForest._fit

    def overtaken(self, training):
        Path("my model.evolab").write_text("the other fit's model")
        fit(self, training)

    monkeypatch.setattr(RandomForest, "_fit", overtaken)
    status, printed = cli("fit", "data.npz", "--learner", "random_forest", "--out", "my model.evolab")
    assert (status, "its own result is in my model.2.evolab" in printed) == (2, True)
    assert Path("my model.evolab").read_text() == "the other fit's model"
    assert len(evolab.load_model("my model.2.evolab").classes_) == 3
    printed = cli("fit", "data.npz", "--learner", "random_forest", "--out", "my model.evolab", "--force")[1]
    assert "evolab predict 'my model.evolab' PATH" in printed
