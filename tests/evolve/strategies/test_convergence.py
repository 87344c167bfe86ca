"""The strategies against theory, against a plain implementation, and against DEAP."""

import math
import random

import numpy as np
import pytest
import torch

from evolab.evolve import Search, Settings, minimize


def sphere(x):
    return (x**2).sum(-1)


def rosenbrock(x):
    return (100 * (x[..., 1:] - x[..., :-1] ** 2) ** 2 + (1 - x[..., :-1]) ** 2).sum(-1)


def rastrigin(x):
    return (x**2 + 10 - 10 * (2 * math.pi * x).cos()).sum(-1)


@pytest.mark.parametrize("strategy", ["plus", "comma"])
@pytest.mark.parametrize("adaptation", ["per_gene", "single", "one_fifth"])
def test_convergence_on_the_sphere_is_linear(strategy, adaptation):
    start = torch.full((10,), 3.0, dtype=torch.float64)
    result = minimize(sphere, start, 300, seed=range(5), strategy=strategy, adaptation=adaptation, mu=10, offspring=60)
    decades = -result.history.log10().mean(0)[::100].diff()
    assert decades.min() > 4
    assert decades.max() < 1.5 * decades.min()


def test_the_one_plus_one_strategy_nears_rechenbergs_rate():
    # At its best step the distance to the optimum shrinks by exp(-0.202 / genes) an evaluation.
    start = torch.ones(30, dtype=torch.float64)
    result = minimize(sphere, start, 1500, seed=range(8), mu=1, offspring=1, adaptation="one_fifth")
    rate = 30 * (result.history[:, 0] / result.loss).log().mean() / 2 / 1500
    assert 0.14 < rate < 0.21


def test_fixed_steps_stall():
    assert minimize(sphere, torch.ones(10), 300, mu=10, offspring=60, adaptation="fixed").loss > 1e-3


def plain_plus(genes, generations, mu, offspring, seed):
    """The textbook loop, drawing every normal number afresh."""
    rng = np.random.default_rng(seed)
    x, steps = 1 + rng.standard_normal((mu, genes)), np.full((mu, genes), 0.1)
    for _ in range(generations):
        pairs = rng.integers(mu, size=(2, offspring))
        own, noise = rng.standard_normal((2, offspring, genes))
        exponent = rng.standard_normal((offspring, 1)) / (2 * genes) ** 0.5 + own / (2 * genes**0.5) ** 0.5
        new_steps = steps[pairs].mean(0) * np.exp(exponent)
        x, steps = np.vstack([x, x[pairs].mean(0) + new_steps * noise]), np.vstack([steps, new_steps])
        kept = sphere(x).argsort()[:mu]
        x, steps = x[kept], steps[kept]
    return sphere(x[0])


@pytest.mark.parametrize(("genes", "generations", "runs"), [(1, 15, 60), (8, 100, 12), (2000, 60, 3), (70_000, 6, 1)])
def test_noise_from_the_table_searches_as_well_as_fresh_noise(genes, generations, runs):
    start = torch.ones(genes, dtype=torch.float64)
    ours = minimize(sphere, start, generations, seed=range(runs), mu=8, offspring=24).loss.numpy()
    plain = np.array([plain_plus(genes, generations, 8, 24, seed) for seed in range(runs)])
    progress = [np.log(2 * genes / losses).mean() for losses in (ours, plain)]
    assert progress[0] == pytest.approx(progress[1], rel=0.15)


def test_random_search_draws_distinct_candidates_as_the_first_sample_was_drawn():
    seen = []

    def objective(x):
        seen.append(x.clone())
        return sphere(x)

    minimize(objective, torch.tensor([5.0, -1, 0]), 200, strategy="random", spread=torch.tensor([1.0, 2, 3]))
    draws = torch.cat(seen[1:])
    assert len(draws.unique(dim=0)) == len(draws)
    torch.testing.assert_close(draws.mean(0), torch.tensor([5.0, -1, 0]), atol=0.06, rtol=0)
    torch.testing.assert_close(draws.T.cov(), torch.tensor([1.0, 4, 9]).diag(), atol=0.1, rtol=0.02)


def test_uniform_crossover_takes_each_gene_from_one_of_two_parents():
    seen = []

    def objective(x):
        seen.append(x.clone())
        return sphere(x)

    settings = Settings(mu=6, offspring=50, recombination="uniform", adaptation="fixed", step_size=1e-30)
    Search(objective, torch.zeros(200), settings).run(1)
    parents, children = seen
    shares = (children[:, None] == parents).float().mean(2).topk(2).values
    torch.testing.assert_close(shares.sum(1), torch.ones(50))
    assert 0.5 <= shares[:, 0].median() < 0.6


def with_deap(function, genes, generations, mu, offspring, step, seed):
    """DEAP's own evolution-strategy operators, in its (mu + lambda) loop, from the same start."""
    from deap import algorithms, base, tools

    class Fitness(base.Fitness):
        weights = (-1.0,)

    class Individual(list):
        def __init__(self, values, strategy):
            super().__init__(values)
            self.strategy, self.fitness = list(strategy), Fitness()

    toolbox = base.Toolbox()
    toolbox.register("clone", lambda one: Individual(one, one.strategy))
    toolbox.register("mate", tools.cxESBlend, alpha=0.1)
    toolbox.register("mutate", tools.mutESLogNormal, c=1.0, indpb=1.0)
    toolbox.register("select", tools.selBest)
    toolbox.register("evaluate", function)
    toolbox.register("map", lambda f, batch: f(torch.tensor(batch, dtype=torch.float64))[:, None].tolist())
    random.seed(seed)
    population = [Individual([random.gauss(1.5, 2) for _ in range(genes)], [step] * genes) for _ in range(mu)]
    algorithms.eaMuPlusLambda(population, toolbox, mu, offspring, 0.6, 0.4, generations, verbose=False)
    return population[0].fitness.values[0]


@pytest.mark.parametrize("function", [sphere, rosenbrock, rastrigin])
@pytest.mark.parametrize(
    ("step", "recombination"),
    # On Rastrigin, averaging from steps of 1 ends behind DEAP, whose blend mixes gene by gene as "uniform" does.
    [(0.1, "average"), (1.0, "uniform")],
)
def test_final_loss_is_no_worse_than_deaps_at_equal_evaluations(function, step, recombination):
    state = random.getstate()
    theirs = [with_deap(function, 10, 100, 15, 60, step, seed) for seed in range(9)]
    random.setstate(state)
    start = torch.full((10,), 1.5, dtype=torch.float64)
    settings = {"mu": 15, "offspring": 60, "step_size": step, "recombination": recombination}
    ours = minimize(function, start, 100, seed=range(9), spread=2, **settings)
    assert ours.loss.median() <= np.median(theirs)
