import pkgutil
import subprocess
import sys
from dataclasses import replace
from inspect import signature
from pathlib import Path

import msgspec
import numpy as np
import pytest

import evolab
from evolab.learners.declaration import Declaration, LineupPlace, holds
from evolab.learners.ensembles.ensemble import Ensemble
from evolab.learners.registry import ADAPTED, LEARNERS, UNDECLARED, declaration_of, usual_members
from evolab.nets.checkpoint import write
from evolab.nets.monitor import Monitor
from evolab.nets.size import Size
from evolab.study.members import member_table
from tests.small import SMALL, small

PLUGINS = """
from torch import nn

from evolab.learners.base import Learner
from evolab.learners.declaration import Declaration, LineupPlace
from evolab.learners.networks.cnn import CNN
from evolab.nets.size import Size


class Declared(Learner):
    declaration = Declaration(size_parameter="units", compute_parameter="passes", lineup=LineupPlace(25))

    def __init__(self, units=3, passes=2, random_state=None):
        self.units, self.passes, self.random_state = units, passes, random_state

    def planned_size(self, sample_shape, rows, classes):
        return Size(10 * self.units, 0, rows * self.passes)


class Heir(Declared): pass
class Silent(Learner): pass
class Network(CNN): pass
class Module(nn.Sequential): pass
"""


@pytest.fixture
def plugins(project, monkeypatch):
    Path("declaring.py").write_text(PLUGINS)
    monkeypatch.syspath_prepend(project)
    yield
    sys.modules.pop("declaring", None)


def test_reading_the_built_in_declarations_imports_no_heavy_library():
    script = (
        "import sys; from evolab.learners.registry import LEARNERS, declaration_of; [*map(declaration_of, LEARNERS)];"
        "print(sorted({'torch', 'sklearn', 'numpy'} & sys.modules.keys()))"
    )
    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "[]"


@pytest.mark.parametrize("kind", LEARNERS)
def test_a_declaration_is_true_of_its_class(kind):
    declared, maker = declaration_of(kind), pkgutil.resolve_name(LEARNERS[kind].path)
    parameters = signature(maker).parameters
    assert msgspec.json.decode(msgspec.json.encode(declared), type=Declaration) == declared
    assert declared.needs_images == (maker.needs_images is True)
    assert (declared.members is not None) == issubclass(maker, Ensemble)
    assert (declared.batches_on is not None) == hasattr(maker, "batchable_search")
    if declared.size_parameter or declared.compute_parameter:
        assert callable(maker.planned_size)
    assert (declared.backbone is not None) == bool({"features", "backbone"} & parameters.keys())

    named = {declared.size_parameter, declared.compute_parameter, declared.budget_parameter} - {None}
    named.update(*declared.tests_mirroring, declared.space or (), *declared.space_suits)
    if use := declared.backbone:
        named.update([use.parameter, use.side_parameter], *use.cached)
        assert parameters[use.parameter].default in ([use.default] if use.default else ["pixels", "pooled"])
    if declared.lineup:
        named.update(declared.lineup.parameters, declared.lineup.image_parameters)
    assert named <= parameters.keys()


@pytest.mark.parametrize("kind", ["mlp", "random_forest", "xgboost", "cnn", "transfer"])
def test_a_learner_that_declares_no_torch_fits_without_it(kind, tiny_backbone):
    parameters = SMALL[kind] | ({"backbone": tiny_backbone} if kind == "transfer" else {})
    script = (
        "import sys, evolab, numpy as np; images = np.arange(30 * 48).reshape(30, 4, 4, 3) % 251;"
        f"evolab.learner({kind!r}, **{parameters!r}).fit(images, np.arange(30) % 2); print('torch' in sys.modules)"
    )
    imported = subprocess.check_output([sys.executable, "-c", script], text=True)
    assert imported.strip() == str(declaration_of(kind).uses_torch)


@pytest.mark.parametrize("kind", LEARNERS)
def test_every_table_that_a_fit_leaves_is_declared_with_columns_that_it_has(kind, stripes, tiny_backbone):
    images, labels = stripes
    monitor = Monitor(images[:6], lambda _: {"test_accuracy": 0.5, "test_loss": 1.0})
    model = small(kind, tiny_backbone).fit(images, labels, monitor=monitor)
    tables, declared = dict(model.tables_), declaration_of(kind).tables
    if isinstance(model, Ensemble) and len(model.weights_) > 1:
        tables["members"] = member_table(model, np.full((len(model.weights_), 6, 3), 1 / 3), lambda _: 0.5)
    if kind == "tuned":
        declared += declaration_of("random_forest").tables
    assert tables.keys() - {"input"} <= {table.name for table in declared}
    for table in declared:
        assert table.caption or table.plot
        if table.name in tables and table.plot and table.plot.x:
            assert {axis.column for axis in (table.plot.x, *table.plot.panels)} <= tables[table.name].keys()


@pytest.mark.parametrize(
    ("parameters", "cached", "mirrors"),
    [
        ({}, True, False),
        ({"head": "logistic", "augment": False}, True, False),
        ({"head": "paper"}, False, True),
        ({"head": "paper", "augment": False}, True, False),
        ({"head": "fine_tune", "augment": True}, False, True),
        ({"head": "fine_tune", "augment": False}, False, False),
    ],
)
def test_conditions_go_by_the_parameters_that_are_given(parameters, cached, mirrors):
    declared = declaration_of("transfer")
    assert holds(declared.backbone.cached, parameters) == cached
    assert holds(declared.tests_mirroring, parameters) == mirrors


def test_a_fit_takes_its_search_from_a_batch_without_searching_again(stripes, tmp_path, monkeypatch):
    models = [small("es_mlp").set_params(random_state=seed, device="cpu") for seed in (0, 1)]
    alone = models[1].fit(*stripes).predict_proba(stripes[0])
    searches = [model.batchable_search(*stripes) for model in models]
    assert searches[0].company == searches[1].company is not None
    write(tmp_path / "checkpoint", searches[0].checkpoints_together(searches)[1])
    monkeypatch.delattr(type(searches[0]), "opened")
    monitor = Monitor(stripes[0][:1], lambda _: {}, tmp_path / "checkpoint")
    np.testing.assert_array_equal(models[1].fit(*stripes, monitor=monitor).predict_proba(stripes[0]), alone)


def test_the_line_up_and_the_usual_members():
    places = {kind: declaration_of(kind).lineup for kind in LEARNERS if declaration_of(kind).lineup}
    order = sorted(places, key=lambda kind: places[kind].order)
    assert order == ["transfer", "random_forest", "es_mlp", "cnn", "xgboost", "greedy_ensemble"]
    assert usual_members("bagging", images=True) == [(5, "cnn")]
    assert usual_members("stacking", images=False) == [(1, "mlp"), (1, "random_forest"), (1, "xgboost")]


def test_a_plug_in_declares_or_inherits_what_a_built_in_does(plugins, project):
    info = project / "declaring-1.dist-info"
    info.mkdir()
    (info / "METADATA").write_text("Name: declaring\nVersion: 1")
    (info / "entry_points.txt").write_text("[evolab.learners]\nmine = declaring:Declared")
    for kind in ("mine", "declaring:Declared", "declaring.Heir"):
        assert declaration_of(kind).lineup == LineupPlace(25)
    for kind in ("declaring:Network", "declaring:Module"):
        assert declaration_of(kind) == replace(declaration_of("cnn"), lineup=None)
    assert declaration_of("declaring:Silent") == UNDECLARED
    assert declaration_of("sklearn.svm:SVC") == ADAPTED


def test_a_plug_in_is_matched_by_the_parameters_that_it_declares(plugins):
    target, data = Size(1234, 0, 700), ((8, 8, 3), 100, 3)
    model = evolab.learner("declaring:Declared")
    assert model.matching(target, "parameters", *data) == {"units": 123}
    assert model.matching(target, "compute", *data) == {"passes": 7}
    with pytest.raises(evolab.InputError, match="declares no parameter"):
        evolab.learner("declaring:Silent").matching(target, "compute", *data)


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("declaration = {}", "must be a Declaration, not a dict"),
        ("declaration = Declaration(size_param='units')", "Cannot import .* 'size_param'"),
        ("declaration = Declaration(lineup=True)", "must be a LineupPlace"),
        ("declaration = Declaration(budget_parameter='pases')", "declaration of Mine 'pases'. Did you mean 'passes'"),
        ("declaration = Declaration(size_parameter='passes')", "must define planned_size"),
        ("declaration = Declaration(needs_images=True)", "needs images"),
        ("def _predict_proba(self, samples): return samples[:, 0]", r"_predict_proba must return .* \(4, 2\)"),
        ("def _predict_proba(self, samples): return samples - 1", "_predict_proba returned negative numbers"),
    ],
)
def test_a_plug_ins_mistake_is_named(plugins, body, message):
    mine = "class Mine(Learner):\n    __init__ = Declared.__init__\n    def _fit(self, training): pass\n"
    Path("declaring.py").write_text(f"{PLUGINS}{mine}    {body}\n")
    table = np.eye(4)[:, :2]
    with pytest.raises(evolab.InputError, match=message):
        evolab.learner("declaring:Mine").fit(table, [0, 1, 0, 1]).predict(table)
