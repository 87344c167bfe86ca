"""The loop around a strategy: asking and telling, the best so far, stopping, saving and resuming."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, fields
from numbers import Integral
from typing import Any, Self

import numpy as np
import torch
from torch import Tensor

from evolab.errors import InputError, unknown
from evolab.evolve.attempt import Attempt
from evolab.evolve.bounds import Box
from evolab.evolve.noise import BLOCK, text_tensor
from evolab.evolve.restarts import Restarts
from evolab.evolve.settings import GENERATIONS, Settings
from evolab.evolve.strategy import Strategy, copy_state, fittest
from evolab.evolve.user_input import checked_losses, checked_outset, checked_start
from evolab.parameters import check_count
from evolab.replay import repays, stepper

ENDED = 2**62  # a count of stale generations that is beyond any patience


@dataclass(frozen=True)
class Result:
    """What a search has found. With a list of seeds, every tensor but `evaluations` has the run as its first axis.

    Attributes:
        best: The best candidate, (genes,).
        loss: Its loss.
        generations: How many generations were run, which is fewer than were asked for if the run ended early.
        history: The best loss of the first sample and after each generation.
        evaluations: How many evaluations one run had spent at each point of the history.
    """

    best: Tensor
    loss: Tensor
    generations: Tensor
    history: Tensor
    evaluations: Tensor


class Search:
    """A search that can be run in parts or driven by `ask` and `tell`, and that can be saved and resumed.

    Parameters:
        objective (default None): Maps candidates (count, genes) to losses (count,); with a list of seeds, (runs, count,
            genes) to (runs, count). It must not change or keep its argument. Losses that are NaN or infinite rank
            last. Without an objective, use `ask` and `tell`.
        start (default None): A tensor of floats, (genes,) or (runs, genes), or such an array or list. The search takes
            its device and dtype.
        settings (default None): The `Settings` of the strategy. None takes the defaults.
        seed (default 0): A list of seeds makes that many independent runs in one batch. Each has a random stream of its
            own, and the global random state is left alone.
        spread (default 1.0): The first sample is start + spread * N(0, 1). Give one number, or one for each gene.
        evaluations (default None): The most candidates that one run may score. Only whole generations are run.
        bounds (default None): (lower, upper), each one number or one for each gene. No candidate lies outside them.
        callback (default None): A function that is called with the `Search` after each generation, and stops it by
            returning True, or a tensor that is true for every run.
        resample (default None): A function that is called with the generation's number before each scoring, and may
            change the objective. Parents are then scored again.
        graph (default False): Replay each generation as a CUDA graph. The objective must then be pure tensor code.

    Attributes:
        settings: The `Settings`, with the strategy's defaults filled in.
        generation: How many generations have followed the first sample.
        best: Each run's best candidate so far, (runs, genes).
        loss: Its loss, (runs,).
    """

    @torch.no_grad()
    def __init__(
        self,
        objective: Callable[[Tensor], Any] | None = None,
        start: Any = None,
        settings: Settings | None = None,
        *,
        seed: int | Sequence[int] = 0,
        spread: float | Tensor = 1.0,
        evaluations: int | None = None,
        bounds: tuple[Any, Any] | None = None,
        callback: Callable[["Search"], object] | None = None,
        resample: Callable[[int], None] | None = None,
        graph: bool = False,
    ) -> None:
        for name, function in (("objective", objective), ("callback", callback), ("resample", resample)):
            if function is not None and not callable(function):
                raise InputError(f"{name} must be a function or None, not a {type(function).__name__}.")
        self.objective, self.callback, self.resample = objective, callback, resample
        self.single = isinstance(seed, Integral) or not np.ndim(seed)
        self.seeds: list[Any] = [seed] if self.single else np.asarray(seed).tolist()
        start, noisy = checked_start(start, self.seeds), resample is not None
        self._box = None if bounds is None else Box(bounds, start)
        outset = checked_outset(settings or Settings(), self.seeds, start, spread, self._box, noisy)
        self.settings, self._each = outset.settings, outset.evaluations
        self._last = None if evaluations is None else self.settings.generations_within(evaluations, noisy)
        if objective is None:  # no `run` says when to end
            self._last = self._usual_end(start.shape[2])
        self._proposer = Restarts(outset) if self.settings.restarts else Attempt(outset)
        # With restarts, patience ends an attempt and not the run.
        self._patience = ENDED if self.settings.restarts else self.settings.patience or ENDED
        graph = graph and not self.settings.restarts and self.settings.promises("replayable")
        self._take = stepper(start.device, graph and (self._last is None or repays(self._last)))

        self.generation = 0
        self.history: list[Tensor] = []
        self.best, self.loss = start[:, 0].clone(), start.new_full((len(start),), torch.inf)
        self.age = torch.zeros_like(self.loss, dtype=torch.int64)
        self.stale = torch.zeros_like(self.age)
        self._asked: Tensor | None = None
        self._halted = self._may_end = False
        if objective is not None:
            self._prepare()
            self._generation()
            self._note()

    @property
    def strategy(self) -> Strategy | None:
        """The strategy, which is made once the first sample is scored. With restarts, it is None."""
        return self._proposer.strategy if isinstance(self._proposer, Attempt) else None

    @property
    def evaluations(self) -> int:
        """How many candidates have been scored for each run."""
        return self.settings.mu + self._each * (len(self.history) - 1) if self.history else 0

    @property
    def active(self) -> Tensor:
        """Which runs go on, (runs,). The losses of the others are ignored, so their candidates need no scoring."""
        return self.stale < self._patience

    @property
    def stopped(self) -> bool:
        """Whether the budget is spent, the callback has stopped the search, or all runs have ended."""
        return self._called_off() or (self._may_end and not self.active.any())

    def _called_off(self) -> bool:
        return self._halted or (self._last is not None and len(self.history) > self._last)

    @torch.no_grad()
    def ask(self) -> Tensor:
        """The next candidates, (count, genes) or (runs, count, genes). Without an objective, it starts with `mu`."""
        self._check_told("ask again")
        if self.stopped:
            raise InputError(
                "This search has stopped, so it has no more candidates. Loop `while not search.stopped`, and give it "
                "more `evaluations` if it should go on for longer."
            )
        self._prepare()
        self._asked = self._propose()
        return self._shown(self._asked).clone()

    @torch.no_grad()
    def tell(self, losses: Any) -> None:
        """Give the losses of the candidates from `ask`, in their order, as a tensor, an array or a list."""
        if self._asked is None:
            raise InputError("No candidates are waiting for their losses. Call ask() before each tell().")
        losses = checked_losses(losses, self._shown(self._asked), "tell needs")
        candidates, self._asked = self._asked, None
        self._learn(candidates, losses)
        self._note()

    @torch.no_grad()
    def run(self, generations: int | None = None) -> Self:
        """Go on for that many generations more, unless the search stops sooner.

        With None, go on until the budget is spent. Without a budget, go on to the strategy's default number of
        generations, which is granted once more for each restart.
        """
        check_count("generations", generations, 0, optional=True)
        if self.objective is None:
            raise InputError("This search has no objective to run. Give it one, or use ask() and tell().")
        self._check_told("run")
        end = self._usual_end(self.best.shape[1]) if generations is None else self.generation + generations
        while self.generation < end:
            # Asking a GPU makes the host wait for it, so ask seldom.
            asks_device = self.loss.is_cpu or self.generation % BLOCK == 0
            if self.stopped if asks_device else self._called_off():
                break
            self._prepare(end)
            self._take(self._generation)
            self._note()
        return self

    def _usual_end(self, genes: int) -> int:
        if self._last is not None:
            return self._last
        usual = self.settings.strategy_class().defaults(genes).get("generations", GENERATIONS)
        return usual * (1 + self.settings.restarts)

    def _check_told(self, action: str) -> None:
        if self._asked is not None:
            raise InputError(f"The last candidates are waiting for their losses. Call tell() before you {action}.")

    def _prepare(self, end: int = ENDED) -> None:
        """The host's part of a generation, which a CUDA graph cannot hold. It must not pass the generation `end`."""
        if isinstance(self._proposer, Restarts):
            self._proposer.prepare(min(end, self._last or ENDED) - self.generation)
        else:
            self._proposer.prepare()
        if self.resample:
            self.resample(len(self.history))

    def _generation(self) -> None:
        assert self.objective is not None
        candidates = self._propose()
        shown = self._shown(candidates)
        self._learn(candidates, checked_losses(self.objective(shown), shown, "The objective must return"))

    def _propose(self) -> Tensor:
        candidates = self._proposer.ask()
        return self._box.fold(candidates) if self._box else candidates

    def _shown(self, runs: Tensor) -> Tensor:
        return runs[0] if self.single else runs

    def _learn(self, candidates: Tensor, losses: Tensor) -> None:
        losses = losses.reshape(candidates.shape[:2])
        best, loss = fittest(candidates, losses)
        if self.history and losses.shape[1] > self._each:
            self._note_parts(losses)
        ended = self._proposer.tell(losses)
        if self.history:
            self._follow(best, loss.type_as(self.loss))
        else:
            self.best, self.loss, self.record = best, loss, loss.clone()
        if ended is not None:
            self.stale.masked_fill_(ended, ENDED)
        if self.settings.target is not None and not self.settings.restarts:  # restarts look after it themselves
            self.stale.masked_fill_(self.loss <= self.settings.target, ENDED)
        self._may_end = ended is not None or self.settings.target is not None or self._patience < ENDED

    def _follow(self, best: Tensor, loss: Tensor) -> None:
        # A run that has ended ignores what follows, so that it does not depend on those that go on.
        active = self.active
        improved = (loss < self.record) & active
        accepted = active if self.resample else improved
        torch.where(accepted[:, None], best, self.best, out=self.best)
        torch.where(accepted, loss, self.loss, out=self.loss)
        torch.where(improved, loss, self.record, out=self.record)
        self.stale.add_(1).masked_fill_(improved, 0)
        self.age.add_(active)

    def _note_parts(self, losses: Tensor) -> None:
        """After restarts, each `offspring` candidates count as one generation, however many are scored at once."""
        parts = losses[:, : -self._each].unflatten(1, (-1, self._each)).amin(2).cummin(1).values.type_as(self.loss)
        so_far = self.loss[:, None]
        self.history += torch.where(self.active[:, None], parts.minimum(so_far), so_far).unbind(1)
        self.age.add_(self.active, alpha=parts.shape[1])

    def _note(self) -> None:
        self.history.append(self.loss.clone())
        self.generation = len(self.history) - 1
        if self.callback and self.generation:
            answer = self.callback(self)
            self._halted = bool(answer.all() if isinstance(answer, Tensor | np.ndarray) else answer)

    def _check_begun(self) -> None:
        if not self.history:
            raise InputError("This search has found nothing yet. Call ask() and tell() for its first sample.")

    def result(self) -> Result:
        """What the search has found so far."""
        self._check_begun()
        points = int(self.age.max()) + 1
        parts = self.best.clone(), self.loss.clone(), self.age.clone(), torch.stack(self.history[:points], 1)
        best, loss, age, history = map(self._shown, parts)
        return Result(best, loss, age, history, self.settings.mu + self._each * torch.arange(points))

    def _progress(self) -> dict[str, Tensor]:
        return {"best": self.best, "loss": self.loss, "record": self.record, "age": self.age, "stale": self.stale}

    def _signature(self) -> Tensor:
        facts = [self.seeds, list(self.best.shape), self.best.dtype, bool(self.resample)]
        if self._box:
            facts += [self._box.lower.tolist(), self._box.upper.tolist()]
        return text_tensor(f"({', '.join([self.settings.description(), *map(repr, facts)])})")

    def state(self) -> dict[str, Tensor]:
        """A copy of all that `restore` needs, as plain CPU tensors for `safetensors.torch.save_file`."""
        self._check_begun()
        self._check_told("save the state")
        state = self._progress() | self._proposer.state() | {"history": torch.stack(self.history)}
        state["signature"] = self._signature()
        return {name: tensor.to("cpu", copy=True).contiguous() for name, tensor in state.items()}

    @torch.no_grad()
    def restore(self, state: dict[str, Tensor]) -> Self:
        """Take up where the search that gave `state` was. The budget and the callback may differ from that one's."""
        same = "signature" in state and torch.equal(state["signature"].cpu(), self._signature())
        if self.generation or self._asked is not None or not same:
            raise InputError(
                "A state can only be restored into a new Search with the same settings, seeds, genes and bounds."
            )
        generation = len(state["history"]) - 1
        self._proposer.restore({"generation": torch.tensor(generation)} | state)
        self.loss, self.record = (self.loss.to(state["loss"].dtype, copy=True) for _ in range(2))
        copy_state(state, self._progress())
        self.history = list(state["history"].to(self.loss.device))
        self.generation, self._may_end = generation, True
        return self


def minimize(
    objective: Callable[[Tensor], Any],
    start: Any,
    generations: int | None = None,
    *,
    seed: int | Sequence[int] = 0,
    spread: float | Tensor = 1.0,
    evaluations: int | None = None,
    bounds: tuple[Any, Any] | None = None,
    callback: Callable[[Search], object] | None = None,
    resample: Callable[[int], None] | None = None,
    graph: bool = False,
    **settings: Any,
) -> Result:
    """Minimise a batched objective with an evolution strategy, and return the `Result`.

    Parameters:
        objective: Maps candidates (count, genes) to losses (count,); with a list of seeds, (runs, count, genes) to
            (runs, count). It must not change or keep its argument. Losses that are NaN or infinite rank last.
        start: A tensor of floats, (genes,) or (runs, genes), or such an array or list. The search takes
            its device and dtype.
        generations (default None): The most generations to run. None leaves that to `evaluations`, or else takes the
            strategy's default, which is 200 for "plus".
        seed (default 0): A list of seeds makes that many independent runs in one batch. Each has a random stream of its
            own, and the global random state is left alone.
        spread (default 1.0): The first sample is start + spread * N(0, 1). Give one number, or one for each gene.
        evaluations (default None): The most candidates that one run may score. Only whole generations are run.
        bounds (default None): (lower, upper), each one number or one for each gene. No candidate lies outside them.
        callback (default None): A function that is called with the `Search` after each generation, and stops it by
            returning True, or a tensor that is true for every run.
        resample (default None): A function that is called with the generation's number before each scoring, and may
            change the objective. Parents are then scored again.
        graph (default False): Replay each generation as a CUDA graph. The objective must then be pure tensor code.
        **settings: The parameters of `Settings`, such as strategy, mu, offspring and restarts.
    """
    check_count("generations", generations, 0, optional=True)
    names = [each.name for each in fields(Settings)]
    for name in settings.keys() - names:
        raise InputError(f"{unknown('setting', name, names)} A strategy's own settings go into options={{...}}.")
    search = Search(
        objective,
        start,
        Settings(**settings),
        seed=seed,
        spread=spread,
        evaluations=evaluations,
        bounds=bounds,
        callback=callback,
        resample=resample,
        graph=graph and (generations is None or repays(generations)),
    )
    return search.run(generations).result()
