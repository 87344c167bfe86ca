"""How the members of an ensemble fare on the test images."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from evolab.learners.declaration import Table

if TYPE_CHECKING:
    from evolab.learners.composite import Composite


def member_tables(
    composite: "Composite", votes: np.ndarray, accuracy: Callable[[np.ndarray], float]
) -> dict[str, Table]:
    """The voters (members, test images, classes) alone, against each other and in growing numbers."""
    if len(votes) == 1:
        return {}
    predicted, weights = votes.argmax(axis=2), composite.weights_
    members: Table = {
        "member": list(range(1, len(votes) + 1)),
        "weight": composite.member_weights().tolist(),
        "test_accuracy": [accuracy(own) for own in votes],
        "disagreement": [float((predicted != own).mean(axis=1).sum() / (len(votes) - 1)) for own in predicted],
    }
    if not composite.combines_subsets:
        return {"members": members}
    order = np.argsort(-weights, kind="stable")
    # Equal members have no natural order, so each takes a turn at being first.
    orders = [np.roll(order, -start) for start in range(1 if np.ptp(weights) else min(len(order), 10))]
    counts = list(range(1, len(order) + 1))
    curve = [
        float(np.mean([accuracy(composite.combine(votes[o[:n]], weights[o[:n]])) for o in orders])) for n in counts
    ]
    return {"members": members, "ensemble_size": {"members": counts, "test_accuracy": curve}}
