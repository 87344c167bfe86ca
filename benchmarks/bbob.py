"""CMA-ES on the BBOB functions of IOHexperimenter, beside pycma.

Both get the same starts, first step, target, budget and number of restarts (IPOP), one thread, and their own defaults
otherwise. They are compared by the expected running time: all evaluations spent, divided by the runs that succeed.
"""

import math
from dataclasses import dataclass

import cma
import ioh
import numpy as np
import torch
from threadpoolctl import threadpool_limits

from benchmarks.measure import Measurement, timed
from evolab.evolve import Search, Settings

SEEDS = range(1, 16)  # pycma takes the seed 0 to mean the time of day
SIGMA, PRECISION, RESTARTS, BUDGET = 2.0, 1e-8, 9, 1_000_000
MOST_EVALUATIONS = 1.2  # times pycma's
Outcome = tuple[int, bool]  # the evaluations that a run spent, and whether it reached the target


@dataclass(frozen=True)
class Case:
    function: int
    genes: int
    instance: int = 1

    def problem(self) -> ioh.problem.BBOB:
        return ioh.get_problem(self.function, self.instance, self.genes)

    def starts(self) -> np.ndarray:
        return np.random.default_rng([self.function, self.genes]).uniform(-4, 4, (len(SEEDS), self.genes))


CASES = [
    Case(1, 10),  # sphere
    Case(8, 10),  # Rosenbrock
    Case(10, 10),  # rotated ellipsoid
    Case(10, 20),
    Case(11, 40),  # discus
    Case(12, 5),  # bent cigar
    Case(14, 20),  # different powers
    Case(15, 5),  # rotated Rastrigin; this and the following have many local minima
    Case(16, 5),  # Weierstrass
    Case(17, 10),  # Schaffer's F7
]


def with_evolab(case: Case) -> list[Outcome]:
    problem = case.problem()
    target = problem.optimum.y + PRECISION
    settings = Settings("cmaes", restarts=RESTARTS, target=target)
    search = Search(None, case.starts(), settings, seed=SEEDS, spread=SIGMA, evaluations=BUDGET)
    spent = np.zeros(len(SEEDS), int)
    while not search.stopped:
        candidates, active = search.ask().numpy(), search.active.numpy()
        losses = np.zeros(candidates.shape[:2])
        losses[active] = np.reshape(problem(candidates[active].reshape(-1, case.genes).tolist()), (active.sum(), -1))
        spent[active] += candidates.shape[1]
        search.tell(losses)
    return list(zip(spent.tolist(), (search.loss <= target).tolist(), strict=True))


def with_pycma(case: Case) -> list[Outcome]:
    problem = case.problem()
    target, outcomes = problem.optimum.y + PRECISION, []
    for seed, start in zip(SEEDS, case.starts(), strict=True):
        spent, size = 0, 4 + int(3 * math.log(case.genes))
        # Its ask and tell are quicker than its fmin2, which also logs and scores the mean.
        for restart in range(RESTARTS + 1):
            options = {"seed": seed + 1000 * restart, "popsize": size * 2**restart, "ftarget": target, "verbose": -9}
            strategy = cma.CMAEvolutionStrategy(start, SIGMA, options | {"maxfevals": BUDGET - spent})
            while not strategy.stop():
                candidates = strategy.ask()
                strategy.tell(candidates, problem(np.array(candidates).tolist()))
            spent += strategy.countevals
            if strategy.best.f <= target or spent >= BUDGET:
                break
        outcomes.append((spent, strategy.best.f <= target))
    return outcomes


def expected_evaluations(outcomes: list[Outcome]) -> float:
    spent, successes = np.sum(outcomes, 0)
    return spent / successes if successes else math.inf


def compare(case: Case) -> Measurement:
    seconds, ours = timed(lambda: with_evolab(case))
    peer_seconds, theirs = timed(lambda: with_pycma(case))
    needed, peer_needed = expected_evaluations(ours), expected_evaluations(theirs)
    solved, peer_solved = (sum(success for _, success in outcomes) for outcomes in (ours, theirs))
    ratio = needed / peer_needed
    quality = f"{needed:,.0f} evaluations against {peer_needed:,.0f} ({ratio:.2f}x); {solved} and {peer_solved} solved"
    name = f"BBOB f{case.function} ({case.problem().meta_data.name}), {case.genes} genes"
    title = f"CMA-ES, {name}, {len(SEEDS)} seeds"
    return Measurement(title, seconds, "pycma", peer_seconds, "3x", quality, ratio <= MOST_EVALUATIONS)


def run() -> list[Measurement]:
    torch.set_num_threads(1)
    with threadpool_limits(1):
        compare(Case(1, 2))  # the libraries' own set-up counts for neither side
        return [compare(case) for case in CASES]
