import pytest
import torch

from evolab.errors import InputError
from evolab.evolve import Search, Settings, minimize
from tests.graphs import simulate_graphs

SMALL = {"mu": 6, "offspring": 12}


def sphere(x):
    return (x - 1).square().sum(-1)


def blend(parents, reach=0.5):
    (first, _), (second, _) = parents.first(), parents.second()
    return first + (second - first) * ((1 + 2 * reach) * parents.random.uniform(*first.shape[1:]) - reach)


class Cooling:
    def __init__(self, rate):
        self.rate, self.heat = rate, torch.ones(())

    def __call__(self, children):
        self.heat *= self.rate
        return children.genes + self.heat * children.random.normal(*children.genes.shape[1:])

    def state(self):
        return {"heat": self.heat}


def test_an_operator_that_does_what_a_built_in_does_gives_the_same_search():
    own = {"recombination": lambda parents: (parents.first()[0] + parents.second()[0]) / 2}
    own["mutation"] = lambda children: (children.genes + children.steps * children.noise(), children.steps)
    found, expected = (minimize(sphere, torch.zeros(5).double(), 20, **SMALL, **given) for given in (own, {}))
    torch.testing.assert_close(found.history, expected.history)


@pytest.mark.parametrize("strategy", ["plus", "comma"])
def test_users_operators_take_options_run_in_batches_and_resume(strategy, monkeypatch):
    def search(seed, rate=0.9):
        options = {"rate": rate, "reach": 0.25}
        settings = Settings(strategy, recombination=f"{__name__}:blend", mutation=Cooling, options=options, **SMALL)
        return Search(sphere, torch.zeros(5), settings, seed=seed, graph=True)

    graphs, state = simulate_graphs(monkeypatch), search([1, 2]).run(20).state()
    together = search([1, 2]).restore(state).run(40).result()
    assert torch.equal(together.history[1], search(2).run(60).result().history)
    assert together.loss.max() < 1e-3 < search(2, rate=1).run(60).result().loss
    assert not graphs
    with pytest.raises(InputError, match="same settings"):
        search([1, 2], rate=1).restore(state)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"mutation": lambda children: None}, "must return a tensor, not NoneType"),
        ({"mutation": lambda children: children.genes[0]}, r"here \(1, 12, 5\), not \(12, 5\)"),
        ({"mutation": lambda children: (children.genes, children.steps[..., :2])}, "must return steps"),
        ({"mutation": lambda genes, steps: genes}, r"cannot be called with \(children"),
        ({"mutation": Cooling}, "missing a required argument: 'rate'"),
        ({"mutation": "gausian"}, "Did you mean 'gaussian'"),
        ({"recombination": type("Idle", (), {})}, "must define __call__"),
    ],
)
def test_an_operator_that_breaks_the_contract_is_told_how(settings, message):
    with pytest.raises(InputError, match=message):
        minimize(sphere, torch.zeros(5), 1, **SMALL, **settings)
