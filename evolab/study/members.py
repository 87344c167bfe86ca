"""What the trial of an ensemble keeps of its members, for the report to score."""

from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from evolab.learners.declaration import Table

if TYPE_CHECKING:
    from evolab.learners.composite import Composite

Combine = Callable[[np.ndarray, np.ndarray], np.ndarray]
MOST_TURNS = 10
EVERY_SIZE = 10  # up to this many members, every size is scored; beyond it, each is half as large again


def member_arrays(votes: np.ndarray, weights: np.ndarray, combine: Combine | None) -> dict[str, np.ndarray]:
    """The "weights" of the voters (members, test images, classes), and what fewer of them would predict.

    "smaller" holds the classes (sizes, turns, test images) that `combine` gives for each of the "sizes". The heaviest
    members come first. Equal ones have no natural order, so each takes a turn at being first.
    """
    arrays = {"weights": weights / weights.sum()}
    if combine is None:
        return arrays
    sizes = [1]
    while (size := sizes[-1] + 1 if sizes[-1] < EVERY_SIZE else sizes[-1] * 3 // 2) < len(votes):
        sizes.append(size)
    turns, order = min(len(votes), MOST_TURNS), np.argsort(-weights, kind="stable")
    orders = [np.roll(order, -(turn * len(votes) // turns)) for turn in range(1 if np.ptp(weights) else turns)]
    smaller = [[combine(votes[o[:n]], weights[o[:n]]).argmax(axis=1) for o in orders] for n in sizes]
    shape = (len(sizes), turns, votes.shape[1])  # the same on every split, whether or not its weights are equal
    return arrays | {"sizes": np.array(sizes), "smaller": np.broadcast_to(np.array(smaller, np.uint16), shape)}


def snapshot_arrays(votes: np.ndarray) -> dict[str, np.ndarray]:
    """The same for a mean of members that have no trials of their own, so that their "votes" are kept too."""
    return member_arrays(votes, np.ones(len(votes)), lambda some, _: some.mean(axis=0)) | {"votes": votes}


def member_table(composite: "Composite", votes: np.ndarray, accuracy: Callable[[np.ndarray], float]) -> Table:
    """How the voters fare alone, and against each other. `accuracy` scores predicted classes."""
    predicted = votes.argmax(axis=2)
    return {
        "member": list(range(1, len(votes) + 1)),
        "weight": composite.member_weights().tolist(),
        "test_accuracy": [accuracy(own) for own in predicted],
        "disagreement": [float((predicted != own).mean(axis=1).sum() / (len(votes) - 1)) for own in predicted],
    }
