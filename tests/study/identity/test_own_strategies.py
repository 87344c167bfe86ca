"""A user's strategy and operators in a study file, and in the models that are fitted with them."""

import shutil
import sys
from pathlib import Path

import numpy as np
import pytest

import evolab
from benchmarks.processes import report_bytes
from evolab.folders import cache_folder
from evolab.learners.declaration import Declaration
from evolab.learners.mlp import weight_search
from evolab.study.definition.resolving import resolve_specs
from evolab.study.definition.study_file import read_study
from evolab.study.executors import batching
from evolab.study.identity import sources
from evolab.study.identity.revisions import method_of
from tests.small import write_study
from tests.study.identity.test_keys import changed, keys

CLIMBING = """
from evolab.evolve import Strategy

class Climber(Strategy):
    batchable = True

    def __init__(self, opening, reach=0.1):
        self.best, self.random, self.reach = opening.sample[:, :1].clone(), opening.random, reach
        self.shape = opening.evaluations, self.best.shape[2]
    def ask(self):
        self.candidates = self.best + self.reach * self.random.normal(*self.shape)
        return self.candidates
    def tell(self, losses):
        self.best = self.candidates.take_along_dim(losses.argmin(1)[:, None, None], 1)
"""
SHAKING = "def shake(children):\n    return children.genes + 0.1 * children.noise()\n"
LEARNERS = """
[learners]
plus = { kind = "es_mlp", steps = 2, mu = 8, offspring = 8, evaluations = 80 }
climber = { like = "plus", strategy = "climbing:Climber", options = { reach = 0.3 } }
shaken = { like = "plus", mutation = "shaking:shake" }
"""
SMALL = {"steps": 2, "mu": 8, "offspring": 8, "evaluations": 80, "random_state": 0}


@pytest.fixture(autouse=True)
def study(project, monkeypatch):
    Path("climbing.py").write_text(CLIMBING)
    Path("shaking.py").write_text(SHAKING)
    monkeypatch.syspath_prepend(project)
    yield write_study(LEARNERS, protocol='folds = 2\nlearners = ["plus", "climber", "shaken"]')
    for name in ("climbing", "shaking"):
        sys.modules.pop(name, None)


def methods():
    return {name: method_of(spec) for name, spec in resolve_specs(read_study("s.toml")).items()}


@pytest.mark.parametrize(("module", "learner"), [("climbing.py", "climber"), ("shaking.py", "shaken")])
def test_the_source_is_in_the_key_and_in_the_reports_method_and_goes_to_a_cluster(module, learner, in_process):
    before = keys(), methods()
    Path(module).write_text(Path(module).read_text().replace("0.1", "0.2"))
    assert changed(before[0], keys()) == changed(before[1], methods()) == {learner}
    assert [path.name for path in sources.plugin_paths([resolve_specs(read_study("s.toml"))[learner]])] == [module]


def test_a_built_in_strategys_source_is_in_the_key(project, monkeypatch, in_process):
    copy = Path(shutil.copytree(sources.PACKAGE, project / "copy", ignore=shutil.ignore_patterns("__pycache__")))
    monkeypatch.setattr(sources, "PACKAGE", copy)
    before, file = keys(), copy / "evolve/strategies/comma.py"
    file.write_text(file.read_text().replace("False", "True"))
    assert "plus" in changed(before, keys())


def test_worker_processes_find_the_modules_and_a_batch_changes_nothing(study, monkeypatch):
    alone = report_bytes(evolab.run(study, device="cpu", jobs=1).folder)
    shutil.rmtree(cache_folder("trials"))
    monkeypatch.setattr(batching, "declared", lambda kind: Declaration(batches_on="cpu"))
    handed, head_starts = {}, batching.head_starts
    monkeypatch.setattr("evolab.study.runner.head_starts", lambda *given: handed.update(head_starts(*given)) or handed)
    assert report_bytes(evolab.run(study, device="cpu", jobs=1).folder) == alone
    assert len(handed) == 4  # of plus and climber; shake does not promise to round alike


def test_a_misspelt_option_stops_the_study_before_it_runs(study, in_process):
    with pytest.raises(evolab.InputError, match=r"learners.climber: .*Did you mean 'reach'"):
        evolab.run(study, set={"learners.climber.options": {"raech": 1}})
    assert not in_process


def test_a_strategy_without_a_state_is_fitted_without_checkpoints(stripes, monkeypatch):
    monkeypatch.setattr(weight_search.Checkpoint, "offer", lambda self, part, state: state())
    table = evolab.learner("es_mlp", strategy="climbing:Climber", **SMALL).fit(*stripes).tables_["search"]
    assert table["best_loss"][-1] < table["best_loss"][0]


@pytest.mark.parametrize("by_path", [True, False])
@pytest.mark.parametrize(("role", "path"), [("strategy", "climbing:Climber"), ("mutation", "shaking:shake")])
def test_a_model_asks_for_trust_and_predicts_without_the_module(stripes, role, path, by_path):
    module, name = path.split(":")
    part = path if by_path else getattr(__import__(module), name)
    model = evolab.learner("es_mlp", **SMALL, **{role: part}).fit(*stripes)
    evolab.save_model(model, "model.evolab")
    del sys.modules[module]
    with pytest.raises(evolab.InputError, match=f"--trust {path}"):
        evolab.load_model("model.evolab")
    loaded = evolab.load_model("model.evolab", [path])
    np.testing.assert_array_equal(loaded.predict_proba(stripes[0]), model.predict_proba(stripes[0]))
    assert module not in sys.modules
    np.testing.assert_array_equal(loaded.fit(*stripes).predict_proba(stripes[0]), model.predict_proba(stripes[0]))
