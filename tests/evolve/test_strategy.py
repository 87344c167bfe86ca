from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from evolab.errors import InputError
from evolab.evolve import Search, Settings, Strategy, minimize

STATES = Path(__file__).parents[1] / "formats/searches"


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
        ({"ask": lambda self: (self.best * self.factors).numpy()}, "must return a tensor, not ndarray"),
        ({"ask": lambda self: self.best.double() * self.factors}, "torch.float32 on cpu, not torch.float64"),
        ({"tell": Strategy.tell}, "must define tell"),
        ({"state": lambda self: {"count": 3}}, "dict of tensors"),
        ({"converged": lambda self: True}, "converged must return a tensor"),
        ({"defaults": lambda genes: {"ofspring": 3}}, "Did you mean 'offspring'"),
        ({"__init__": lambda self: None}, r"cannot be called with \(opening"),
        ({"__init__": lambda self, opening, F: None}, "missing a required argument: 'F'"),
    ],
)
def test_a_strategy_that_breaks_the_contract_is_told_how(change, message):
    with pytest.raises(InputError, match=message):
        settings = Settings(type("Broken", (Halving,), change), mu=1, offspring=4)
        Search(lambda x: x.square().sum(-1), torch.zeros(3), settings).run(1).state()


def sphere(x):
    return (x - 1).square().sum(-1)


def stored(strategy, name):
    settings = Settings(strategy, mu=4, offspring=8, step_size=0.1)
    search = Search(sphere, torch.zeros(3, dtype=torch.float64), settings, seed=[1, 2])
    return search.restore(load_file(STATES / f"{name}.safetensors"))


def test_a_released_state_resumes_to_the_result_that_it_had():
    assert stored("plus", "plus").run(5).result().loss.tolist() == pytest.approx([0.137475924029, 0.555509302816])
    assert stored("pgpe", "pgpe").run(5).result().loss.tolist() == pytest.approx([0.278118138558, 1.670286589551])


def test_the_state_of_a_replaced_strategy_is_refused():
    with pytest.raises(InputError, match="another version of the strategy"):
        stored("cmaes", "evotorch_cmaes")


class Jumping(Strategy):
    """Uses every kind of random number, and has options and defaults."""

    def __init__(self, opening, reach=1.0):
        self.best, self.random, self.reach = opening.sample[:, :1].clone(), opening.random, reach
        self.shape = opening.evaluations, self.best.shape[2]

    @classmethod
    def defaults(cls, genes):
        return {"offspring": 2 * genes, "generations": 9}

    def ask(self):
        jumps = self.random.normal(*self.shape) * self.random.uniform(1, 1) * self.random.integers(2, *self.shape)
        self.candidates = self.best + self.reach * jumps
        return self.candidates

    def tell(self, losses):
        self.best = self.candidates.take_along_dim(losses.argmin(1)[:, None, None], 1)

    def state(self):
        return {"best": self.best}


def test_a_strategys_defaults_hold_where_the_user_gives_none():
    assert minimize(sphere, torch.zeros(3), strategy=Jumping).evaluations.tolist() == list(range(6, 61, 6))
    assert minimize(sphere, torch.zeros(3), 2, strategy=Jumping, offspring=5).evaluations.tolist() == [5, 10, 15]
    assert minimize(sphere, torch.zeros(3), strategy=Halving).evaluations[-1] == 40_500


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
def test_a_strategys_random_numbers_are_each_runs_own_and_resume(device):
    def search(seed, device=device):
        return Search(sphere, torch.zeros(3, device=device), Settings(Jumping), seed=seed)

    together = search([4, 5]).restore(search([4, 5]).run(3).state()).run().result().best
    assert torch.equal(together[1], search(5).run().result().best)
    assert not torch.equal(together[0], together[1])
    torch.testing.assert_close(together.cpu(), search([4, 5], "cpu").run().result().best)


def test_options_reach_a_strategy_that_is_named_by_its_path():
    result = minimize(sphere, torch.zeros(3), strategy=f"{__name__}:Jumping", options={"reach": 0}, mu=1)
    assert result.loss == result.history[0] > minimize(sphere, torch.zeros(3), strategy=Jumping, mu=1).loss


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"strategy": Jumping, "options": {"raech": 1}}, "Did you mean 'reach'"),
        ({"strategy": "cmaes", "options": {"F": 1}}, "takes no options"),
        ({"options": [1]}, "options must map"),
        ({"strategy": "absent:Mine"}, "Cannot import the strategy"),
        ({"strategy": "math:pi"}, "not a class"),
        ({"strategy": dict}, "subclass of evolab.evolve.Strategy"),
        ({"strategy": "cmaes", "mutation": sphere}, "has no mutation"),
    ],
)
def test_a_bad_strategy_or_option_is_refused_before_anything_runs(settings, message):
    with pytest.raises(InputError, match=message):
        Settings(**settings)


@pytest.mark.parametrize("strategy", ["cmaes", "sep_cmaes", "snes", "openai_es", "pgpe", "cem"])
def test_the_centre_of_a_distribution_moves_to_the_optimum(strategy):
    search = Search(sphere, torch.zeros(3), Settings(strategy, mu=8, offspring=40), seed=[1, 2])
    assert sphere(search.strategy.best_guess()).min() > 0.1
    torch.testing.assert_close(search.run(150).strategy.best_guess(), torch.ones(2, 3), atol=0.1, rtol=0)


def test_asking_and_telling_without_a_budget_ends_after_the_default_generations():
    search = Search(start=[0.0, 0.0], settings=Settings(Jumping))
    for _ in range(10):
        search.tell(sphere(search.ask()))
    assert (search.stopped, search.generation) == (True, 9)


def test_a_callback_may_answer_for_each_run():
    result = minimize(sphere, torch.zeros(2), strategy="cmaes", seed=[1, 2], callback=lambda search: search.loss < 1e-3)
    assert 1e-6 < result.loss.max() < 1e-3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"inertia": 1}, "options="),
        ({"strategy": "cma"}, "Did you mean 'cmaes'"),
        ({"strategy": "swarm.PSO"}, "with a colon"),
        ({"strategy": type("Bare", (Jumping,), {"defaults": lambda cls, genes: {}})}, "@classmethod"),
        (
            {"strategy": type("Few", (Jumping,), {"ask": lambda self: torch.zeros(1, 4, 2)}), "resample": id},
            "mu . offspring candidates when the objective changes",
        ),
    ],
)
def test_a_newcomer_s_mistake_is_named(settings, message):
    with pytest.raises(InputError, match=message):
        minimize(sphere, torch.zeros(2), **settings)
