"""Members and weights chosen by NSGA-II, trading held-out loss against the cost of a prediction."""

from dataclasses import dataclass

import numpy as np

from evolab.evolve.genetic import Genome, genetic_search
from evolab.learners.ensembles.ensemble import HeldOutPredictions, LearnedEnsemble
from evolab.parameters import check_count, check_number


@dataclass(kw_only=True, repr=False, eq=False)
class EvolvedEnsemble(LearnedEnsemble):
    """The learner "evolved_ensemble": members and weights that NSGA-II chooses for log loss against operations.

    Parameters:
        members (default ()): A list of learners or scikit-learn classifiers. The ensemble seeds them, and gives equal
            ones different seeds.
        population (default 32): The number of mixtures in a generation.
        generations (default 30): The number of generations.
        tolerance (default 0.01): Keep the cheapest mixture on the Pareto front whose log loss is within this share of
            the least.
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

    def check_parameters(self) -> None:
        """Check the members and the settings of the search."""
        super().check_parameters()
        check_count("population", self.population, least=2)
        check_count("generations", self.generations, least=0)
        check_number("tolerance", self.tolerance)

    def learn(self, held_out: HeldOutPredictions) -> None:
        """Search for the best trade-offs between held-out loss and cost, and choose one of them."""
        likelihoods, counted, members = held_out.true_class, held_out.row_weights, len(held_out.operations)
        # A member whose operations are not counted is priced as the dearest one.
        costs = np.where(held_out.operations > 0, held_out.operations, max(1, held_out.operations.max()))

        def objectives(genome: Genome) -> tuple[float, float]:
            weights = _weights(genome)
            return float(costs[weights > 0].sum()), float(-(counted * np.log(weights @ likelihoods)).mean())

        drawn = np.random.default_rng(held_out.seed).random((max(0, self.population - members - 1), members))
        first = [tuple(genes) for genes in np.r_[np.eye(members), np.ones((1, members)), drawn].tolist()]
        tried = genetic_search(objectives, first, self.generations, held_out.seed)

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
