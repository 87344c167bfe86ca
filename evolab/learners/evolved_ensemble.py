"""Members and weights chosen by NSGA-II, trading held-out loss against the cost of a prediction."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from evolab.learners.ensemble import Evidence, LearnedEnsemble
from evolab.learners.genetic import Genome, genetic_search
from evolab.learners.parameters import check_count, check_number


class EvolvedEnsemble(LearnedEnsemble):
    """Keeps the cheapest mix on the Pareto front whose log loss is within `tolerance` (a share) of the least."""

    def __init__(
        self,
        members: Sequence[Any] = (),
        population: int = 32,
        generations: int = 30,
        tolerance: float = 0.01,
        folds: int = 3,
        validation_fraction: float | None = None,
        prefit: bool = False,
        random_state: int | None = None,
    ) -> None:
        self.members = members
        self.population = population
        self.generations = generations
        self.tolerance = tolerance
        self.folds = folds
        self.validation_fraction = validation_fraction
        self.prefit = prefit
        self.random_state = random_state

    def check_parameters(self) -> None:
        super().check_parameters()
        check_count("population", self.population, least=2)
        check_count("generations", self.generations, least=0)
        check_number("tolerance", self.tolerance)

    def learn(self, evidence: Evidence) -> None:
        likelihoods, counted, members = evidence.true_class, evidence.row_weights, len(evidence.operations)
        # A member whose operations are not counted is priced as the dearest one.
        costs = np.where(evidence.operations > 0, evidence.operations, max(1, evidence.operations.max()))

        def objectives(genome: Genome) -> tuple[float, float]:
            weights = _weights(genome)
            return float(costs[weights > 0].sum()), float(-(counted * np.log(weights @ likelihoods)).mean())

        drawn = np.random.default_rng(evidence.seed).random((max(0, self.population - members - 1), members))
        first = [tuple(genes) for genes in np.r_[np.eye(members), np.ones((1, members)), drawn].tolist()]
        tried = genetic_search(objectives, first, self.generations, evidence.seed)

        front: list[Genome] = []
        for genome in sorted(tried, key=tried.__getitem__):
            if not front or tried[genome][1] < tried[front[-1]][1] - 1e-12:
                front.append(genome)
        least = tried[front[-1]][1]
        chosen = next(genome for genome in front if tried[genome][1] <= least + self.tolerance * abs(least))
        self.weights_ = _weights(chosen)
        self.tables_["pareto"] = {
            "operations": [int(tried[genome][0]) for genome in front],
            "held_out_loss": [tried[genome][1] for genome in front],
            "members": [int(np.count_nonzero(_weights(genome))) for genome in front],
            "chosen": [genome == chosen for genome in front],
        }


def _weights(genome: Genome) -> np.ndarray:
    """A gene below one half leaves its member out; the largest gene always counts."""
    genes = np.array(genome)
    weights = (genes - 0.5).clip(min=0) if genes.max() > 0.5 else np.eye(len(genes))[genes.argmax()]
    return weights / weights.sum()
