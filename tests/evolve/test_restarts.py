import math

import pytest
import torch
from safetensors.torch import load, save

from evolab.evolve import Search, Settings, Strategy, minimize


class Climber(Strategy):
    """It has no state, so it cannot be saved."""

    def __init__(self, opening):
        self.best, self.random, self.count = opening.sample[:, :1], opening.random, opening.evaluations

    def ask(self):
        return self.best + self.random.normal(self.count, self.best.shape[2])

    def tell(self, losses):
        pass


def rastrigin(x):
    return (x**2 + 10 - 10 * (2 * math.pi * x).cos()).sum(-1)


def terraces(x):
    return (4 * x.square().sum(-1)).floor()


def search(strategy, seed, genes=5, **settings):
    settings = Settings(strategy, mu=5, offspring=8, patience=3, restarts=3, **settings)
    return Search(terraces, torch.full((genes,), 3.0, dtype=torch.float64), settings, seed=seed, evaluations=1200)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_restarts_with_growing_populations_solve_rastrigin_and_one_attempt_does_not(device):
    start, settings = torch.full((3,), 3.0, device=device), {"strategy": "cmaes", "seed": range(6), "target": 1e-4}
    assert minimize(rastrigin, start, spread=2, **settings).loss.median() > 0.9
    assert minimize(rastrigin, start, spread=2, restarts=9, **settings).loss.max() <= 1e-4


def test_each_restart_doubles_the_population_and_then_the_run_ends():
    counts = []

    def flat(x):
        counts.append(len(x))
        return torch.zeros(len(x))

    result = minimize(flat, torch.zeros(2), mu=4, offspring=4, patience=2, restarts=2)
    assert counts == [4, 4, 4, 8, 8, 8, 16, 16, 16]
    assert result.evaluations[-1] == sum(counts)


@pytest.mark.parametrize("target", [None, 1])
@pytest.mark.parametrize(("strategy", "genes"), [("cmaes", 5), ("cmaes", 41), ("snes", 5), ("plus", 5), (Climber, 5)])
def test_a_run_with_restarts_does_not_depend_on_the_others_in_its_batch(strategy, genes, target):
    together = search(strategy, range(5), genes, target=target).run().result()
    for seed in range(5):
        alone = search(strategy, seed, genes, target=target).run().result()
        assert torch.equal(alone.best, together.best[seed])
        assert alone.generations == together.generations[seed]
        assert torch.equal(alone.history, together.history[seed, : len(alone.history)])


@pytest.mark.parametrize("strategy", ["cmaes", "sep_cmaes", "pgpe", "plus"])
def test_a_search_with_restarts_resumes_at_any_point(strategy):
    expected, resumed = search(strategy, range(3)).run().result(), search(strategy, range(3))
    restarts = set()
    while not resumed.stopped:
        state = resumed.run(5).state()
        restarts |= {int(state[name][0]) for name in state if name.endswith("origin")}
        resumed = search(strategy, range(3)).restore(load(save(state)))
    assert restarts >= {1, 2}
    assert torch.equal(resumed.result().best, expected.best)
    assert torch.equal(resumed.result().history, expected.history)
