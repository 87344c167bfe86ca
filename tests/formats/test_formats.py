"""Each folder here holds files as a released format wrote them. They are never rewritten."""

import json
from pathlib import Path

import numpy as np
import pytest

import evolab
from evolab.models import archive
from evolab.report import record
from evolab.report.analysis import analyse
from evolab.study.files import read_study

VERSIONS = sorted(Path(__file__).parent.glob("[0-9]*"))


def test_the_current_formats_have_fixtures():
    assert {str(record.FORMAT), str(archive.FORMAT)} <= {folder.name for folder in VERSIONS}


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_a_stored_model_of_every_learner_predicts_as_it_did(folder):
    model, expected = evolab.load_model(folder / "every_learner.evolab"), np.load(folder / "expected.npz")
    assert model.classes_.tolist() == ["a", "b", "猫"]
    for member, probabilities in zip(model.members_, expected["probabilities"], strict=True):
        # A backbone runs in bfloat16 on some processors.
        tolerance = 0.1 if hasattr(member, "backbone_") else 1e-4
        np.testing.assert_allclose(member.predict_proba(expected["images"]), probabilities, atol=tolerance)


@pytest.mark.parametrize("folder", VERSIONS, ids=lambda folder: folder.name)
def test_a_stored_report_and_its_study_open_whole(folder, cli):
    evidence = record.read_evidence(folder / "report")
    stated = json.loads((folder / "report/results.json").read_text())["protocols"]["cv"]["learners"]
    standings = analyse(evidence).protocols["cv"].standings
    assert standings.keys() == stated.keys()
    for name, standing in standings.items():
        assert standing.accuracy.mean == pytest.approx(stated[name]["accuracy"]["mean"], abs=1e-5)
    assert read_study(folder / "study.toml").study == evidence.study
    assert cli("diff", folder / "report", folder / "report") == (0, "## `report`: unchanged\n")
