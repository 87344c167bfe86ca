"""Active CMA-ES with the full covariance matrix (Hansen and Ostermeier 2001; Jastrebski and Arnold 2006).

It samples with the matrix's Cholesky factor (Krause et al. 2016), which costs far less than an eigendecomposition.
"""

import math
from collections.abc import Iterable

import torch
from torch import Tensor

from evolab.evolve.strategies.sep_cmaes import SeparableCMAES
from evolab.evolve.strategy import Opening

MOST_GENES = 2000  # the matrix and its factor then take 64 MB for each run


def _identities(like: Tensor) -> Tensor:
    """One identity matrix for each run. All start on a 64-byte boundary, since BLAS rounds otherwise off it."""
    runs, _, genes = like.shape
    matrices = like.new_zeros(runs, 16 * math.ceil(genes**2 / 16))[:, : genes**2].view(runs, genes, genes)
    matrices.diagonal(0, 1, 2).fill_(1)
    return matrices


def _groups(*tensors: Tensor) -> Iterable[tuple[Tensor, ...]]:
    """All runs at once on a GPU. A CPU multiplies them one by one, so that each rounds as it would alone."""
    if not tensors[0].is_cpu or len(tensors[0]) == 1:
        return [tensors]
    return zip(*(tensor[:, None].unbind() for tensor in tensors), strict=True)


class CMAES(SeparableCMAES):
    """Learns the correlations between genes too. With more than `MOST_GENES` genes, it is the separable method."""

    def __init__(self, opening: Opening) -> None:
        self.full = opening.sample.shape[2] <= MOST_GENES
        super().__init__(opening)
        if self.full:
            self.covariance = _identities(self.mean)
            self.factor = _identities(self.mean)  # upper triangular, and factor.T @ factor is the matrix
            # A large matrix changes slowly, so one factor serves for several generations.
            self.factor_every = max(1, int(1 / (2 * self.genes * (self.c_1 + self.c_mu))))

    def _haste(self) -> float:
        return 1.0 if self.full else super()._haste()

    def _correlated(self, noise: Tensor) -> Tensor:
        if not self.full:
            return super()._correlated(noise)
        return torch.cat([own.clone().bmm(factor) for own, factor in _groups(noise, self.factor)])

    def _add_outer_products(self, rates: Tensor, rows: Tensor) -> None:
        if not self.full:
            super()._add_outer_products(rates, rows)
            return
        for matrix, scaled, own in _groups(self.covariance, rates.mT * rows, rows):
            matrix.baddbmm_(scaled.clone().mT, own.clone())
        if (self.generation + 1) % self.factor_every == 0:
            found = [torch.linalg.cholesky_ex(matrix, upper=True) for (matrix,) in _groups(self.covariance)]
            factors, failures = map(torch.cat, zip(*found, strict=True))
            singular = failures.bool()  # by rounding; such a run keeps its last factor
            self.finished |= singular
            torch.where(singular.view(-1, 1, 1), self.factor, factors, out=self.factor)

    def _scales(self) -> Tensor:
        return self.covariance.diagonal(0, 1, 2)[:, None].sqrt() if self.full else super()._scales()

    def _test_convergence(self, latest: Tensor) -> None:
        super()._test_convergence(latest)
        if self.full:  # a direction in which the steps are lost in rounding spoils the matrix
            narrowest = self.steps * self.factor.diagonal(0, 1, 2)[:, None]
            lost = narrowest < 10 * torch.finfo(self.mean.dtype).eps * self.mean.abs()
            self.finished |= (lost & (self.steps > 0)).any(2)[:, 0]

    def state(self) -> dict[str, Tensor]:
        """The distribution, its evolution paths, and the factor in use."""
        return super().state() | ({"factor": self.factor} if self.full else {})
