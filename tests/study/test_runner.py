import json
import sys
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import tomli_w
from sklearn.naive_bayes import GaussianNB

import evolab
from benchmarks.processes import report_bytes
from evolab import lab
from evolab.folders import cache_folder
from evolab.learners.registry import LEARNERS
from evolab.study.definition.options import Options
from evolab.study.definition.specs import Spec, build, matched
from evolab.study.definition.study_file import read_study
from evolab.study.inputs import load_inputs
from evolab.study.runner import Run
from tests.small import SMALL, write_study

ENSEMBLES = [name for name, entry in LEARNERS.items() if entry.declaration.members]
pytestmark = pytest.mark.usefixtures("project", "in_process")
VOTE = """
[learners.vote]
kind = "voting"
members = { of = "stump", count = 3 }
[[questions]]
a = "vote"
b = "stump"
"""


def finished(**options):
    file = read_study("s.toml", Options(**options))
    run = Run(file, load_inputs(file), "cpu")
    run.complete(lab.local_pool(file, run.inputs, "cpu", 1))
    assert not run.failures
    return run


def test_a_rerun_computes_only_what_is_missing_and_gives_the_same_bytes(in_process):
    folder = evolab.run(write_study(VOTE)).folder
    first = report_bytes(folder)
    assert len(in_process) == 3 * (1 + 3)  # the single stump is the vote's first member
    damaged = cache_folder("trials") / f"{in_process[0].key}.npz"
    damaged.write_bytes(damaged.read_bytes()[:-40])
    evolab.run("s.toml")
    assert len(in_process) == 13
    assert report_bytes(folder) == first


def test_an_ensemble_is_compared_with_the_mean_of_its_members():
    results = evolab.run(write_study(VOTE)).results["protocols"]["cv"]
    stump, vote = (results["learners"][name] for name in ("stump", "vote"))
    run = finished()
    joins = [runs[0] for runs in run.plan.runs["cv"]["vote"]]
    right = [
        run.trials[p.key].probabilities.argmax(1) == run.inputs.dataset.labels[p.test] for j in joins for p in j.parts
    ]
    assert stump["runs"] == 3
    assert stump["accuracy"]["mean"] == pytest.approx(np.concatenate(right).mean(), abs=1e-5)
    difference = vote["accuracy"]["mean"] - stump["accuracy"]["mean"]
    assert results["comparisons"][0]["difference"] == pytest.approx(difference, abs=1e-5)


def test_a_new_way_of_combining_trains_nothing(in_process):
    body = "[learners.{0}]\nmembers = ['forest', 'stump']\n".format
    write_study(body("stacking"))
    finished()
    trained = len(in_process)
    write_study("".join(map(body, ["greedy_ensemble", "evolved_ensemble", "cascade", "voting"])) + "vote = 'weighted'")
    finished()
    assert len(in_process) == trained == 3 * 2 * 4


@pytest.mark.parametrize("kind", [name for name in ENSEMBLES if name not in ("snapshot", "distilled")])
def test_an_ensemble_in_a_study_equals_the_same_one_standing_alone(kind):
    write_study(f"[learners.{kind}]\nmembers = ['forest', {{ of = 'stump', count = 2 }}]")
    run = finished(only=[kind])
    task, data = run.plan.runs["cv"][kind][0][0], run.inputs.dataset
    alone = build(task.spec, {"n_jobs": 1}).set_params(random_state=task.seed)
    alone.fit(data.images[task.train], data.labels[task.train])
    np.testing.assert_allclose(
        alone.predict_proba(data.images[task.test]), run.trials[task.key].probabilities, atol=1e-6
    )


def test_a_cascade_costs_what_it_runs_for_the_test_images():
    write_study("[learners.cascade]\nmembers = [{ of = 'forest', count = 3 }]\ntolerance = 0.2")
    run = finished(only=["cascade"])
    task, data = run.plan.runs["cv"]["cascade"][0][0], run.inputs.dataset
    alone = (
        build(task.spec, {}).set_params(random_state=task.seed).fit(data.images[task.train], data.labels[task.train])
    )
    costs, spent, ask = [member.size_.operations for member in alone.members_], [], alone._ask
    alone._ask = lambda member, samples: spent.append(len(samples) * member.size_.operations) or ask(member, samples)
    trial = run.trials[task.key]
    np.testing.assert_allclose(alone.predict_proba(data.images[task.test]), trial.probabilities, atol=1e-6)
    assert trial.size[1] == round(sum(spent) / len(task.test)) < sum(costs)


def test_a_limit_that_no_network_meets_is_refused_before_anything_trains(in_process):
    write_study("[learners.cnn]\n[learners.evolved_ensemble]\nmembers = ['cnn']\nmax_operations = 1e3")
    with pytest.raises(evolab.InputError, match="evolved_ensemble: No member predicts within max_operations = 1,000"):
        finished()
    assert not in_process


def test_a_student_learns_from_stored_trials_and_is_not_the_network_alone(in_process):
    network = tomli_w.dumps({"learners": {"cnn": SMALL["cnn"] | {"epochs": 2, "mixed_precision": False}}})
    shared = network + "[learners.voting]\nmembers = ['forest', 'stump']\nvote = 'weighted'\n"
    write_study(shared, protocol="folds = 2")
    finished()
    trained = len(in_process)
    write_study(shared + "[learners.distilled]\nmembers = ['forest', 'stump', 'cnn']", protocol="folds = 2")
    run = finished()
    assert len(in_process) == trained + 2
    (task,), (twin,) = (run.plan.runs["cv"][name][0] for name in ("distilled", "cnn"))
    trial, data = run.trials[task.key], run.inputs.dataset
    assert trial.size[:2] == run.trials[twin.key].size[:2]
    assert np.abs(trial.probabilities - run.trials[twin.key].probabilities).max() > 1e-3
    assert len(trial.tables["training"]["test_accuracy"]) == 2
    alone = (
        build(task.spec, {}).set_params(random_state=task.seed).fit(data.images[task.train], data.labels[task.train])
    )
    np.testing.assert_allclose(alone.predict_proba(data.images[task.test]), trial.probabilities, atol=1e-5)
    assert not finished().missing()
    assert len(in_process) == trained + 2


def test_changing_test_labels_changes_no_learners_predictions(stripes, tiny_backbone):
    images, labels = stripes
    tables = {kind: dict(parameters) for kind, parameters in SMALL.items()}
    tables["random_forest"] |= {"grid": {"max_depth": [1, 3]}, "n_estimators": 3}
    tables["transfer"] |= {"backbone": tiny_backbone}
    tables["paper_head"] = {"like": "transfer", "head": "paper", "augment": False, "epochs": 2}
    tables["resnet_boosting"] |= {"combine": "learned", "exit_confidence": 0.6, "epochs": 2}
    tables["tuned"] = {"like": "mlp", "tune": {"space": {"steps": [1, 9]}, "method": "genetic", "folds": 2}}
    tables |= {kind: {"members": ["mlp", "random_forest"]} for kind in ENSEMBLES}
    tables["snapshot"] = {"members": {"of": "cnn", "count": 2}}
    tables["distilled"] = {"members": ["random_forest", "cnn"]}
    tables["cascade"] |= {"tolerance": 0.2}
    assert tables.keys() >= LEARNERS.keys()
    Path("s.toml").write_text(tomli_w.dumps({"data": "data.npz", "protocols": {"p": {"seeds": 1}}, "learners": tables}))
    found = []
    for truth in (labels[45:], np.roll(labels[45:], 1)):
        np.savez("data.npz", x_train=images[:45], y_train=labels[:45], x_test=images[45:], y_test=truth)
        for entry in cache_folder("trials").iterdir():
            entry.unlink()
        run = finished()
        found.append({name: run.trials[runs[0][0].key] for name, runs in run.plan.runs["p"].items()})
    for name in tables:
        np.testing.assert_array_equal(found[0][name].probabilities, found[1][name].probabilities, err_msg=name)
    assert found[0]["cnn"].tables["training"]["test_loss"] != found[1]["cnn"].tables["training"]["test_loss"]


def test_fair_controls_match_parameters_and_compute():
    control = "[learners.{}]\nlike = 'cnn'\nmatch = {{ learner = 'voting', on = '{}' }}\n".format
    cnns = "[learners.cnn]\nwidth = 8\nepochs = 1\n[learners.voting]\nmembers = { of = 'cnn', count = 4 }\n"
    write_study(cnns + control("wide", "parameters") + control("long", "compute"), protocol="kind='holdout'\nseeds=1")
    run = finished(only=["voting", "wide", "long"])
    sizes = {name: run.trials[runs[0][0].key].size for name, runs in run.plan.runs["cv"].items()}
    assert sizes["wide"][0] == pytest.approx(sizes["voting"][0], rel=0.07)
    assert sizes["long"][2] == sizes["voting"][2]
    vote_of_long = Spec("voting", members=(run.specs["long"],))
    assert matched(vote_of_long, {}, (16, 16, 3), np.arange(48) % 3)["members"][0].epochs == 4


def test_a_class_that_training_lacks_keeps_its_column(stripes):
    images, labels = stripes
    known = labels[:45] != 1
    np.savez("data.npz", x_train=images[:45][known], y_train=labels[:45][known], x_test=images[45:], y_test=labels[45:])
    report = evolab.run(write_study(protocol="seeds = 1"), only="forest")
    assert report.results["protocols"]["cv"]["learners"]["forest"]["accuracy"]["mean"] == pytest.approx(2 / 3, abs=1e-5)


def test_missing_data_falls_back_to_the_stand_in_and_says_so(cli):
    write_study(data='{ name = "dogs10", per_class = 3, stand_in = "fashion_sample" }')
    status, printed = cli("study", "s")
    assert status == 0
    assert "stand-in fashion_sample" in printed
    assert not Path("reports/s").exists()
    title, _, first, *_ = Path("reports/s.fashion_sample/README.md").read_text().splitlines()
    assert "stand-in" in title
    assert "Stand-in" in first
    for arguments in (["--data", "dogs10"], ["--check"]):
        assert cli("study", "s", *arguments)[0] == 2


def test_a_backbone_that_cannot_be_had_is_named_as_not_run(cli):
    write_study("[learners.transfer]\nbackbone = 'vgg19.tv_in1k'")
    assert cli("study", "s")[0] == 0
    assert "**Not run:** `transfer`" in Path("reports/s/README.md").read_text()


def test_a_dry_run_counts_and_writes_no_report(cli):
    write_study(VOTE)
    finished(only=["forest"])
    assert "15 trials, 3 cached, 12 to run." in cli("study", "s", "--dry-run")[1]
    assert not Path("reports").exists()


def test_too_many_trials_are_refused_at_once():
    write_study(VOTE.replace("count = 3", "count = 1000"), protocol="folds = 5\nrepeats = 100")
    with pytest.raises(evolab.InputError, match="over 100,000 trials"):
        evolab.run("s")


def test_predictions_too_large_for_memory_are_refused(monkeypatch):
    monkeypatch.setattr("evolab.study.limits.MEMORY_SHARE", 1e-9)
    with pytest.raises(evolab.InputError, match="GB of memory that it may use"):
        evolab.run(write_study())


def test_predictions_from_an_outside_loop_are_compared_and_stacked_like_any_other(cli, stripes):
    write_study("""
[learners.mine]
kind = "predictions"
path = "mine.csv"
[learners.same]
kind = "sklearn.naive_bayes:GaussianNB"
[learners.stacking]
members = ["mine", "stump"]
""")
    assert cli("splits", "s", "--out", "splits.csv")[0] == 0
    table, answers = stripes[0].reshape(60, -1) / np.float32(255), []
    for fit, rows in pd.read_csv("splits.csv").groupby("fit"):
        train, asked = rows[rows.role == "train"], rows[rows.role == "predict"]
        assert asked.label.isna().all()
        probabilities = GaussianNB().fit(table[train.row], train.label).predict_proba(table[asked.row])
        answers.append(pd.DataFrame(probabilities).add_prefix("p").assign(fit=fit, row=asked.row.values))
    pd.concat(answers).to_csv("mine.csv", index=False, sep=";")
    learners = evolab.run("s").results["protocols"]["cv"]["learners"]
    assert learners["mine"]["accuracy"] == learners["same"]["accuracy"]
    assert learners["stacking"]["accuracy"]["mean"] > 0.9
    status, printed = cli("study", "s", "--seed", "1")
    assert (status, "run `evolab splits` again" in printed) == (2, True)


def test_the_plug_ins_in_the_manual_work():
    blocks = (Path(__file__).parents[2] / "docs/extending.md").read_text().split("```")
    Path("my_learners.py").write_text(next(block[7:] for block in blocks if block.startswith("python\n")))
    write_study(next(block[5:] for block in blocks if block.startswith("toml\n")))
    learners = evolab.run("s").results["protocols"]["cv"]["learners"]
    assert min(learners[name]["accuracy"]["mean"] for name in ("centroid", "tiny_net", "svm")) > 0.9


def test_an_entry_point_registers_a_learner(project):
    info = project / "site/mine-1.dist-info"
    info.mkdir(parents=True)
    (info / "METADATA").write_text("Name: mine\nVersion: 1")
    (info / "entry_points.txt").write_text("[evolab.learners]\nbayes = sklearn.naive_bayes:GaussianNB")
    sys.path.append(str(info.parent))
    evolab.run(write_study("[learners.bayes]"))
    results = json.loads(Path("reports/s/results.json").read_text())
    assert results["protocols"]["cv"]["learners"]["bayes"]["accuracy"]["mean"] == 1
