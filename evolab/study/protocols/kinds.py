"""The kinds of protocol, and their settings."""

from evolab.errors import InputError
from evolab.study.definition.schema import Protocol

DEFAULTS: dict[str, dict[str, float]] = {
    "kfold": {"folds": 5, "repeats": 1},
    "fixed": {"seeds": 3},
    "holdout": {"seeds": 3, "test_fraction": 0.2},
    "draws": {"per_class": 10, "draws": 12},
    "duplicated": {"repeats": 10, "test_fraction": 0.2},
}
ROUNDS = {"kfold": "repeats", "fixed": "seeds", "holdout": "seeds", "draws": "draws", "duplicated": "repeats"}
"""The setting that gives each kind more fits. Raising it adds splits and leaves the earlier ones as they are."""
MOST_ROUNDS = {"repeats": 16, "seeds": 48, "draws": 48}  # that evolab runs or advises of its own accord


def kind_and_settings(protocol: Protocol, has_test_split: bool) -> tuple[str, dict[str, float]]:
    """Fill in the defaults. A protocol that names no kind gets the first one that takes all of its settings."""
    given = {key: getattr(protocol, key) for key in ("folds", "repeats", "seeds", "test_fraction", "draws")}
    given["per_class"] = max(protocol.sizes, default=None)
    given = {key: value for key, value in given.items() if value is not None}
    likely = ["fixed", "kfold", "holdout", "draws"] if has_test_split else ["kfold", "holdout", "draws"]
    fitting = [kind for kind in likely if given.keys() <= DEFAULTS[kind].keys()]
    kind = protocol.kind or (fitting[0] if fitting else "kfold")
    known = [*DEFAULTS[kind], "per_class"] if kind == "duplicated" else list(DEFAULTS[kind])
    if foreign := given.keys() - known:
        raise InputError(f"a {kind} protocol takes {' and '.join(known)}, but not {min(foreign)}.")
    if kind != "draws" and len(protocol.sizes) > 1:
        raise InputError('only kind = "draws" takes several values for per_class.')
    return kind, DEFAULTS[kind] | given
