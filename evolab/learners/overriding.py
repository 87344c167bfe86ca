"""Changing a learner's parameters by the names that its user knows."""

from typing import Any

from evolab.errors import unknown

ADAPTED = "classifier__"  # in front of the parameters of a scikit-learn classifier inside its adapter


def with_settings(model: Any, settings: dict[str, Any]) -> Any:
    """`model`, changed in place."""
    for name, value in settings.items():
        known = model.get_params()
        path = ADAPTED + name if ADAPTED + name in known else name
        if path not in known:
            raise unknown("parameter to tune", name, [key.removeprefix(ADAPTED) for key in known])
        model.set_params(**{path: value})
    return model
