"""Members and weights chosen by NSGA-II, trading held-out loss against the cost of a prediction."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from evolab.data.balancing import score_of
from evolab.errors import InputError
from evolab.evolve.genetic import Genome, genetic_search
from evolab.learners.base import Training
from evolab.learners.ensembles.ensemble import HeldOutPredictions
from evolab.learners.ensembles.selection import Selection
from evolab.parameters import check_count, check_number


@dataclass(kw_only=True, repr=False, eq=False)
class EvolvedEnsemble(Selection):
    """The learner "evolved_ensemble": members and weights that NSGA-II chooses for a good score at few operations.

    Parameters:
        members (default ()): A list of learners or scikit-learn classifiers. The ensemble seeds them, and gives equal
            ones different seeds.
        population (default 32): The number of mixtures in a generation.
        generations (default 30): The number of generations.
        tolerance (default 0.01): Keep the cheapest mixture on the Pareto front whose loss is within this share of the
            least. The loss is one minus the smoothed score, or the log loss.
        max_operations (default None): The most multiply-adds that a prediction may take. Members whose operations are
            not counted are then left out.
        objective (default None): "accuracy", "balanced_accuracy", "macro_f1" or "log_loss". None takes the metric of
            the study or of `fit`. The first three are smoothed, so that the search does not fit the luck of a few rows.
        folds (default 3): The number of inner folds on which the weights are learned.
        validation_fraction (default None): Learn the weights on one held-out share of the training rows instead, which
            is cheaper.
        prefit (default False): The members are fitted already and stay as they are. Give `fit` rows that they have not
            seen.
        random_state (default None): The seed. With None, each fit draws its own.

    Attributes:
        members_: The fitted members, with None for one whose weight is 0.
        weights_: The weight of each member.
        tables_: "pareto" holds the front.
    """

    population: int = 32
    generations: int = 30
    tolerance: float = 0.01
    max_operations: float | None = None

    def check_parameters(self) -> None:
        """Check the members and the settings of the search."""
        super().check_parameters()
        check_count("population", self.population, least=2)
        check_count("generations", self.generations, least=0)
        check_number("tolerance", self.tolerance)
        check_number("max_operations", self.max_operations, low=1, optional=True)

    def check_data(self, sample_shape: Any, rows: int, classes: int) -> None:
        """Refuse a limit that no member can meet, if all know their operations before they are fitted."""
        if self.max_operations and not self.prefit and all(hasattr(own, "planned_size") for own in self.members):
            self._prices(np.array([own.planned_size(sample_shape, rows, classes).operations for own in self.members]))

    def learn(self, held_out: HeldOutPredictions) -> None:
        """Search for the best trade-offs between held-out loss and cost, and choose one of them."""
        loss, members = self._loss(held_out), len(held_out.operations)
        # A member whose operations are not counted is priced as the dearest one.
        costs = np.where(held_out.operations > 0, held_out.operations, max(1, held_out.operations.max()))
        limit = self.max_operations or np.inf
        prices = self._prices(held_out.operations) if self.max_operations else costs

        def weights_of(genome: Genome) -> np.ndarray:
            return _weights(np.array(genome), prices, limit)

        def objectives(genome: Genome) -> tuple[float, float]:
            weights = weights_of(genome)
            return float(costs[weights > 0].sum()), loss(weights)

        drawn = np.random.default_rng(held_out.seed).random((max(0, self.population - members - 1), members))
        first = [tuple(genes) for genes in np.r_[np.eye(members), np.ones((1, members)), drawn].tolist()]
        tried = genetic_search(objectives, first, self.generations, held_out.seed)

        front: list[Genome] = []
        for genome in sorted(tried, key=tried.__getitem__):
            if not front or tried[genome][1] < tried[front[-1]][1] - 1e-12:
                front.append(genome)
        least = tried[front[-1]][1]
        chosen = next(genome for genome in front if tried[genome][1] <= least + self.tolerance * abs(least))
        self.weights_ = weights_of(chosen)
        decisions = [self.combine(held_out.probabilities, weights_of(genome)).argmax(axis=1) for genome in front]
        self.tables_["pareto"] = {
            "operations": [int(tried[genome][0]) for genome in front],
            "held_out_loss": [tried[genome][1] for genome in front],
            "inner_accuracy": [score_of(own, held_out.labels, held_out.metric) for own in decisions],
            "members": [int(np.count_nonzero(weights_of(genome))) for genome in front],
            "chosen": [genome == chosen for genome in front],
        }

    def _fit(self, training: Training) -> None:
        self.check_data(training.samples.shape[1:], len(training.labels), training.classes)
        super()._fit(training)

    def _prices(self, operations: np.ndarray) -> np.ndarray:
        """What each member takes of `max_operations`. Raises `InputError` if none fits."""
        prices = np.where(operations > 0, operations, np.inf)
        if self.max_operations and prices.min() > self.max_operations:
            cheapest = f"the cheapest takes {prices.min():,.0f}" if operations.any() else "none has a count"
            raise InputError(
                f"No member predicts within max_operations = {self.max_operations:,.0f}: {cheapest}. "
                "Raise the limit, or add a smaller network or forest."
            )
        return prices


def _weights(genes: np.ndarray, prices: np.ndarray, limit: float) -> np.ndarray:
    """Members join from the largest gene down, if they fit the limit. After the first, a gene must exceed one half."""
    weights = np.zeros(len(genes))
    for member in np.argsort(-genes, kind="stable"):
        if prices[member] <= limit and (genes[member] > 0.5 or not weights.any()):
            weights[member], limit = max(genes[member] - 0.5, 1e-9), limit - prices[member]
    return weights / weights.sum()
