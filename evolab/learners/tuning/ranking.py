"""Ranking the candidates of a search by their predictions of held-out rows, alone and as members of an ensemble."""

import math
from dataclasses import dataclass, field

import numpy as np
from scipy.special import expit

from evolab.data.balancing import AIMS, TINY, loss_of, row_weights, score_of
from evolab.evolve.genetic import Genome
from evolab.learners.tuning.grid import Point

MACRO_F1, LOG_LOSS = "macro_f1", "log_loss"
OBJECTIVES = (*AIMS, MACRO_F1, LOG_LOSS)
SMOOTHING = 2.0  # the bandwidth of a smoothed score for a single row, in mean margins


@dataclass(eq=False)
class Candidate:
    """One setting, and how far it has come."""

    genome: Genome
    point: Point
    rung: int = 0
    shortening: Point = field(default_factory=dict)  # the length of its latest training, where there are rungs
    probabilities: np.ndarray = field(default_factory=lambda: np.empty(0))  # of that training, fold after fold
    problem: str = ""


@dataclass(frozen=True)
class Judge:
    """Scores predictions of the held-out rows, whose labels are given by fold. A higher score is better."""

    truths: list[np.ndarray]
    objective: str
    metric: str  # that the learners aim at, which says how much each row counts in a log loss

    @property
    def worst(self) -> float:
        """The score of a setting that has failed: that of no right answer at all."""
        return math.log(1e-7) if self.objective == LOG_LOSS else 0.0

    def scores(self, probabilities: np.ndarray, objective: str = "") -> list[float]:
        """The score in each fold. A log loss is negated."""
        ends = np.cumsum([len(truth) for truth in self.truths])[:-1]
        folds = zip(np.split(probabilities, ends), self.truths, strict=True)
        return [self._score(own, truth, objective or self.objective) for own, truth in folds]

    def merit(self, probabilities: np.ndarray) -> tuple[float, float]:
        """The mean score, and the log loss to settle a tie."""
        return round(float(np.mean(self.scores(probabilities))), 12), sum(self.scores(probabilities, LOG_LOSS))

    def smoothed_loss(self, probabilities: np.ndarray) -> float:
        """The log loss, or one minus a smoothed score, over all folds. It suits a search over many similar mixtures.

        Such a search would find the lucky steps of a score on few rows. So each row's decision is shared between its
        class and the strongest other one, by how close they are. The more rows there are, the harder the decisions
        become (as in Horowitz 1992).
        """
        truth = np.concatenate(self.truths)
        if self.objective == LOG_LOSS:
            return loss_of(probabilities, truth, self.metric)
        rows, classes = np.arange(len(truth)), probabilities.shape[1]
        rivals = np.where(truth[:, None] == np.arange(classes), -1, probabilities).argmax(axis=1)
        leads = (probabilities[rows, truth] - probabilities[rows, rivals]).astype(np.float64)
        right = expit(leads / max(TINY, SMOOTHING * np.abs(leads).mean() * len(truth) ** -0.2))
        if self.objective != MACRO_F1:
            return 1 - float(np.mean(row_weights(truth, self.objective) * right))
        hits = np.bincount(truth, right, classes)
        return 1 - _macro_f1(hits, hits + np.bincount(rivals, 1 - right, classes), np.bincount(truth, None, classes))

    def forward_selection(self, pool: list[Candidate], size: int, repeats: bool) -> list[Candidate]:
        """Start from the best candidate, and add the one that makes the best vote until there are `size`."""
        chosen: list[Candidate] = []
        total: np.ndarray | float = 0.0
        for count in range(1, 1 + (size if repeats else min(size, len(pool)))):
            options = [candidate for candidate in pool if repeats or candidate not in chosen]
            merits = [self.merit((total + candidate.probabilities) / count) for candidate in options]
            chosen.append(options[merits.index(max(merits))])
            total = total + chosen[-1].probabilities
        return chosen

    def ranked(self, candidates: list[Candidate], team: int = 0) -> list[Candidate]:
        """From the best to the worst: by rung, and then by merit. The best `team` of each rung lead that rung."""
        order = []
        for rung in sorted({candidate.rung for candidate in candidates}, reverse=True):
            peers = [candidate for candidate in candidates if candidate.rung == rung and not candidate.problem]
            order += self.forward_selection(peers, team, repeats=False)
            order += sorted(peers, key=lambda candidate: self.merit(candidate.probabilities), reverse=True)
        return list(dict.fromkeys([*order, *candidates]))

    def _score(self, probabilities: np.ndarray, truth: np.ndarray, objective: str) -> float:
        if objective == LOG_LOSS:
            return -loss_of(probabilities, truth, self.metric)
        predicted = probabilities.argmax(axis=1)
        if objective != MACRO_F1:
            return score_of(predicted, truth, objective)
        hits, called, true = (
            np.bincount(labels, minlength=probabilities.shape[1])
            for labels in (truth[predicted == truth], predicted, truth)
        )
        return _macro_f1(hits, called, true)


def _macro_f1(hits: np.ndarray, called: np.ndarray, true: np.ndarray) -> float:
    return float((2 * hits[true > 0] / (called + true)[true > 0]).mean())
