"""Learners by name. Nothing is imported until it is asked for."""

import pkgutil
from collections.abc import Mapping
from dataclasses import dataclass, replace
from importlib.metadata import entry_points
from inspect import Parameter, signature
from typing import Any

from evolab.backbones.pretraining import DEFAULT_BACKBONE
from evolab.errors import InputError, unknown
from evolab.learners import result_tables as shown
from evolab.learners.declaration import ALWAYS, BackboneUse, Declaration, LineupPlace, When
from evolab.parameters import check_choice

ENTRY_POINT_GROUP = "evolab.learners"
_LEARNER, _TORCH_MODULE = "evolab.learners.base:Learner", "torch.nn.modules.module:Module"


@dataclass(frozen=True)
class Registration:
    """Where a learner's class is, and for a built-in learner, what it declares."""

    path: str
    description: str
    declaration: Declaration | None = None  # a plug-in's is in its class; `declaration_of` reads both
    revision: int = 1  # goes up when a built-in learner's results change, which makes its reports out of date


def _own(path: str, description: str, declaration: Declaration, revision: int = 1) -> Registration:
    return Registration(f"evolab.learners.{path}", description, declaration, revision)


_FEATURES, _ON_BACKBONE = BackboneUse("features"), {"features": DEFAULT_BACKBONE}
_MLP = Declaration(uses_torch=True, backbone=_FEATURES, tables=(shown.STEPS,))
_ES_MLP = replace(
    _MLP, batches_on="cuda", lineup=LineupPlace(30, image_parameters=_ON_BACKBONE), tables=(shown.SEARCH, shown.STEPS)
)
_EVOLVED_NETWORK = replace(_MLP, compute_parameter="generations", tables=(shown.SEARCH, shown.GENERATIONS))
_SEARCHED = (shown.TUNING, shown.GRID)
_TUNED = Declaration(tables=(*_SEARCHED, shown.ENSEMBLE_SIZE, shown.MEMBERS))
_TREES = Declaration(backbone=_FEATURES, tables=(*_SEARCHED, shown.IMPORTANCE))
_FOREST = replace(_TREES, lineup=LineupPlace(20))
_XGBOOST = replace(_TREES, lineup=LineupPlace(50, image_parameters=_ON_BACKBONE))
_NETWORK = Declaration(
    uses_torch=True,
    needs_images=True,
    size_parameter="width",
    compute_parameter="epochs",
    budget_parameter="epochs",
    tests_mirroring=({"flip": (None,)},),
)
_CNN = replace(
    _NETWORK,
    lineup=LineupPlace(40),
    tables=(shown.EPOCHS,),
    # A search starts from the first value of each list and the middle of each range, which are about the defaults.
    space={
        "width": {"low": 16, "high": 64, "log": True},
        "depth": [4, 5, 6],
        "learning_rate": {"low": 0.001, "high": 0.025, "log": True},
        "weight_decay": {"low": 0.01, "high": 0.25, "log": True},
        "batch_size": {"low": 32, "high": 128, "log": True},
        "label_smoothing": {"low": 0.0, "high": 0.2},
        "shift": {"low": 0, "high": 4},
        "jitter": [0.0, 0.2],
    },
    space_suits=({"architecture": (None,), "recipe": (None,)},),
)
_STAGED = replace(_NETWORK, tables=(shown.EPOCHS, shown.EARLY_EXIT, shown.HEADS))
_FROZEN_HEADS: When = ({"head": (None, "logistic")}, {"head": ("paper",), "augment": (False,)})
_TRANSFER = Declaration(
    uses_torch=True,
    needs_images=True,
    backbone=BackboneUse("backbone", DEFAULT_BACKBONE, cached=_FROZEN_HEADS),
    lineup=LineupPlace(10),
    tables=(shown.EPOCHS, shown.BACKBONE),
    tests_mirroring=({"head": ("paper", "fine_tune"), "augment": (None, True)},),
)
_VOTING = Declaration(members="replicas", tables=(shown.ENSEMBLE_SIZE, shown.MEMBERS))
_SOFT: When = ({"vote": (None, "soft", "weighted")},)
_BAGGING = replace(_VOTING, tables=(*_VOTING.tables, shown.OUT_OF_BAG), bootstraps=True)
_SNAPSHOT = Declaration(members="replicas")
_CALIBRATED = Declaration(members="replicas", tables=(shown.TEMPERATURE, shown.MEMBERS))
_STACKING = Declaration(members="mixed", tables=(shown.MEMBERS,))
_GREEDY = replace(
    _VOTING, members="mixed", soft_vote=ALWAYS, lineup=LineupPlace(100, "ensemble", {"validation_fraction": 0.25})
)
_EVOLVED = Declaration(members="mixed", soft_vote=ALWAYS, tables=(*_VOTING.tables, shown.PARETO))
_CASCADE = Declaration(members="replicas", tables=(shown.MEMBERS, shown.STAGES))
_DISTILLED = Declaration(members="taught", needs_images=True)

LEARNERS = {
    "mlp": _own("mlp.mlp:MLP", "multilayer perceptron on pooled pixels", _MLP),
    "es_mlp": _own("mlp.es_mlp:EvolvedMLP", "the same, from evolved starting weights", _ES_MLP, revision=2),
    "neuroevolution": _own(
        "neuroevolution.evolved_network:EvolvedNetwork", "any network, with all its weights evolved", _EVOLVED_NETWORK
    ),
    "random_forest": _own("trees.forest:RandomForest", "random forest with a grid search", _FOREST),
    "xgboost": _own("trees.boosted_trees:XGBoost", "boosted trees with early stopping", _XGBOOST),
    "cnn": _own("networks.cnn:CNN", "convolutional network, trained from scratch", _CNN),
    "resnet_boosting": _own("networks.resnet_boosting:ResNetBoosting", "ResNet with a head on each stage", _STAGED),
    "transfer": _own("networks.transfer:Transfer", "a new head on a pretrained backbone", _TRANSFER),
    "tuned": _own("tuning.tuned:Tuned", "a search for any learner's best setting or ensemble", _TUNED, revision=2),
    "voting": _own("ensembles.voting:Voting", "soft, hard or weighted vote", replace(_VOTING, soft_vote=_SOFT)),
    "bagging": _own("ensembles.bagging:Bagging", "vote of members fitted on bootstrap samples", _BAGGING),
    "snapshot": _own("ensembles.snapshot:Snapshot", "vote of one network's learning-rate cycles", _SNAPSHOT),
    "calibrated": _own("ensembles.calibrated:Calibrated", "any learner with temperature scaling", _CALIBRATED),
    "stacking": _own("ensembles.stacking:Stacking", "logistic regression on the members' predictions", _STACKING),
    "greedy_ensemble": _own(
        "ensembles.greedy:GreedyEnsemble", "forward selection with replacement", _GREEDY, revision=2
    ),
    "evolved_ensemble": _own("ensembles.evolved:EvolvedEnsemble", "NSGA-II over score and cost", _EVOLVED, revision=2),
    "cascade": _own("ensembles.cascade:Cascade", "members in order of cost, until the answer is sure", _CASCADE),
    "distilled": _own("ensembles.distilled:Distilled", "one network that learns from an ensemble", _DISTILLED),
}
ADAPTER = "evolab.learners.adapter:Adapter"
TRAINED_MODULE = "evolab.learners.networks.trained_module:TrainedModule"
# What holds for a plug-in that declares nothing: a `Learner`, and a classifier that the adapter feeds.
UNDECLARED = Declaration(path_parameters=("path", "backbone"))
ADAPTED = replace(UNDECLARED, backbone=_FEATURES)

# The learners that play a part which the user does not name.
TUNER = "tuned"  # carries out a study's `tune` table
MODULE_TRAINER = "cnn"  # trains a plug-in that is a torch module
PLAIN_VOTE = "voting"  # joins "cnn+xgboost"


def usual_members(kind: str, images: bool) -> list[tuple[int, str]]:
    """How many of which learners the ensemble `kind` gets when it is named without members."""
    network = "cnn" if images else "mlp"
    if declaration_of(kind).members == "replicas":
        return [(5, network)]
    if declaration_of(kind).members == "taught":
        return [(5, network), (1, network)]
    return [(1, network), (1, "random_forest"), (1, "xgboost")]


def plugins() -> dict[str, Registration]:
    """Learners that installed packages register."""
    found: dict[str, Registration] = {}
    for point in entry_points(group=ENTRY_POINT_GROUP):
        if point.name in LEARNERS or point.name in found:
            raise InputError(f"Two learners are registered as {point.name!r}; rename or uninstall {point.value}.")
        found[point.name] = Registration(point.value, f"plug-in {point.value}")
    return found


def lookup(kind: str) -> Registration:
    """`kind` is a registered name or an import path such as "sklearn.svm:SVC"."""
    if kind in LEARNERS:
        return LEARNERS[kind]
    if ":" in kind:
        return Registration(kind, "plug-in")
    if "." in kind:
        return Registration(":".join(kind.rsplit(".", 1)), "plug-in")
    registered = plugins()
    if kind not in registered:
        raise unknown("learner", kind, [*LEARNERS, *registered])
    return registered[kind]


def declaration_of(kind: str) -> Declaration:
    """What the learner `kind` declares. This imports a plug-in, but never a built-in learner."""
    return lookup(kind).declaration or declared_by(_maker(kind))


def declared_by(maker: Any) -> Declaration:
    """A class's own or inherited `declaration`. A subclass of a built-in learner inherits all but its line-up place."""
    built_in = {registration.path: name for name, registration in LEARNERS.items()} | {_TORCH_MODULE: MODULE_TRAINER}
    for ancestor in getattr(maker, "__mro__", ()):
        if isinstance(vars(ancestor).get("declaration"), Declaration):
            return ancestor.declaration
        if _path_of(ancestor) in built_in:
            return replace(declaration_of(built_in[_path_of(ancestor)]), lineup=None)
    return UNDECLARED if _descends_from(maker, _LEARNER) else ADAPTED


def learner(kind: str, /, **parameters: Any) -> Any:
    """Make a scikit-learn classifier of images, such as `learner("es_mlp", generations=200)`.

    `help(evolab.learner("cnn"))` describes the parameters of one learner, and `evolab list` names all learners.

    Parameters:
        kind: The name of a built-in learner or of an installed plug-in, or the import path "package.module:Class" of
            a `Learner`, a scikit-learn classifier or a torch module.
        **parameters: The parameters of that learner. A scikit-learn classifier also takes `features`, `size` and
            `random_state`, and a torch module takes the parameters of "cnn" besides its own.

    Raises:
        InputError: The learner or the name of a parameter is unknown. Values are checked by `fit`.
    """
    maker = _maker(kind)
    if _descends_from(maker, _LEARNER):
        maker.check_contract()
        if kind == MODULE_TRAINER:  # only the learner knows which arguments its module takes
            return maker().set_params(**parameters)
        return _make(maker, kind, parameters)
    if _descends_from(maker, _TORCH_MODULE):
        return learner(MODULE_TRAINER, architecture=lookup(kind).path, **parameters)
    # The adapter seeds the classifier, and makes its table unless the classifier has parameters of those names.
    adapted = {"random_state"} | ({"features", "size"} - _accepted(maker, kind).keys())
    own = {name: parameters.pop(name) for name in adapted if name in parameters}
    classifier = _make(maker, kind, parameters)
    if hasattr(classifier, "__sklearn_tags__") and classifier.__sklearn_tags__().estimator_type == "regressor":
        raise InputError(f"{kind!r} is a regressor, and evolab compares classifiers.")
    if not (hasattr(classifier, "fit") and (hasattr(classifier, "predict") or hasattr(classifier, "predict_proba"))):
        raise InputError(f"{kind!r} is neither a scikit-learn classifier nor a torch module.")
    return pkgutil.resolve_name(ADAPTER)(classifier, **own)


def is_torch_module(value: object) -> bool:
    """Whether `value` is an instance of torch.nn.Module. This does not import torch."""
    return _descends_from(type(value), _TORCH_MODULE)


def _maker(kind: str) -> Any:
    path = lookup(kind).path
    try:
        return pkgutil.resolve_name(path)
    except (ImportError, AttributeError, ValueError, TypeError, SyntaxError) as error:
        raise InputError(f"Cannot import the learner {kind!r}: {error}") from error


def _path_of(ancestor: type) -> str:
    return f"{ancestor.__module__}:{ancestor.__name__}"


def _descends_from(maker: Any, path: str) -> bool:
    """Going by the path spares importing the class, and with it torch."""
    return path in map(_path_of, getattr(maker, "__mro__", ()))


def _accepted(maker: Any, kind: str) -> Mapping[str, Parameter]:
    if not callable(maker):
        raise InputError(f"{kind!r} is not a class. Write the import path as 'package.module:Class'.")
    return signature(maker).parameters


def _make(maker: Any, kind: str, parameters: dict[str, Any]) -> Any:
    accepted = _accepted(maker, kind)
    if all(parameter.kind is not Parameter.VAR_KEYWORD for parameter in accepted.values()):
        for name in parameters:
            check_choice(f"{kind} parameter", name, accepted)
    try:
        return maker(**parameters)
    except TypeError as error:
        raise InputError(f"Cannot make {kind!r}: {error}") from error
