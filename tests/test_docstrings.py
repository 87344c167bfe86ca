"""`help()` must be enough: docstrings list the real parameters, with their real defaults."""

import inspect
import pkgutil
import re

import pytest

import evolab
from evolab import evolve
from evolab.learners import declaration
from evolab.learners.base import Learner
from evolab.learners.registry import ADAPTER, LEARNERS

DOCUMENTED = [
    *(pkgutil.resolve_name(path) for path in (ADAPTER, *(registration.path for registration in LEARNERS.values()))),
    *(Learner, Learner.fit, evolab.run, evolab.compare, evolab.TrainedModule),
    *(evolab.load, evolab.learner, evolab.save_model, evolab.load_model),
    *(evolve.minimize, evolve.Search, evolve.Settings),
    *(declaration.Declaration, declaration.ResultTable, declaration.Plot, declaration.Axis, declaration.BackboneUse),
]


@pytest.mark.parametrize("subject", DOCUMENTED, ids=lambda subject: subject.__qualname__)
def test_a_docstring_gives_each_parameter_with_its_default(subject):
    section = inspect.cleandoc(subject.__doc__).partition("\nParameters:\n")[2].partition("\n\n")[0]
    listed = re.findall(r"^    \**(\w+)(?: \(default (.*?)\))?: \S", section, re.MULTILINE)
    parameters = [parameter for parameter in inspect.signature(subject).parameters.values() if parameter.name != "self"]
    assert sorted(listed) == sorted((p.name, "" if p.default is p.empty else repr(p.default)) for p in parameters)
