"""An ensemble's Brier loss as bias + variance - diversity (Wood et al. 2023), and the ceiling of its members.

The Brier loss is the squared distance from the probabilities to the true class. Its split is exact for an arithmetic
mean of the members, which is what a vote takes. That of log loss would need their normalised geometric mean.
"""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class Ballot:
    """What one fit of an ensemble, and each of its members, predicted."""

    rows: np.ndarray  # (images,), the test rows
    votes: Sequence[np.ndarray]  # for each member, (images, classes)
    weights: np.ndarray  # (members,), with a sum of 1
    answer: np.ndarray  # (images, classes), the ensemble's own probabilities


@dataclass(frozen=True)
class LossSplit:
    """The parts of a mean Brier loss: `loss` = `members` - `diversity` + `remainder`."""

    loss: float
    members: float  # their weighted mean loss, which is bias + variance
    variance: float | None  # None unless every image was tested by several fits
    diversity: float
    remainder: float  # what the ensemble loses by answering with something other than the weighted mean

    @property
    def bias(self) -> float | None:
        """The loss of a member's mean prediction over endlessly many fits. It includes the noise of the labels."""
        return None if self.variance is None else self.members - self.variance


def split_loss(splits: Sequence[Sequence[Ballot]], labels: np.ndarray, row_weights: np.ndarray) -> LossSplit:
    """From each split's fits. `labels` and `row_weights` have an entry for every row of the data."""
    ballots = [ballot for fits in splits for ballot in fits]
    total = sum(row_weights[ballot.rows].sum() for ballot in ballots)
    loss = members = diversity = of_mean = 0.0
    shares = np.zeros((len(ballots[0].weights), len(labels)))  # of each member on each row, in the mean loss
    for ballot in ballots:
        counted, truth = row_weights[ballot.rows] / total, labels[ballot.rows]
        mean = np.tensordot(ballot.weights, ballot.votes, 1)
        loss += counted @ _brier(ballot.answer, truth)
        of_mean += counted @ _brier(mean, truth)
        for share, weight, vote in zip(shares, ballot.weights, ballot.votes, strict=True):
            members += weight * counted @ _brier(vote, truth)
            diversity += weight * counted @ _squared(vote - mean)
            np.add.at(share, ballot.rows, weight * counted)
    # Further fits of one split share its training rows, so they would make the variance seem smaller.
    variance = _variance([fits[0] for fits in splits], shares)
    return LossSplit(float(loss), float(members), variance, float(diversity), float(loss - of_mean))


def best_choice(ballot: Ballot, labels: np.ndarray) -> np.ndarray:
    """The class that a perfect choice of member gives each image: the true one, if any member names it."""
    predicted, truth = np.array([vote.argmax(axis=1) for vote in ballot.votes]), labels[ballot.rows]
    return np.where((predicted == truth).any(axis=0), truth, predicted[0])


def _variance(ballots: Sequence[Ballot], shares: np.ndarray) -> float | None:
    """How far a member's predictions of an image scatter between its fits.

    Dividing by one less than the fits keeps it unbiased. Otherwise two fits would count half of it as bias.
    """
    tested = np.unique(np.concatenate([ballot.rows for ballot in ballots]))
    places = [np.searchsorted(tested, ballot.rows) for ballot in ballots]
    fits = np.bincount(np.concatenate([np.unique(place) for place in places]))
    if fits.min() < 2:
        return None
    variance = 0.0
    for member, share in enumerate(shares):
        sums, squares = np.zeros((len(tested), ballots[0].answer.shape[1])), np.zeros(len(tested))
        for ballot, place in zip(ballots, places, strict=True):
            sums[place] += ballot.votes[member]  # a row that a split tests twice is added once
            squares[place] += _squared(ballot.votes[member])
        variance += share[tested] @ ((squares - _squared(sums) / fits) / (fits - 1))
    return max(0.0, float(variance))


def _brier(probabilities: np.ndarray, truth: np.ndarray) -> np.ndarray:
    return _squared(probabilities - (np.arange(probabilities.shape[1]) == truth[:, None]))


def _squared(vectors: np.ndarray) -> np.ndarray:
    return np.square(vectors, dtype=np.float64).sum(axis=1)
