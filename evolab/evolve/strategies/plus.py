"""The (mu + lambda) strategy: recombine, mutate, evaluate, select.

Individuals never move. Each keeps one row of a pool, `order` lists every run's rows from best to worst, and children
overwrite the rows of those who were dropped.
"""

import math
from functools import partial

import numpy as np
import torch
from torch import Tensor

from evolab.evolve.noise import Streams, Windows, normal_table
from evolab.evolve.operators import Children, Operator, Parents
from evolab.evolve.strategy import Opening, Strategy

SUCCESS_RATE = 1 / 5


def _overwrite(pool: Tensor, rows: Tensor, values: Tensor) -> None:
    if pool.is_cpu and pool.shape[1] * pool.element_size() % 16 == 0:
        # index_copy_ moves one element at a time, so give it the widest that there is.
        pool, values = pool.view(torch.complex128), values.view(torch.complex128)
    pool.index_copy_(0, rows, values)


class Plus(Strategy):
    """Parents compete with their children for the `mu` places."""

    replayable = batchable = takes_operators = True
    elitist = True

    def __init__(self, opening: Opening) -> None:
        self.settings = settings = opening.settings
        sample = opening.sample
        self.runs, _, genes = sample.shape
        self.rescoring = self.elitist and opening.noisy
        self.brood = settings.offspring if self.elitist else opening.evaluations
        # Without elitism, keeping as many parents as there are children would select nothing.
        self.mu = settings.mu if self.elitist or settings.mu < self.brood else max(1, self.brood // 4)

        size = self.mu + self.brood
        self.order = torch.arange(self.runs * size, device=sample.device).view(self.runs, size)
        losses, ranks = opening.losses.sort(stable=True)
        self.losses = losses[:, : self.mu].clone()
        self.genes = sample.new_zeros(self.runs * size, genes)
        for run, pool in enumerate(self.genes.view(self.runs, size, genes)):
            torch.index_select(sample[run], 0, ranks[run, : self.mu], out=pool[: self.mu])
        self.steps = self._first_steps(opening, size, genes if settings.adaptation == "per_gene" else 1)

        self.table = normal_table(genes, sample)
        self.normal = Windows(self.table, genes)
        self.lognormal = Windows((self.table / math.sqrt(2 * math.sqrt(genes))).exp(), genes)
        self.coins = Windows((self.table > 0).to(sample.dtype), genes)
        shared_rate = 1 / math.sqrt(2 * genes if settings.adaptation == "per_gene" else genes)
        self.shared_factors = (shared_rate * self.table).exp()
        self.buffer = sample.new_empty(self.runs * self.brood, genes)
        self.random = opening.random
        self.recombine, self.mutate = (
            Operator(role, settings, self.buffer.view(self.runs, self.brood, -1), self.steps.shape[1])
            for role in ("recombination", "mutation")
        )
        self.streams = Streams(opening.seeds, [self.mu] * 2 + [len(self.normal)] * 4, self.brood, sample.device)

    def _first_steps(self, opening: Opening, size: int, width: int) -> Tensor:
        steps = opening.sample.new_full((self.runs, size, width), self.settings.step_size)
        if self.settings.random_steps:
            for run, seed in zip(steps, opening.seeds, strict=True):
                factors = np.random.default_rng([seed, 2]).standard_normal((size, width), np.float32)
                run *= torch.from_numpy(factors).abs().to(run)
        return steps.view(-1, width)

    def prepare(self, generation: int) -> None:
        """Choose the random numbers of this generation."""
        self.streams.seek(generation)

    def ask(self) -> Tensor:
        """Recombine pairs of parents, adapt the step sizes, and mutate the children."""
        mates = self.streams.current[:2].permute(1, 2, 0).reshape(self.runs, -1)
        coins, shared, own, noise = self.streams.current[2:].flatten(1)
        pools, pairs = (self.genes, self.steps), self.order.gather(1, mates).view(-1, 2)
        coin_flips = partial(self._read, self.coins, coins)
        parents = Parents(pools, self.order[:, : self.mu], pairs, self.random, coin_flips)
        genes, steps = self.recombine(parents, lambda: parents.mean()[1])
        self._adapt(steps.flatten(0, 1), shared, own)
        children = Children(genes, steps, self.random, partial(self._read, self.normal, noise))
        genes, steps = self.mutate(children, lambda: steps)

        dropped = self.order[:, self.mu :].flatten()
        _overwrite(self.genes, dropped, genes.flatten(0, 1))
        _overwrite(self.steps, dropped, steps.flatten(0, 1))
        if self.rescoring:
            return self.genes.index_select(0, self.order.flatten()).unflatten(0, (self.runs, -1))
        return genes

    def _read(self, windows: Windows, offsets: Tensor) -> Tensor:
        return windows.read(offsets, self.buffer).view(self.runs, self.brood, -1)

    def _adapt(self, steps: Tensor, shared: Tensor, own: Tensor) -> None:
        """Log-normal self-adaptation: a step that makes a good child survives with it."""
        if self.settings.adaptation in ("per_gene", "single"):
            steps *= self.shared_factors.index_select(0, shared)[:, None]
        if self.settings.adaptation == "per_gene":
            steps *= self.lognormal.read(own, self.buffer)

    def tell(self, losses: Tensor) -> None:
        """Select the next parents."""
        parents, children = (losses[:, : self.mu] if self.rescoring else self.losses), losses[:, -self.brood :]
        if self.settings.adaptation == "one_fifth":
            self._follow_success(parents, children)
        if self.elitist:
            ranked, ranks = torch.cat([parents, children], 1).sort(stable=True)
            self.order.copy_(self.order.gather(1, ranks))
        else:
            ranked, ranks = children.sort(stable=True)
            self.order.copy_(torch.cat([self.order[:, self.mu :].gather(1, ranks), self.order[:, : self.mu]], 1))
        self.losses.copy_(ranked[:, : self.mu])

    def _follow_success(self, parents: Tensor, children: Tensor) -> None:
        """Rechenberg's rule: lengthen the steps while over a fifth of the children beat their first parent."""
        rate = (children < parents.gather(1, self.streams.current[0])).to(self.steps.dtype).mean(1)
        damping = (1 - SUCCESS_RATE) * math.sqrt(1 + self.genes.shape[1] / self.brood)
        self.steps.view(self.runs, -1).mul_(((rate - SUCCESS_RATE) / damping).exp()[:, None])

    def state(self) -> dict[str, Tensor]:
        """The population, with its step sizes, order and losses, and what the operators keep."""
        population = {"genes": self.genes, "steps": self.steps, "order": self.order, "losses": self.losses}
        return population | self.recombine.state() | self.mutate.state()
