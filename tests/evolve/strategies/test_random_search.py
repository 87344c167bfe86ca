import torch

from evolab.evolve import minimize


def test_random_search_never_stumbles_on_the_centre():
    # Of 400,000 true normal draws in 64 dimensions, the shortest has a squared length of about 24.
    result = minimize(lambda x: x.square().sum(-1), torch.zeros(64), strategy="random", generations=2000)
    assert 17 < result.loss < 30
