"""A learner's results may change only with its revision, which is what tells users to run their studies again.

After raising one, run these tests with EVOLAB_RECORD=1, here and under `make test-lowest`. That replaces a
recorded result only if its revision has gone up, and adds one where a new version of a library computes otherwise.
"""

import json
import os
import shutil
from pathlib import Path

import numpy as np
import pytest

import evolab
from evolab import lab
from evolab.data.audit.findings import audit
from evolab.data.mirroring import mirroring_keeps_labels
from evolab.learners.bootstrap import bootstrap
from evolab.learners.registry import LEARNERS
from evolab.report.data_rules import GROUPING, MIRRORING, REVISIONS
from evolab.report.record import rounded, to_json
from evolab.study.definition.options import Options
from evolab.study.definition.resolving import resolve_specs
from evolab.study.definition.study_file import read_study
from evolab.study.identity.revisions import BALANCING, GROUP_BOOTSTRAP, PARTS, SEAL, method_of, revisions_of
from evolab.study.identity.sources import versions
from evolab.study.inputs import load_inputs
from evolab.study.protocols.splitting import make_splits
from evolab.study.runner import Run
from tests.learners.networks.test_mirroring import arrows, digits, patches

HERE = Path(__file__).parent
RECORDED = HERE / "recorded.json"
FITS = list(read_study(HERE / "study.toml").study.learners)
LIBRARIES = ", ".join(f"{name} {found[0]}" for name, found in sorted(versions({"torch", "sklearn", "xgboost"}).items()))
TOLERANCE = 2e-3  # of a probability, and of a loss: other processors round otherwise


def hold(name, revisions, found, same):
    recorded = json.loads(RECORDED.read_text())
    entry = recorded.get(name, {"revisions": None})
    if os.environ.get("EVOLAB_RECORD"):
        if entry["revisions"] != revisions:
            entry = recorded[name] = {"revisions": revisions, "results": {}}
        if not any(map(same, entry["results"].values())):
            entry["results"].setdefault(LIBRARIES, rounded(found, 4))
        RECORDED.write_text(to_json(dict(sorted(recorded.items()))) + "\n")
    assert entry["revisions"] == revisions, f"Record {name} at {revisions}: run with EVOLAB_RECORD=1."
    assert any(map(same, entry["results"].values())), f"The results of {name} have changed: raise one of {revisions}."


def test_every_learner_and_part_has_a_fit():
    assert {name.partition("-")[0] for name in FITS} == LEARNERS.keys() | PARTS.keys() - {SEAL, GROUP_BOOTSTRAP}


@pytest.mark.parametrize("name", FITS)
def test_a_seeded_fit_changes_only_with_its_revision(name, project, in_process, tiny_backbone, monkeypatch):
    shutil.copytree(tiny_backbone, "backbone")
    monkeypatch.setattr("evolab.backbones.frozen.has_bfloat16", lambda device: False)
    monkeypatch.setattr("evolab.nets.step.gains_from_bfloat16", lambda module, device: False)
    # The test for mirroring has a revision of its own.
    monkeypatch.setattr("evolab.learners.networks.network.mirroring_keeps_labels", lambda *arguments: True)
    changes = []
    if name.startswith(BALANCING):
        data = evolab.load("fashion_sample", per_class=24, size=16)
        rows = np.concatenate([np.flatnonzero(data.labels == k)[:n] for k, n in ((0, 24), (2, 12), (6, 8))])
        np.savez("uneven.npz", x=data.images[rows], y=data.labels[rows])
        changes = [f"data.name={json.dumps(str(project / 'uneven.npz'))}", "data.per_class=none"]
    file = read_study(HERE / "study.toml", Options(only=[name], set=changes))
    run = Run(file, load_inputs(file), "cpu")
    run.complete(lab.local_pool(file, run.inputs, "cpu", 1))
    trial = run.trials[run.plan.runs["one"][name][0][0].key]
    losses = trial.tables.get("training", {}).get("train_loss", [0])[-1:]
    found = np.r_[trial.probabilities.max(axis=1), trial.probabilities[0], losses]
    revisions = revisions_of(file.study, [method_of(run.specs[name])], run.inputs.audit.imbalanced)
    assert name.partition("-")[0] in revisions
    hold(name, revisions, found, lambda old: np.allclose(old, found, rtol=TOLERANCE, atol=TOLERANCE))


@pytest.mark.parametrize("kind", LEARNERS)
def test_a_default_changes_only_with_its_revision(kind):
    found = rounded(evolab.learner(kind).get_params(deep=False), 4)
    revisions = {kind: LEARNERS[kind].revision}
    hold(f"defaults of {kind}", revisions, found, lambda old: all(found.get(key, old[key]) == old[key] for key in old))


def test_the_seal_changes_only_with_its_revision(project):
    changes = ["sealed=0.2", 'questions=[{ a = "mlp", b = "cnn", primary = true }]']
    file = read_study(HERE / "study.toml", Options(set=changes))
    (protocol,) = make_splits(file.study, load_inputs(file).layout, confirm=True).values()
    found = protocol.splits[0].test.tolist()
    hold(SEAL, revisions_of(file.study, []), found, lambda old: old == found)


def test_the_bootstrap_of_groups_changes_only_with_its_revision():
    file, groups = read_study(HERE / "study.toml"), np.arange(40) // 3
    methods = [method_of(resolve_specs(file)["bagging"])]
    found = bootstrap(np.arange(40) // 25, groups, 1.0, np.random.default_rng(0)).tolist()
    revisions = revisions_of(file.study, methods, units=groups)
    assert revisions.keys() - revisions_of(file.study, methods, units=np.r_[0, np.arange(999)]).keys() == {
        GROUP_BOOTSTRAP
    }
    hold(GROUP_BOOTSTRAP, revisions, found, lambda old: old == found)


def test_the_grouping_changes_only_with_its_revision():
    data = evolab.load("fashion_sample", per_class=20)
    images, rows = np.array(data.images), np.arange(0, 200, 10)
    altered = [images[rows[:10], :, ::-1], (0.8 * images[rows[10:]]).astype(np.uint8)]
    units = audit(evolab.load(np.concatenate([images, *altered]), labels=np.r_[data.labels, data.labels[rows]])).units
    found = (units[rows] == units[200:]).tolist()
    assert len(set(units)) > 190
    hold(GROUPING, {GROUPING: REVISIONS[GROUPING]}, found, lambda old: old == found)


def test_the_mirroring_changes_only_with_its_revision():
    clothes = evolab.load("fashion_sample", per_class=20)
    sets = [arrows(10), arrows(100), arrows(100, (0, 1)), (clothes.images, clothes.labels)]
    sets += [make(each) for make in (digits, patches) for each in (1, 5, 20)]
    found = [mirroring_keeps_labels(images, labels, None) for images, labels in sets]
    hold(MIRRORING, {MIRRORING: REVISIONS[MIRRORING]}, found, lambda old: old == found)
