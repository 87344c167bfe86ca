"""Learn whether one method really beats another on your images.

    >>> report = evolab.compare("photos/", a="5xcnn", b="cnn", budget="10m")
    >>> print(report.markdown)

`help` on each of these names gives all of its parameters and their defaults:

    compare(path, learners=(), a=None, b=None, budget="5m", ...)
        Find the best learner for some data, or whether `a` beats `b`, and write a report.
    run(study, data=None, only=(), set=(), ...)
        Run a study file, and write its report.
    load(source, ...)
        Read class folders, an archive, a sheet, arrays or a named dataset.
    learner(kind, **parameters)
        Make a scikit-learn classifier of images.
    TrainedModule(module, classes=None, size=None, mean=None, std=None)
        Use a torch module that you have trained, for example in an ensemble.
    save_model(model, path), load_model(path)
        Store a fitted learner, and read it back.
    evaluate(models, source, ...)
        Score one or two saved models on labelled data.
    InputError
        What all of these raise for input that they cannot use.

`evolab.evolve` has the evolution strategies. Your own learners can subclass `evolab.learners.base.Learner`.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from evolab.autostudy.command import compare
    from evolab.data.load import load
    from evolab.errors import InputError
    from evolab.lab import run
    from evolab.learners.networks.trained_module import TrainedModule
    from evolab.learners.registry import learner
    from evolab.models.archive import load_model, save_model
    from evolab.models.evaluation import evaluate

__version__ = "0.4.0"
__all__ = ["InputError", "TrainedModule", "compare", "evaluate", "learner", "load", "load_model", "run", "save_model"]

# Imported on first use, so that `evolab --help` starts at once.
_HOMES = {
    "InputError": "errors",
    "TrainedModule": "learners.networks.trained_module",
    "compare": "autostudy.command",
    "evaluate": "models.evaluation",
    "learner": "learners.registry",
    "load": "data.load",
    "load_model": "models.archive",
    "run": "lab",
    "save_model": "models.archive",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'evolab' has no attribute {name!r}")
    return getattr(import_module(f"evolab.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
