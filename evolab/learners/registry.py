"""Learners by name. Nothing is imported until it is asked for."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass
from importlib.metadata import entry_points
from inspect import Parameter, signature
from typing import Any

from evolab.errors import InputError, unknown

ENTRY_POINT_GROUP = "evolab.learners"


@dataclass(frozen=True)
class Entry:
    path: str
    description: str
    ensemble: bool = False
    revision: int = 1  # goes up when a built-in learner's results change, which makes its reports out of date


def _own(path: str, description: str, ensemble: bool = False, revision: int = 1) -> Entry:
    return Entry(f"evolab.learners.{path}", description, ensemble, revision)


LEARNERS = {
    "mlp": _own("mlp:MLP", "multilayer perceptron on pooled pixels"),
    "es_mlp": _own("es_mlp:EvolvedMLP", "the same, from evolved starting weights"),
    "random_forest": _own("forest:RandomForest", "random forest with a grid search"),
    "xgboost": _own("boosted_trees:XGBoost", "boosted trees with early stopping"),
    "cnn": _own("cnn:CNN", "convolutional network, trained from scratch"),
    "resnet_boosting": _own("resnet_boosting:ResNetBoosting", "ResNet with a head on each stage"),
    "transfer": _own("transfer:Transfer", "a new head on a pretrained backbone"),
    "tuned": _own("tuned:Tuned", "any learner, with a grid, random or genetic search"),
    "voting": _own("voting:Voting", "soft, hard or weighted vote", ensemble=True),
    "bagging": _own("bagging:Bagging", "vote of members fitted on bootstrap samples", ensemble=True),
    "snapshot": _own("snapshot:Snapshot", "vote of one network's learning-rate cycles", ensemble=True),
    "stacking": _own("stacking:Stacking", "logistic regression on the members' predictions", ensemble=True),
    "greedy_ensemble": _own("greedy:GreedyEnsemble", "forward selection with replacement", ensemble=True),
    "evolved_ensemble": _own("evolved_ensemble:EvolvedEnsemble", "NSGA-II over loss and cost", ensemble=True),
}
ADAPTER = "evolab.learners.adapter:Adapter"


def plugins() -> dict[str, Entry]:
    """Learners that installed packages register."""
    found: dict[str, Entry] = {}
    for point in entry_points(group=ENTRY_POINT_GROUP):
        if point.name in LEARNERS or point.name in found:
            raise InputError(f"Two learners are registered as {point.name!r}; rename or uninstall {point.value}.")
        found[point.name] = Entry(point.value, f"plug-in {point.value}")
    return found


def lookup(kind: str) -> Entry:
    """`kind` is a registered name or an import path such as "sklearn.svm:SVC"."""
    if kind in LEARNERS:
        return LEARNERS[kind]
    if ":" in kind:
        return Entry(kind, "plug-in")
    if "." in kind:
        return Entry(":".join(kind.rsplit(".", 1)), "plug-in")
    registered = plugins()
    if kind not in registered:
        raise unknown("learner", kind, [*LEARNERS, *registered])
    return registered[kind]


def learner(kind: str, /, **parameters: Any) -> Any:
    """A new scikit-learn classifier of images, such as `learner("es_mlp", generations=200)`."""
    from evolab.learners.base import Learner

    path = lookup(kind).path
    try:
        maker = pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError, SyntaxError) as error:
        raise InputError(f"Cannot import the learner {kind!r}: {error}") from error
    ancestors = getattr(maker, "__mro__", ())
    if Learner in ancestors:
        return _make(maker, kind, parameters)
    if any(ancestor.__module__ == "torch.nn.modules.module" for ancestor in ancestors):
        return learner("cnn", architecture=path, **parameters)
    # The adapter seeds the classifier, and makes its table unless the classifier has parameters of those names.
    adapted = {"random_state"} | ({"features", "size"} - _accepted(maker, kind).keys())
    own = {name: parameters.pop(name) for name in adapted if name in parameters}
    classifier = _make(maker, kind, parameters)
    if hasattr(classifier, "__sklearn_tags__") and classifier.__sklearn_tags__().estimator_type == "regressor":
        raise InputError(f"{kind!r} is a regressor, and evolab compares classifiers.")
    if not (hasattr(classifier, "fit") and (hasattr(classifier, "predict") or hasattr(classifier, "predict_proba"))):
        raise InputError(f"{kind!r} is neither a scikit-learn classifier nor a torch module.")
    return pkgutil.resolve_name(ADAPTER)(classifier, **own)


def _accepted(maker: Any, kind: str) -> Mapping[str, Parameter]:
    if not callable(maker):
        raise InputError(f"{kind!r} is not a class. Write the import path as 'package.module:Class'.")
    return signature(maker).parameters


def _make(maker: Any, kind: str, parameters: dict[str, Any]) -> Any:
    accepted = _accepted(maker, kind)
    if all(parameter.kind is not Parameter.VAR_KEYWORD for parameter in accepted.values()):
        for name in parameters.keys() - accepted.keys():
            raise unknown(f"{kind} parameter", name, accepted)
    try:
        return maker(**parameters)
    except TypeError as error:
        raise InputError(f"Cannot make {kind!r}: {error}") from error
