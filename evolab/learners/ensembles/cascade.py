"""A cascade (Wang et al. 2022): the members in order of cost, each run only while the answer is unsure."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from evolab.data.balancing import BALANCED_ACCURACY, TINY, divided, fitted_priors
from evolab.data.rows import Samples, take
from evolab.learners.base import Training
from evolab.learners.composite import Fit, FitResult, settings_of
from evolab.learners.ensembles.ensemble import HeldOutPredictions, LearnedEnsemble, best_mixture
from evolab.learners.ensembles.thresholds import exit_thresholds, margins
from evolab.parameters import check_number

NEGLIGIBLE = 0.1  # of an equal share of the weight
UNCOUNTED = 10.0  # a member whose operations are not counted is taken to cost this many times the one before it


@dataclass(kw_only=True, repr=False, eq=False)
class Cascade(LearnedEnsemble):
    """The learner "cascade": it asks its members from the cheapest on, and stops as soon as their vote is sure.

    Parameters:
        members (default ()): A list of learners or scikit-learn classifiers. The ensemble seeds them, and gives equal
            ones different seeds.
        tolerance (default 0.005): The accuracy that it may give up against asking all members. 0.005 is half a point.
            Showing that takes more than 1 / tolerance held-out rows; with fewer, no image stops early.
        folds (default 3): The number of inner folds on which the weights and thresholds are learned.
        validation_fraction (default None): Learn them on one held-out share of the training rows instead, which is
            cheaper.
        prefit (default False): The members are fitted already and stay as they are. Give `fit` rows that they have not
            seen.
        random_state (default None): The seed. With None, each fit draws its own.

    Attributes:
        members_: The fitted members, with None for one that is never asked.
        order_: The numbers of the members that it asks, from the first to the last.
        mixtures_: For each stage, the weights of the members that have been asked so far.
        thresholds_: For each stage but the last, the lead of the best class over the second above which it answers.
        size_: Its `operations` are the mean over the held-out rows.
        tables_: "stages" holds the shares of those rows for which each member runs, and which it answers.
    """

    combines_subsets = False

    tolerance: float = 0.005

    def check_parameters(self) -> None:
        """Check the members and the tolerance."""
        super().check_parameters()
        check_number("tolerance", self.tolerance, high=0.5)

    def learn(self, held_out: HeldOutPredictions) -> None:
        """Choose the stages. A member that the last answer hardly needs stays only if it saves more than it costs."""
        order = np.argsort(_costs(held_out.operations), kind="stable")
        needless = order[self._mixture(order, held_out) < NEGLIGIBLE / len(order)]
        cost = self._arrange(order, held_out)
        for member in needless[::-1]:
            cost_without = self._arrange(order[order != member], held_out)
            if cost_without <= cost:
                order, cost = order[order != member], cost_without
        self._arrange(order, held_out)
        self.operations_ = held_out.operations

    def assemble(self, fits: list[Fit], results: list[FitResult], labels: np.ndarray, seed: int, metric: str) -> None:
        """Learn the stages, and price them as they run on the held-out rows."""
        super().assemble(fits, results, labels, seed, metric)
        self._price()

    def combine(self, probabilities: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """What `predict_proba` gives, from the predictions of all members for all images."""
        return self._run(lambda member, rows: probabilities[member, rows], probabilities.shape[1])[0]

    def measure(self, probabilities: np.ndarray) -> None:
        """Count each member's operations only for the images that reach it."""
        self._tabulate(probabilities)
        self._price()

    def run_shares(self) -> np.ndarray:
        """As they were last measured."""
        return np.array(self.tables_["stages"]["run_share"])

    def _predict_proba(self, samples: Samples) -> np.ndarray:
        return self._run(lambda member, rows: self._ask(self.members_[member], take(samples, rows)), len(samples))[0]

    def _learned_priors(self, training: Training) -> np.ndarray | None:
        """The thresholds were chosen with them."""
        return self.priors_

    def _run(self, ask: Callable[[int, np.ndarray], np.ndarray], images: int) -> tuple[np.ndarray, np.ndarray]:
        """The answers (images, classes), and the stage that gave each. `ask(member, rows)` runs a member."""
        rows, stages, votes = np.arange(images), np.zeros(images, np.int64), []
        for stage, (member, mixture) in enumerate(zip(self.order_, self.mixtures_, strict=True)):
            votes.append(ask(member, rows))
            running = np.tensordot(mixture, votes, 1)
            if stage == 0:
                answers = np.empty_like(running)
            answers[rows], stages[rows] = running, stage
            if stage < len(self.thresholds_):
                unsure = margins(self._aimed(running)) <= self.thresholds_[stage]
                rows, votes = rows[unsure], [vote[unsure] for vote in votes]
        return answers, stages

    def _aimed(self, probabilities: np.ndarray) -> np.ndarray:
        return probabilities if self.priors_ is None else divided(probabilities, self.priors_)

    def _arrange(self, order: np.ndarray, held_out: HeldOutPredictions) -> float:
        """Make the members in `order` its stages. Returns their mean cost."""
        mixtures = [self._mixture(order[:count], held_out) for count in range(1, len(order) + 1)]
        answers = [np.tensordot(mixture, held_out.probabilities[order[: len(mixture)]], 1) for mixture in mixtures]
        unbalanced = self.prefit and held_out.metric == BALANCED_ACCURACY
        self.priors_ = fitted_priors(answers[-1], held_out.labels) if unbalanced else None
        answers = [self._aimed(answer) for answer in answers]
        costs = _costs(held_out.operations)
        self.thresholds_ = exit_thresholds(answers, held_out, costs[order], self.tolerance)
        self.order_, self.mixtures_ = order, mixtures
        self.weights_ = np.zeros(len(held_out.operations))
        self.weights_[order] = mixtures[-1]
        return self._tabulate(held_out.probabilities) @ costs

    def _mixture(self, members: np.ndarray, held_out: HeldOutPredictions) -> np.ndarray:
        """Replicas share a weight, since luck on the inner folds says nothing of their fits on all rows."""
        # While a study plans, the members are only descriptions of learners.
        methods = [settings_of(member) if hasattr(member, "get_params") else member for member in self.members]
        firsts = members if self.prefit else np.array([methods.index(methods[member]) for member in members])
        replicas = (np.unique(firsts)[:, None] == firsts).astype(float)
        replicas /= replicas.sum(axis=1, keepdims=True)
        weights = best_mixture(replicas @ held_out.true_class[members], held_out.row_weights) @ replicas
        return weights.clip(min=TINY)  # a weight of 0 would mean that the member never runs

    def _tabulate(self, probabilities: np.ndarray) -> np.ndarray:
        """Set the table of stages. Returns the share of the images for which each member runs."""
        _, stages = self._run(lambda member, rows: probabilities[member, rows], probabilities.shape[1])
        runs, answers = np.zeros((2, len(probabilities)))
        answers[self.order_] = np.bincount(stages, minlength=len(self.order_)) / len(stages)
        runs[self.order_] = answers[self.order_][::-1].cumsum()[::-1]
        numbers = list(range(1, len(runs) + 1))
        self.tables_["stages"] = {"member": numbers, "run_share": runs.tolist(), "answered_share": answers.tolist()}
        return runs

    def _price(self) -> None:
        if self.size_.operations:  # else that of a member is unknown
            self.size_ = replace(self.size_, operations=round(self.operations_ @ self.run_shares()))


def _costs(operations: np.ndarray) -> np.ndarray:
    """Members without a count come last, in the order in which they are listed."""
    return np.where(operations > 0, operations, max(1, operations.max()) * UNCOUNTED ** np.cumsum(operations == 0))
