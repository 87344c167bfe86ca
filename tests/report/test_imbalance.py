import csv
from pathlib import Path

import numpy as np
import pytest

import evolab
from evolab.report.record import read_evidence
from evolab.report.suspects import suspects
from tests.small import write_study

pytestmark = pytest.mark.usefixtures("project", "in_process")
LEARNERS = """[learners.mlp]
steps = 200
learning_rate = 0.5
[learners.greedy]
kind = "greedy_ensemble"
members = ["mlp", "forest"]
"""


def write_data(gap=2.0):
    labels = np.repeat([0, 1], [570, 30])
    table = np.random.default_rng(0).normal(size=(600, 3)).astype(np.float32)
    table[:, 0] += gap * labels
    np.savez("data.npz", x=table, y=labels)
    return table, labels


def balanced(report, learner):
    figure = report.results["protocols"]["cv"]["learners"][learner]["balanced_accuracy"]
    return figure["mean"] if isinstance(figure, dict) else figure


def test_learners_joins_and_curves_aim_at_the_studys_metric_and_the_store_tells_them_apart():
    write_data()
    study = write_study(LEARNERS + '[[questions]]\na = "mlp"\nb = "stump"\nmetric = "accuracy"')
    aimed, plain = evolab.run(study), evolab.run(study, set={"metric": "accuracy"})
    for name in ("mlp", "greedy"):
        assert balanced(aimed, name) > 0.78 > 0.68 > balanced(plain, name)
    curve = aimed.results["record"]["protocols"]["cv"]["learners"]["mlp"]["tables"]["training"]
    assert curve["test_accuracy"][-1] == pytest.approx(balanced(aimed, "mlp"), abs=1e-3)
    assert aimed.results["protocols"]["cv"]["comparisons"][0]["metric"] == "accuracy"
    assert "The learners aimed at balanced accuracy, not at accuracy." in aimed.markdown
    assert "The learners aimed at balanced accuracy:" in aimed.markdown
    assert "The learners aimed at plain accuracy" in plain.markdown
    assert "| Learner | Accuracy |" in plain.markdown
    assert "leads with balanced" not in plain.markdown
    assert aimed.results["record"]["revisions"].keys() - plain.results["record"]["revisions"].keys() == {"balancing"}


def test_imported_predictions_are_divided_unless_they_are_declared_balanced(cli):
    table, _ = write_data()
    study = write_study(
        '[learners.own]\nkind = "predictions"\npath = "own.csv"\n[learners.as_is]\nlike = "own"\nbalanced = true'
    )
    cli("splits", study, "--out", "splits.csv")
    rare = 1 / (1 + 19 * np.exp(2 - 2 * table[:, 0]))
    asked = [row for row in csv.DictReader(Path("splits.csv").read_text().splitlines()) if row["role"] == "predict"]
    lines = [f"{r['fit']},{r['row']},{1 - rare[int(r['row'])]},{rare[int(r['row'])]}" for r in asked]
    Path("own.csv").write_text("\n".join(["fit,row,p0,p1", *lines]))
    report = evolab.run(study)
    assert balanced(report, "own") > 0.78 > 0.7 > balanced(report, "as_is")
    assert "predictions of `own` were divided" in report.markdown


@pytest.mark.parametrize(("options", "found"), [([], (0.7, 1)), (["--metric", "accuracy"], (0, 0.5))])
def test_the_model_that_compare_advises_aims_as_the_comparison_did(cli, options, found):
    table, labels = write_data()
    status, printed = cli("compare", "data.npz", "--learners", "mlp", "--out", "out", *options)
    assert (status, "Take it home" in printed) == (0, not options)
    cli("fit", "data.npz", "--study", "out/data_mlp.toml", "--learner", "mlp", "--out", "model.evolab")
    assert (
        found[0]
        <= evolab.load_model("model.evolab").score(table[labels == 1], labels[labels == 1].astype(str))
        <= found[1]
    )


def test_fit_aims_at_balanced_accuracy_without_a_study_and_so_does_the_export(cli):
    onnxruntime = pytest.importorskip("onnxruntime")
    table, labels = write_data()
    assert "aims at balanced accuracy" in cli("fit", "data.npz", "--learner", "2xmlp", "--out", "model.evolab")[1]
    assert cli("export", "model.evolab", "model.onnx")[0] == 0
    (probabilities,) = onnxruntime.InferenceSession("model.onnx").run(None, {"samples": table[labels == 1]})
    assert probabilities.argmax(axis=1).mean() > 0.7


@pytest.mark.parametrize("options", [["--learners", "mlp,random_forest"], ["--a", "mlp", "--b", "random_forest"]])
def test_a_winner_no_better_than_guessing_is_said_to_be_and_is_not_taken_home(cli, options):
    write_data(gap=0)
    _, printed = cli("compare", "data.npz", "--set", "learners.random_forest.n_estimators=5", *options)
    assert "beat always guessing the commonest class, which has 50.0% balanced accuracy." in " ".join(printed.split())
    assert "Take it home" not in printed
    assert "Use " not in printed


def doubted(table, labels, metric="balanced_accuracy"):
    np.savez("data.npz", x=table, y=labels)
    study = write_study("[learners.linear]\nkind = 'sklearn.linear_model:LogisticRegression'")
    report = evolab.run(study, only="linear", set={"metric": metric})
    found = [suspect.row for suspect in suspects(read_evidence(report.folder))]
    assert report.markdown.count("is labelled") == len(found)
    return found


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy"])
def test_defects_that_the_model_misses_are_not_called_wrong_labels(metric):
    table, labels = write_data(gap=6)
    table[-9:, 0] -= 6  # these look like good parts
    assert doubted(table, labels, metric) == []


def test_wrong_labels_are_listed_and_near_misses_are_not():
    labels = np.repeat([0, 1], [900, 300])
    table = np.random.default_rng(0).normal(size=(1200, 3))
    table[:, 0] += 3.5 * labels
    assert doubted(table, labels) == []
    planted = np.arange(0, 1200, 40)
    labels[planted] = 1 - labels[planted]
    found = doubted(table, labels)
    assert len(found) >= 6
    assert set(found) <= set(planted)
