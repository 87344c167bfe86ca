import math

import pytest
import torch

from evolab.errors import InputError
from evolab.evolve import Search, minimize
from evolab.evolve.settings import CHOICES

LOWER = torch.tensor([-0.1, -math.inf, 0.0, -math.inf, 0.0], dtype=torch.float64)
UPPER = torch.tensor([0.1, 0.3, math.inf, math.inf, 1e-3], dtype=torch.float64)


def sphere(x):
    return (x - 1).square().sum(-1)


@pytest.mark.parametrize("strategy", CHOICES["strategy"])
def test_the_objective_sees_nothing_outside_even_where_float32_would_round_outwards(strategy):
    def objective(x):
        assert ((x.double() >= LOWER) & (x.double() <= UPPER)).all()
        return sphere(x)

    settings = {"strategy": strategy, "mu": 10, "offspring": 20, "step_size": 5.0}
    result = minimize(objective, torch.tensor([0.1, 0, 0, 0, 0]), 30, bounds=(LOWER, UPPER), seed=[0, 1], **settings)
    assert torch.equal(result.loss, sphere(result.best))


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("strategy", ["cmaes", "sep_cmaes"])
def test_cmaes_converges_to_an_optimum_on_the_bounds(strategy, device):
    start = torch.zeros(5, dtype=torch.float64, device=device)
    result = minimize(sphere, start, strategy=strategy, bounds=(LOWER, UPPER), seed=range(4), evaluations=3000)
    expected = torch.ones(4, 5, dtype=torch.float64).clamp(LOWER, UPPER)
    torch.testing.assert_close(result.best.cpu(), expected, atol=1e-6, rtol=0)


def test_a_start_on_or_near_a_bound_is_where_the_search_starts():
    start = torch.tensor([0.0, 0.01, 0.5, 0.99, 1.0])
    torch.testing.assert_close(Search(start=start, spread=0, bounds=(0, 1)).ask()[0], start)


@pytest.mark.parametrize(
    ("bounds", "message"),
    [
        ((1, -1), "below its upper"),
        ((math.nan, 1), "below its upper"),
        ((1, 2), "start must lie within"),
        ((None, 1), "math.inf"),
        (([0, 0], 1), "one number or 3"),
        ([(0, 1)] * 3, r"must be \(lower, upper\)"),
    ],
)
def test_bad_bounds_are_named(bounds, message):
    with pytest.raises(InputError, match=message):
        minimize(sphere, torch.zeros(3), bounds=bounds)
