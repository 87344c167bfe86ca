import sys
from pathlib import Path

import pytest

from evolab.learners.registry import ADAPTED, UNDECLARED, declaration_of
from evolab.study.definition.declarations import declared

PLUGINS = """
import torch.nn as layers
from sklearn.svm import SVC

from evolab.learners.base import Learner as Base
from evolab.learners.mlp.mlp import MLP

raise RuntimeError("This module must not be imported.")

class Classifier(SVC): pass
class WithFeatures(SVC):
    def __init__(self, features=3): pass
class Heir(WithFeatures): pass
class Silent(Base): pass
class Perceptron(MLP): pass
class Block(layers.Sequential): pass
class Network(Block): pass
"""


@pytest.fixture(autouse=True)
def plugins(project):
    Path("unread.py").write_text(PLUGINS)
    sys.path.append(str(project))


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("Classifier", ADAPTED),
        ("WithFeatures", UNDECLARED),
        ("Heir", UNDECLARED),
        ("Silent", UNDECLARED),
        ("Perceptron", declaration_of("mlp")),
    ],
)
def test_the_base_classes_in_the_source_decide(name, expected):
    assert declared(f"unread:{name}") == expected


def test_a_torch_module_is_declared_as_the_network_that_trains_it():
    own = declared("unread:Network")
    assert (own.tables, own.budget_parameter) == (declaration_of("cnn").tables, "epochs")
    assert (own.lineup, own.size_parameter) == (None, None)
