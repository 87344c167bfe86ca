import pytest
import torch

from evolab.errors import InputError
from evolab.evolve import Search, Settings, Strategy


class Halving(Strategy):
    """Tries shrunken copies of the best candidate so far."""

    def __init__(self, opening):
        self.best = opening.sample[:, :1].clone()
        self.factors = torch.linspace(0.5, 1, opening.evaluations)[:, None]

    def ask(self):
        return self.best * self.factors

    def tell(self, losses):
        self.best *= self.factors[losses.argmin(1)][:, None]

    def state(self):
        return {"best": self.best}


def new_search():
    return Search(lambda x: x.square().sum(-1), torch.zeros(3), Settings(Halving, mu=1, offspring=4), seed=[0, 1])


def test_a_users_strategy_runs_in_batches_and_resumes():
    result = new_search().run(6).result()
    torch.testing.assert_close(result.loss, result.history[:, 0] / 4**6)
    resumed = new_search().restore(new_search().run(2).state()).run(4).result()
    assert torch.equal(resumed.best, result.best)


def test_a_state_that_does_not_prefix_the_strategys_tensors_still_resumes():
    def search():
        return Search(lambda x: x.square().sum(-1), torch.zeros(3), Settings(mu=4, offspring=8))

    older = {name.removeprefix("strategy/"): tensor for name, tensor in search().run(2).state().items()}
    assert torch.equal(search().restore(older).run(4).result().best, search().run(6).result().best)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"state": Strategy.state}, "cannot be saved"),
        ({"ask": lambda self: self.best}, r"here \(1, 4, 3\), not \(1, 1"),
    ],
)
def test_a_strategy_that_breaks_the_contract_is_told_how(change, message):
    settings = Settings(type("Broken", (Halving,), change), mu=1, offspring=4)
    with pytest.raises(InputError, match=message):
        Search(lambda x: x.square().sum(-1), torch.zeros(3), settings).run(1).state()
