import shutil
from pathlib import Path

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from evolab.study.definition.options import Options
from evolab.study.definition.study_file import read_study
from evolab.study.identity import sources
from evolab.study.inputs import load_inputs
from evolab.study.runner import Run
from tests.small import write_study

OTHERS = """
[learners.cnn]
[learners.xgboost]
[learners.vote]
kind = "voting"
members = ["cnn", "forest"]
"""
PLUGIN = "from sklearn.naive_bayes import GaussianNB\nfrom helper_module import X\nclass Mine(GaussianNB): pass\n"


def keys(device="cpu", **options):
    file = read_study("s.toml", Options(**options))
    run = Run(file, load_inputs(file), device)
    return {name: [runs[0].key for runs in splits] for name, splits in run.plan.runs["cv"].items()}


def changed(before, after):
    return {name for name in before if before[name] != after[name]}


@pytest.fixture
def before(project):
    write_study(OTHERS)
    return keys()


def test_a_parameter_reruns_its_learner_and_that_learners_ensembles(before):
    assert changed(before, keys(set=["learners.forest.n_estimators=5"])) == {"forest", "vote"}


def test_seed_and_threads_rerun_all_and_the_device_only_networks(before):
    assert changed(before, keys(seed=1)) == changed(before, keys(set=["threads=2"])) == set(before)
    assert changed(before, keys("cuda")) == {"cnn", "vote"}


def test_ids_titles_and_order_are_no_part_of_a_key(before):
    Path("s.toml").write_text("title = 'x'\n" + Path("s.toml").read_text().replace("learners.stump", "learners.other"))
    assert keys()["other"] == before["stump"]


def test_a_library_version_reruns_those_that_use_it(before, monkeypatch):
    real = sources._versions
    monkeypatch.setattr(sources, "_versions", lambda name: ["99"] if name == "xgboost" else real(name))
    assert changed(before, keys()) == {"xgboost"}


def test_editing_one_learner_reruns_it_alone_and_comments_rerun_nothing(before, project, monkeypatch):
    copy = Path(shutil.copytree(sources.PACKAGE, project / "copy", ignore=shutil.ignore_patterns("__pycache__")))
    monkeypatch.setattr(sources, "PACKAGE", copy)
    small = copy / "nets/architectures/small.py"
    small.write_text(small.read_text().replace('"""The', '"""Reworded').replace("width = ", "# Why.\n    width  =  "))
    (copy / "report/markup.py").write_text("CHANGED = 1")
    assert not changed(before, keys())
    small.write_text(small.read_text().replace("4 * width", "8 * width"))
    assert changed(before, keys()) == {"cnn", "vote"}


def test_a_plug_in_and_the_modules_that_it_imports_are_in_its_key(project):
    Path("keyed_plugin.py").write_text(PLUGIN)
    Path("helper_module.py").write_text("X = 1")
    write_study("[learners.mine]\nkind = 'keyed_plugin:Mine'")
    before = keys()
    Path("helper_module.py").write_text("X = 2")
    assert changed(before, keys()) == {"mine"}


def test_a_local_weights_file_is_in_the_key(project):
    Path("resnet18.safetensors").write_bytes(b"1")
    write_study("features = 'resnet18.safetensors'")
    before = keys()
    Path("resnet18.safetensors").write_bytes(b"2")
    assert changed(before, keys()) == {"stump"}


@settings(max_examples=8, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(st.integers(0, 59), st.integers(0, 15), st.booleans())
def test_one_pixel_or_label_changes_every_trial_that_reads_it(project, stripes, row, place, pixel):
    images, labels = (array.copy() for array in stripes)
    write_study()
    np.savez("data.npz", x=images, y=labels)
    before = keys()
    if pixel:
        images[row, place, place, 0] ^= 1
    else:
        labels[row] = (labels[row] + 1) % 3
    np.savez("data.npz", x=images, y=labels)
    assert not set(before["forest"]) & set(keys()["forest"])


def test_a_pixel_that_no_trial_reads_changes_none(project, stripes):
    images, labels = stripes[0].copy(), stripes[1]
    write_study()
    found = []
    for _ in range(2):
        np.savez("data.npz", x_train=images[:45], y_train=labels[:45], x_test=images[45:], y_test=labels[45:])
        found.append(keys())
        images[50, 0, 0, 0] ^= 1
    assert found[0] == found[1]
