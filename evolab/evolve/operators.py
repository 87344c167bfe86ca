"""Recombination and mutation: what an operator gets and gives, and the built-in operators.

An operator returns the children's genes (runs, children, genes), or a pair of genes and steps.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from torch import Tensor
from torch.nn.functional import embedding_bag

from evolab.errors import InputError
from evolab.evolve.noise import Randomness
from evolab.evolve.parts import path_of
from evolab.evolve.settings import Settings
from evolab.evolve.strategy import check_tensor, prefixed

Individuals = tuple[Tensor, Tensor]  # genes and steps


class Parents:
    """What a recombination gets: two random parents for each child.

    Its methods give new tensors in pairs: the genes (runs, children, genes), and their steps. The steps have the same
    shape if they adapt per gene, and otherwise a last axis of length 1. If the operator returns no steps, a child gets
    the mean of its parents' steps.

    Attributes:
        random: The `Randomness` to draw from.
        coins: A function that gives this generation's coin flips, a 0 or a 1 for each gene of each child.
    """

    def __init__(
        self, pools: Individuals, ranked: Tensor, pairs: Tensor, random: Randomness, coins: Callable[[], Tensor]
    ) -> None:
        self._pools, self._ranked, self._pairs = pools, ranked, pairs
        self.random, self.coins = random, coins

    def first(self) -> Individuals:
        """Each child's first parent."""
        return self._each(lambda pool: pool.index_select(0, self._pairs[:, 0]))

    def second(self) -> Individuals:
        """Each child's second parent."""
        return self._each(lambda pool: pool.index_select(0, self._pairs[:, 1]))

    def mean(self) -> Individuals:
        """The mean of each child's two parents."""
        halves = self._pools[0].new_full(self._pairs.shape, 0.5)
        # embedding_bag gathers and sums in one pass.
        return self._each(lambda pool: embedding_bag(self._pairs, pool, mode="sum", per_sample_weights=halves))

    def centroid(self) -> Individuals:
        """The mean of all parents, once for each child."""
        rows, brood = self._ranked.contiguous(), len(self._pairs) // len(self._ranked)
        return self._each(lambda pool: embedding_bag(rows, pool, mode="mean")[:, None].repeat(1, brood, 1))

    def _each(self, take: Callable[[Tensor], Tensor]) -> Individuals:
        genes, steps = (take(pool).view(len(self._ranked), -1, pool.shape[1]) for pool in self._pools)
        return genes, steps


@dataclass(frozen=True)
class Children:
    """What a mutation gets: the recombined children, whose tensors it may change in place.

    Attributes:
        genes: Their genes, (runs, children, genes).
        steps: Their step sizes, already adapted. The last axis has length 1 unless they adapt per gene.
        random: The `Randomness` to draw from.
        noise: A function that gives this generation's standard normal numbers, one for each gene of each child. It
            reads them from a table, which is quicker than drawing them.
    """

    genes: Tensor
    steps: Tensor
    random: Randomness
    noise: Callable[[], Tensor]


class Operator:
    """The "recombination" or "mutation" of some settings, with its options, and with checks of what it returns.

    The children's genes must be like the tensor `genes`, and each child has `step_count` steps.
    """

    def __init__(self, role: str, settings: Settings, genes: Tensor, step_count: int) -> None:
        found, options = settings.part(role)
        self.role, self.source = role, f"The {role} {path_of(found)}"
        self.like, self.step_shape = genes, (*genes.shape[:2], step_count)
        self.function = found(**options) if isinstance(found, type) else partial(found, **options)
        if not callable(self.function):
            raise InputError(f"{self.source} must define __call__.")

    def __call__(self, given: Parents | Children, usual_steps: Callable[[], Tensor]) -> Individuals:
        """The genes and steps that the operator makes, with `usual_steps` if it makes only genes."""
        made = self.function(given)
        genes, steps = made if isinstance(made, tuple | list) and len(made) == 2 else (made, usual_steps())
        check_tensor(self.source, genes, "genes as (runs, children, genes)", self.like.shape, self.like)
        check_tensor(self.source, steps, "steps in the shape of those that it got", self.step_shape, self.like)
        return genes.contiguous(), steps.contiguous()

    def state(self) -> dict[str, Tensor]:
        """The live tensors of an operator that keeps some between generations, and names them in `state`."""
        return prefixed(self.role, getattr(self.function, "state", dict)())


def average(parents: Parents) -> Individuals:
    """Start halfway between two parents."""
    return parents.mean()


def uniform(parents: Parents) -> Individuals:
    """Take each gene from either parent. A step travels with its gene."""
    (genes, steps), (other_genes, other_steps), heads = parents.first(), parents.second(), parents.coins()
    return genes.lerp_(other_genes, heads), steps.lerp_(other_steps, heads[..., : steps.shape[2]])


def centroid(parents: Parents) -> Individuals:
    """Start from the mean of all parents."""
    return parents.centroid()


def first_parent(parents: Parents) -> Individuals:
    """Copy one parent."""
    return parents.first()


def gaussian(children: Children) -> Tensor:
    """Add each step times a standard normal number."""
    return children.genes.addcmul_(children.steps, children.noise())
