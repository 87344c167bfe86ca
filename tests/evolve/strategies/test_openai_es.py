import pytest
import torch

from evolab.errors import InputError
from evolab.evolve import Search, Settings, minimize


def sphere(x):
    return (x - 1).square().sum(-1)


def test_it_moves_as_adam_does_on_the_ranks_of_mirrored_pairs():
    options = {"learning_rate": 0.03, "weight_decay": 0.1, "anneal": 8}
    settings = Settings("openai_es", offspring=10, step_size=0.2, options=options)
    search = Search(start=torch.zeros(5, dtype=torch.float64), settings=settings)
    search.tell(sphere(search.ask()))
    mean = search.strategy.mean[0, 0].clone()
    plain = torch.optim.AdamW([mean], weight_decay=0.1)
    for generation in range(6):
        candidates = search.ask()
        torch.testing.assert_close(candidates[:5] + candidates[5:], 2 * mean.expand(5, 5))
        search.tell(sphere(candidates))
        mean.grad = (sphere(candidates).argsort().argsort().double() / 9 - 0.5) @ (candidates - mean) / 0.2
        plain.param_groups[0]["lr"] = 0.03 * (1 - generation / 8)
        plain.step()


def test_annealing_brings_the_mean_far_closer_than_the_noise():
    search = Search(sphere, torch.zeros(50), Settings("openai_es", options={"anneal": 300})).run(300)
    assert sphere(search.strategy.mean) < 0.01 < search.loss


@pytest.mark.parametrize("options", [{"learning_rate": -1}, {"weight_decay": "much"}, {"anneal": 0}], ids=str)
def test_bad_options_are_refused(options):
    with pytest.raises(InputError, match=f"{next(iter(options))} must be"):
        minimize(sphere, torch.zeros(3), strategy="openai_es", options=options)
