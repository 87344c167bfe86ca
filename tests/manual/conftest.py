"""Shrinks the work under the samples, so that they can run as they are written."""

import socket
import sys
from pathlib import Path

import pytest

from evolab.autostudy import draft
from evolab.backbones import frozen
from evolab.backbones.weights import local_files, locate_weights
from evolab.errors import UnavailableError
from evolab.learners.base import Learner
from evolab.study.protocols.kinds import MOST_ROUNDS
from tests.manual.folder import provide
from tests.manual.reader import Reader

CAPS = {"epochs": 1, "steps": 5, "generations": 3, "n_estimators": 3}
MOST_ROWS = 100


@pytest.fixture
def short_fits(monkeypatch):
    full_fit = Learner.fit

    def fit(self, X, y, groups=None, *rest, **options):
        self.check_parameters()  # a cap must not hide a bad value
        own = self.get_params(deep=False)
        self.set_params(**{name: min(own[name] or cap, cap) for name, cap in CAPS.items() if name in own})
        if groups is None and len(X) == len(y) > MOST_ROWS:
            X, y = X[:MOST_ROWS], y[:MOST_ROWS]
        return full_fit(self, X, y, groups, *rest, **options)

    monkeypatch.setattr(Learner, "fit", fit)


@pytest.fixture
def few_splits(monkeypatch):
    """`compare` makes two folds, and a run that goes on until it is decided adds one repeat at most."""
    monkeypatch.setattr(draft, "FOLDS", 2)
    monkeypatch.setitem(MOST_ROUNDS, "repeats", 2)


@pytest.fixture
def tiny_hub(monkeypatch, tiny_backbone):
    """Gives the tiny backbone in place of a download. A name that timm does not know is still refused."""

    def locate_offline(name):
        local_files(name)  # refuses a path that leads nowhere
        try:
            return locate_weights(name)
        except UnavailableError:
            return locate_weights(tiny_backbone)

    monkeypatch.setattr(frozen, "locate_weights", locate_offline)


@pytest.fixture
def no_network(monkeypatch):
    def refuse(_, address):
        pytest.fail(f"A sample tried to connect to {address}.")

    monkeypatch.setattr(socket.socket, "connect", refuse)


@pytest.fixture
def reader(project, cli, in_process, short_fits, few_splits, tiny_hub, no_network):
    sys.path.insert(0, str(project))  # as in an interactive Python
    yield Reader(cli, provide)
    for module in project.glob("*.py"):
        if Path(getattr(sys.modules.get(module.stem), "__file__", "")) == module:
            del sys.modules[module.stem]
