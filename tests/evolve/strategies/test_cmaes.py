import pytest
import torch

from evolab.evolve import minimize
from evolab.evolve.strategies import cmaes

DEVICES = ["cpu", pytest.param("cuda", marks=pytest.mark.cuda)]


def ellipsoid(rotated, like):
    """Ten genes and a condition number of 1e6."""
    normal = torch.randn(10, 10, dtype=torch.float64, generator=torch.Generator().manual_seed(0))
    axes = (torch.linalg.qr(normal).Q if rotated else torch.eye(10)).to(like)
    return lambda x: ((x @ axes).square() * torch.logspace(0, 6, 10).to(like)).sum(-1)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_plain_defaults_solve_the_rotated_ellipsoid_within_10000_evaluations(dtype, device):
    start = torch.ones(10, dtype=dtype, device=device)
    result = minimize(ellipsoid(True, start), start, strategy="cmaes", seed=range(5))
    assert result.loss.max() < 1e-14
    assert result.evaluations[-1] < 10_000
    assert result.best.dtype == dtype


def test_the_separable_method_learns_scales_but_no_rotation():
    start, settings = torch.ones(10), {"strategy": "sep_cmaes", "evaluations": 4000, "seed": range(3)}
    assert minimize(ellipsoid(False, start), start, **settings).loss.max() < 1e-14
    assert minimize(ellipsoid(True, start), start, **settings).loss.min() > 1


def test_beyond_its_limit_cmaes_is_the_separable_method(monkeypatch):
    def found(strategy):
        return minimize(lambda x: x.square().sum(-1), torch.ones(10), 20, strategy=strategy).best

    assert not torch.equal(found("cmaes"), found("sep_cmaes"))
    monkeypatch.setattr(cmaes, "MOST_GENES", 9)
    assert torch.equal(found("cmaes"), found("sep_cmaes"))


@pytest.mark.parametrize("strategy", ["cmaes", "sep_cmaes", "snes"])
@pytest.mark.parametrize(("genes", "scale"), [(1, 1), (2, 1e-20), (30, 1e20)])
def test_a_plain_search_ends_at_the_optimum_whatever_the_scale_of_the_loss(strategy, genes, scale):
    result = minimize(lambda x: scale * (x - 3).square().sum(-1), torch.zeros(genes), strategy=strategy)
    assert (result.best - 3).abs().max() < 1e-5
    assert result.generations < 1000


@pytest.mark.parametrize("genes", [5, 17, 151])
def test_a_run_rounds_alike_in_a_batch_and_alone(genes):
    start = torch.ones(genes, dtype=torch.float64)
    together, alone = (
        minimize(lambda x: x.square().sum(-1), start, 12, strategy="cmaes", offspring=23, seed=seed).best
        for seed in ([1, 2, 3], 2)
    )
    assert torch.equal(together[1], alone)


@pytest.mark.parametrize("objective", [lambda x: x.sum(-1), lambda x: x[..., 0] * torch.nan], ids=["slope", "nan"])
def test_a_hopeless_search_ends(objective):
    result = minimize(objective, torch.zeros(3), strategy="cmaes")
    assert result.generations < 1000
    assert result.best.isfinite().all()
