"""The loop around a strategy: the first sample, the best so far, early stopping, saving and resuming."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from evolab.errors import InputError
from evolab.evolve.noise import BLOCK
from evolab.evolve.settings import Settings
from evolab.evolve.strategy import Opening, copy_state, fittest
from evolab.parameters import check_count
from evolab.replay import repays, stepper

STRATEGY_PREFIX = "strategy/"  # keeps the names in a strategy's state apart from the search's own


@dataclass(frozen=True)
class Result:
    """What a search has found. With a list of seeds, every tensor but `evaluations` has the run as its first axis.

    Attributes:
        best: The best candidate, (genes,).
        loss: Its loss.
        generations: How many generations were run, which is fewer than were asked for if patience ran out.
        history: The best loss of the first sample and after each generation.
        evaluations: How many evaluations one run had spent at each point of the history.
    """

    best: Tensor
    loss: Tensor
    generations: Tensor
    history: Tensor
    evaluations: Tensor


class Search:
    """A search that can be run in parts, saved and resumed.

    Parameters:
        objective: Maps candidates (count, genes) to losses (count,); with a list of seeds, (runs, count, genes) to
            (runs, count). It must not change or keep its argument. Losses that are NaN or infinite rank last.
        start: A tensor of floats, (genes,) or (runs, genes). The search takes its device and dtype.
        settings (default None): The `Settings` of the strategy. None takes the defaults.
        seed (default 0): A list of seeds makes that many independent runs in one batch. Each has a random stream of its
            own, and the global random state is left alone.
        spread (default 1.0): The first sample is start + spread * N(0, 1). Give one number, or one for each gene.
        resample (default None): A function that is called with the generation's number before each scoring, and may
            change the objective. Parents are then scored again.
        graph (default False): Replay each generation as a CUDA graph. The objective must then be pure tensor code.
    """

    @torch.no_grad()
    def __init__(
        self,
        objective: Callable[[Tensor], Tensor],
        start: Tensor,
        settings: Settings | None = None,
        *,
        seed: int | Sequence[int] = 0,
        spread: float | Tensor = 1.0,
        resample: Callable[[int], None] | None = None,
        graph: bool = False,
    ) -> None:
        self.objective, self.resample, self.settings = objective, resample, settings or Settings()
        self.single = isinstance(seed, Integral) or not np.ndim(seed)
        self.seeds: list[Any] = [seed] if self.single else np.asarray(seed).tolist()
        self.generation = 0
        opening = self._open(start, spread)
        self.strategy = self.settings.strategy_class()(opening)
        self._asked = (len(self.seeds), opening.evaluations, start.shape[-1])
        self.best, self.loss = fittest(opening.sample, opening.losses)
        self.record = self.loss.clone()
        self.age = torch.zeros_like(self.loss, dtype=torch.int64)
        self.stale = torch.zeros_like(self.age)
        self.history = [self.loss.clone()]
        self._take = stepper(start.device, graph and self.strategy.replayable)

    def _open(self, start: Tensor, spread: float | Tensor) -> Opening:
        runs = len(self.seeds)
        check_count("The number of seeds", runs, 1)
        for seed in self.seeds:
            check_count("seed", seed, 0)
        if not isinstance(start, Tensor) or not start.is_floating_point() or not start.ndim or not start.numel():
            raise InputError("start must be a tensor of floats, such as torch.zeros(genes).")
        genes = start.shape[-1]
        if start.shape[:-1] not in ((), (runs,)):
            raise InputError(f"start must have the shape ({genes},) or ({runs}, {genes}), not {tuple(start.shape)}.")
        spread = torch.as_tensor(spread, dtype=start.dtype, device=start.device)
        if spread.shape not in ((), (genes,)):
            raise InputError(f"spread must be one number or {genes}, one a gene, not {tuple(spread.shape)}.")
        sample = torch.empty(runs, self.settings.mu, genes)
        for seed, run in zip(self.seeds, sample, strict=True):
            private = int(np.random.default_rng([seed, 0]).integers(2**63))
            run.normal_(generator=torch.Generator().manual_seed(private))
        start = start.expand(runs, genes)[:, None].clone()
        sample = sample.to(start).mul_(spread).add_(start)
        if self.resample:
            self.resample(0)
        return Opening(self.settings, self.seeds, start, spread, sample, self._score(sample), bool(self.resample))

    def _score(self, candidates: Tensor) -> Tensor:
        shown = candidates[0] if self.single else candidates
        losses = self.objective(shown)
        if not isinstance(losses, Tensor) or losses.shape != shown.shape[:-1]:
            got = tuple(losses.shape) if isinstance(losses, Tensor) else type(losses).__name__
            raise InputError(f"The objective must return a tensor of shape {tuple(shown.shape[:-1])}, not {got}.")
        losses = losses.to(candidates.device, torch.promote_types(losses.dtype, candidates.dtype))
        return losses.reshape(candidates.shape[:2]).nan_to_num(math.inf, math.inf, math.inf)

    def _generation(self) -> None:
        candidates = self.strategy.ask()
        if candidates.shape != self._asked:
            name, got = type(self.strategy).__name__, tuple(candidates.shape)
            raise InputError(f"{name}.ask must return (runs, evaluations, genes), here {self._asked}, not {got}.")
        losses = self._score(candidates)
        best, loss = fittest(candidates, losses)
        self.strategy.tell(losses)

        # A run that is out of patience ignores what follows, so that it does not depend on those that go on.
        active = self.stale < (self.settings.patience or 2**62)
        improved = (loss < self.record) & active
        accepted = active if self.resample else improved
        torch.where(accepted[:, None], best, self.best, out=self.best)
        torch.where(accepted, loss, self.loss, out=self.loss)
        torch.where(improved, loss, self.record, out=self.record)
        self.stale.add_(1).masked_fill_(improved, 0)
        self.age.add_(active)

    @property
    def stopped(self) -> bool:
        """Whether all runs are out of patience."""
        return self.settings.patience is not None and bool((self.stale >= self.settings.patience).all())

    @torch.no_grad()
    def run(self, generations: int) -> Self:
        """Go on for that many generations more."""
        check_count("generations", generations, 0)
        for _ in range(generations):
            # Asking a GPU makes the host wait for it, so ask seldom.
            if (self.loss.is_cpu or self.generation % BLOCK == 0) and self.stopped:
                break
            self.strategy.prepare(self.generation)
            self.generation += 1
            if self.resample:
                self.resample(self.generation)
            self._take(self._generation)
            self.history.append(self.loss.clone())
        return self

    def result(self) -> Result:
        """What the search has found so far."""
        points = int(self.age.max()) + 1
        each = self.settings.evaluations_a_generation(bool(self.resample))
        parts = self.best.clone(), self.loss.clone(), self.age.clone(), torch.stack(self.history[:points], 1)
        best, loss, age, history = (part[0] if self.single else part for part in parts)
        return Result(best, loss, age, history, self.settings.mu + each * torch.arange(points))

    def _progress(self) -> dict[str, Tensor]:
        return {"best": self.best, "loss": self.loss, "record": self.record, "age": self.age, "stale": self.stale}

    def _signature(self) -> Tensor:
        text = repr((self.settings, self.seeds, list(self.best.shape), self.best.dtype, bool(self.resample)))
        return torch.tensor(list(text.encode()), dtype=torch.uint8)

    def state(self) -> dict[str, Tensor]:
        """A copy of all that `restore` needs, as plain CPU tensors for `safetensors.torch.save_file`."""
        own = {STRATEGY_PREFIX + name: tensor for name, tensor in self.strategy.state().items()}
        state = self._progress() | own | {"history": torch.stack(self.history)}
        return {name: tensor.to("cpu", copy=True) for name, tensor in state.items()} | {"signature": self._signature()}

    @torch.no_grad()
    def restore(self, state: dict[str, Tensor]) -> Self:
        """Take up where the search that gave `state` was."""
        if self.generation or "signature" not in state or not torch.equal(state["signature"].cpu(), self._signature()):
            raise InputError("A state can only be restored into a new Search with the same settings, seeds and genes.")
        copy_state(state, self._progress())
        own = {name.removeprefix(STRATEGY_PREFIX): state[name] for name in state if name.startswith(STRATEGY_PREFIX)}
        self.strategy.restore(own or state)  # older states have no prefix
        self.history = list(state["history"].to(self.loss.device))
        self.generation = len(self.history) - 1
        return self


def minimize(
    objective: Callable[[Tensor], Tensor],
    start: Tensor,
    generations: int = 200,
    *,
    seed: int | Sequence[int] = 0,
    spread: float | Tensor = 1.0,
    resample: Callable[[int], None] | None = None,
    graph: bool = False,
    **settings: Any,
) -> Result:
    """Minimise a batched objective with an evolution strategy, and return the `Result`.

    Parameters:
        objective: Maps candidates (count, genes) to losses (count,); with a list of seeds, (runs, count, genes) to
            (runs, count). It must not change or keep its argument. Losses that are NaN or infinite rank last.
        start: A tensor of floats, (genes,) or (runs, genes). The search takes its device and dtype.
        generations (default 200): The number of generations.
        seed (default 0): A list of seeds makes that many independent runs in one batch. Each has a random stream of its
            own, and the global random state is left alone.
        spread (default 1.0): The first sample is start + spread * N(0, 1). Give one number, or one for each gene.
        resample (default None): A function that is called with the generation's number before each scoring, and may
            change the objective. Parents are then scored again.
        graph (default False): Replay each generation as a CUDA graph. The objective must then be pure tensor code.
        **settings: The parameters of `Settings`, such as strategy, mu and offspring.
    """
    check_count("generations", generations, 0)
    graph = graph and repays(generations)
    search = Search(objective, start, Settings(**settings), seed=seed, spread=spread, resample=resample, graph=graph)
    return search.run(generations).result()
