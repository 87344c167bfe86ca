"""Active CMA-ES with a diagonal covariance matrix (Ros and Hansen 2008), and all that the full method shares with it.

The constants are those of Hansen's tutorial (arXiv:1604.00772). A candidate is `mean + steps * y`, where y is normal
with the covariance matrix `covariance`, and `steps` is the step size times each gene's first scale.
"""

import math
from typing import Any

import torch
from torch import Tensor

from evolab.evolve.strategies.gaussian import Gaussian, small_population, weighted_sum
from evolab.evolve.strategy import Opening

LONGEST_STEPS = 1e20  # relative to the first, so that a loss without a minimum overflows nothing


class SeparableCMAES(Gaussian):
    """Learns one scale for each gene, but no correlations. Time and memory grow in proportion to the genes."""

    precision = torch.float64  # a covariance matrix may span more than float32's seven digits

    def __init__(self, opening: Opening) -> None:
        super().__init__(opening)
        n = self.genes
        raw = math.log((self.count + 1) / 2) - torch.arange(1, self.count + 1, dtype=torch.float64).log()
        good, bad = raw[: self.count // 2], raw[self.count // 2 :].clamp(max=0)
        self.mu_eff, bad_mu_eff = (float(part.sum() ** 2 / part.square().sum()) for part in (good, bad))
        mu_eff = self.mu_eff

        self.c_sigma = (mu_eff + 2) / (n + mu_eff + 3)
        self.damping = 1 + 2 * max(0, math.sqrt((mu_eff - 1) / (n + 1)) - 1) + self.c_sigma
        self.c_c = (4 + mu_eff / n) / (n + 4 + 2 * mu_eff / n)
        self.c_1 = min(1.0, self._haste() * 2 / ((n + 1.3) ** 2 + mu_eff))
        self.c_mu = min(1 - self.c_1, self._haste() * 2 * (mu_eff - 1.75 + 1 / mu_eff) / ((n + 2) ** 2 + mu_eff))
        self.expected_length = math.sqrt(n) * (1 - 1 / (4 * n) + 1 / (21 * n**2))

        # The worse half gets negative weights. The last limit keeps the matrix positive definite.
        limits = 1 + self.c_1 / self.c_mu, 1 + 2 * bad_mu_eff / (mu_eff + 2), (1 - self.c_1 - self.c_mu) / n / self.c_mu
        self.weights = torch.cat([good / good.sum(), -min(limits) * bad / bad.sum()]).to(self.mean)
        self.decay = 1 - self.c_1 - self.c_mu * (1 - min(limits))

        self.sigma_path, self.covariance_path = torch.zeros_like(self.mean), torch.zeros_like(self.mean)
        self.covariance = torch.ones_like(self.mean)
        self.unfilled = torch.ones_like(self.mean[..., :1])  # the share of the path that is still its zero start
        self.longest_steps = LONGEST_STEPS * self.steps

    @classmethod
    def defaults(cls, genes: int) -> dict[str, Any]:
        """A population that grows with the logarithm of the number of genes."""
        return small_population(genes)

    def _haste(self) -> float:
        """How much faster than a full matrix this one can be learned."""
        return (self.genes + 2) / 3

    def _shaped(self, noise: Tensor) -> Tensor:
        self.moves = self._correlated(noise)
        return self.moves

    def _correlated(self, noise: Tensor) -> Tensor:
        return noise * self.covariance.sqrt()

    def _update(self, order: Tensor) -> None:
        weights = self._by_rank(self.weights, order)
        good = weights.clamp(min=0)
        move = weighted_sum(good, self.moves)
        self.mean += self.steps * move

        self.sigma_path = self._cumulated(self.sigma_path, weighted_sum(good, self.noise), self.c_sigma)
        square_length = self.sigma_path.square().sum(2, keepdim=True)
        excess = square_length.sqrt() / self.expected_length - 1
        self.steps *= (excess * (self.c_sigma / self.damping)).clamp(max=1).exp()
        self.steps.clamp_(max=self.longest_steps)

        # While the step size is still growing fast, the path would stretch the matrix too much.
        self.unfilled *= (1 - self.c_sigma) ** 2
        usual = ((1.4 + 2 / (self.genes + 1)) * self.expected_length) ** 2
        steady = (square_length < usual * (1 - self.unfilled)).to(move.dtype)
        self.covariance_path = self._cumulated(self.covariance_path, steady * move, self.c_c)
        self.covariance *= self.decay + (1 - steady) * (self.c_1 * self.c_c * (2 - self.c_c))
        weights = torch.where(weights < 0, weights * self.genes / self.noise.square().sum(2)[:, None], weights)
        rates = torch.nn.functional.pad(self.c_mu * weights, (0, 1), value=self.c_1)
        self._add_outer_products(rates, torch.cat([self.moves, self.covariance_path], 1))

    def _cumulated(self, path: Tensor, move: Tensor, rate: float) -> Tensor:
        return (1 - rate) * path + math.sqrt(rate * (2 - rate) * self.mu_eff) * move

    def _add_outer_products(self, rates: Tensor, rows: Tensor) -> None:
        self.covariance += weighted_sum(rates, rows.square())

    def _scales(self) -> Tensor:
        """The square roots of the matrix's diagonal."""
        return self.covariance.sqrt()

    def _deviations(self) -> Tensor:
        return self.steps * self._scales()

    def _test_convergence(self, latest: Tensor) -> None:
        super()._test_convergence(latest)
        # A run creeps, with ever smaller gains, when its step size keeps growing while the matrix shrinks.
        self.finished |= (self.steps >= self.longest_steps * self._scales()).all(2)[:, 0]

    def state(self) -> dict[str, Tensor]:
        """The distribution and its evolution paths."""
        paths = {"sigma_path": self.sigma_path, "covariance_path": self.covariance_path, "unfilled": self.unfilled}
        return super().state() | paths | {"covariance": self.covariance}
