"""Readers copy this example, so it must be right and not only run."""

import pytest
import torch

from evolab.evolve import Search, Settings
from tests.manual.samples import ROOT, read_samples


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)])
@pytest.mark.parametrize("restarts", [{}, {"restarts": 3, "patience": 5}], ids=str)
def test_it_converges_on_a_bound_alike_in_a_batch_and_resumed(device, restarts):
    names = {"__name__": "differential"}
    exec(read_samples(ROOT / "docs/strategies.md")[0].text, names)
    settings = Settings(names["DifferentialEvolution"], options={"CR": 0.5}, **restarts)

    def search(seed):
        start, limits = torch.zeros(3, device=device), {"bounds": (-1, 1), "evaluations": 10_000}
        return Search(lambda x: (x - 2).abs().amax(-1), start, settings, seed=seed, **limits)

    together = search([0, 1]).restore(search([0, 1]).run(77).state()).run().result()
    assert together.best.min() > 0.999
    assert torch.equal(together.best[1], search(1).run().result().best)
