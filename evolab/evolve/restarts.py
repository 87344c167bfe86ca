"""Starting a run again with twice the population, as IPOP-CMA-ES does (Auger and Hansen 2005), for any strategy.

The runs of a batch restart at different times, yet the objective always gets `offspring` candidates for each. A
generation of twice that size is scored in two such portions, one of four times that size in four, and so on.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from evolab.evolve.attempt import Attempt
from evolab.evolve.strategy import Outset, copy_state, prefixed, under

PATIENCE = 50  # for a strategy that has no test of convergence, if the user gives none


class Portions:
    """An attempt whose generations are asked for and told in portions of `width` candidates."""

    def __init__(self, outset: Outset, width: int) -> None:
        self.attempt, self.width, self.settings = Attempt(outset), width, outset.settings
        self.record = [math.inf] * len(outset.seeds)
        self.stale = [0] * len(outset.seeds)
        self.portions: tuple[Tensor, ...] = ()
        self.told: list[Tensor] = []
        self.before_asking: dict[str, Tensor] = {}
        self.resumable = self.settings.strategy_class().resumable()

    def ask(self) -> Tensor:
        """The next portion. The first sample may not fill its last portion, which then repeats some candidates."""
        if not self.portions:
            if self.resumable:  # no strategy can be saved between its ask and its tell
                self.before_asking = {name: tensor.clone() for name, tensor in self.attempt.state().items()}
            self.attempt.prepare()
            candidates = self.attempt.ask()
            self.count = candidates.shape[1]
            if self.count % self.width:
                candidates = candidates[:, torch.arange(self.count + -self.count % self.width) % self.count]
            self.portions = candidates.split(self.width, 1)
        return self.portions[len(self.told)]

    def tell(self, losses: Tensor) -> list[int]:
        """Take the losses of that portion. Returns the runs for which this attempt is over."""
        self.told.append(losses)
        if len(self.told) < len(self.portions):
            return []
        losses, self.told, self.portions = torch.cat(self.told, 1)[:, : self.count], [], ()
        return self.tell_whole(losses)

    def tell_whole(self, losses: Tensor) -> list[int]:
        """As `tell`, for a whole generation."""
        for run, loss in enumerate(losses.amin(1).tolist()):
            self.stale[run] = 0 if loss < self.record[run] else self.stale[run] + 1
            self.record[run] = min(loss, self.record[run])
        converged = self.attempt.tell(losses)
        patience = self.settings.patience or (PATIENCE if converged is None else math.inf)
        flags = [False] * len(losses) if converged is None else converged.tolist()
        return [run for run, flag in enumerate(flags) if flag or self.stale[run] >= patience or self.on_target(run)]

    def on_target(self, run: int) -> bool:
        """Whether that run has reached the target loss."""
        return self.settings.target is not None and self.record[run] <= self.settings.target

    def state(self) -> dict[str, Tensor]:
        """The attempt as it was before the current generation, and the portions of it that are told."""
        attempt = self.before_asking if self.portions and self.resumable else self.attempt.state()
        counts = {"record": torch.tensor(self.record, dtype=torch.float64), "stale": torch.tensor(self.stale)}
        return prefixed("attempt", attempt) | counts | ({"told": torch.stack(self.told)} if self.told else {})

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take up where the portions that gave `state` were."""
        self.attempt.restore(under("attempt", state))
        self.record, self.stale = state["record"].tolist(), state["stale"].tolist()
        for losses in state.get("told", ()):
            self.tell(losses.to(self.ask().device))


class Restarts:
    """Stands in for an `Attempt`. The first attempt holds all runs, and each later one holds a single run."""

    def __init__(self, outset: Outset) -> None:
        self.outset, self.first = outset, Portions(outset, outset.evaluations)
        self.later: dict[int, Portions] = {}
        self.in_first = set(range(len(outset.seeds)))
        self.restarted = torch.zeros(len(outset.seeds), dtype=torch.int64)
        self.ended = torch.zeros(len(outset.seeds), dtype=torch.bool, device=outset.start.device)
        self.idle = outset.start.expand(-1, outset.evaluations, -1).split(1)

    def prepare(self) -> None:
        """Do the host's part of the next `ask`."""
        if self.in_first:
            self.first.attempt.prepare()

    def ask(self) -> Tensor:
        """The next candidates of each run's current attempt."""
        parts = self.first.attempt.ask().split(1) if self.in_first else self.idle
        return torch.cat([self.later[run].ask() if run in self.later else part for run, part in enumerate(parts)])

    def tell(self, losses: Tensor) -> Tensor:
        """Pass on the losses, and restart the runs whose attempt is over. Returns which runs have ended for good."""
        each = losses.split(1)
        over = [(run, own.on_target(0)) for run, own in self.later.items() if own.tell(each[run])]
        if self.in_first:  # it also hears the losses of the runs that have left it, and nobody reads what follows
            over += [(run, self.first.on_target(run)) for run in self.first.tell_whole(losses) if run in self.in_first]
        for run, on_target in over:
            self.in_first.discard(run)
            self.later.pop(run, None)
            if on_target or self.restarted[run] == self.outset.settings.restarts:
                self.ended[run] = True
            else:
                self.restarted[run] += 1
                self._begin(run)
        return self.ended

    def _begin(self, run: int) -> None:
        outset, number = self.outset, int(self.restarted[run])
        settings = replace(
            outset.settings, mu=outset.settings.mu * 2**number, offspring=outset.settings.offspring * 2**number
        )
        seed = int(np.random.default_rng([outset.seeds[run], 4, number]).integers(2**63))
        own = replace(outset, settings=settings, seeds=[seed], start=outset.start[run : run + 1])
        self.later[run] = Portions(own, outset.evaluations)

    def state(self) -> dict[str, Tensor]:
        """The tensors from which `restore` can go on."""
        state = {"restarted": self.restarted, "ended": self.ended} | prefixed("first", self.first.state())
        for run, own in self.later.items():
            state |= prefixed(f"run {run}", own.state())
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take up where the restarts that gave `state` were."""
        copy_state(state, {"restarted": self.restarted, "ended": self.ended})
        self.first.restore(under("first", state))
        going = [run for run, ended in enumerate(self.ended.tolist()) if not ended]
        self.in_first = {run for run in going if not self.restarted[run]}
        for run in set(going) - self.in_first:
            self._begin(run)
            self.later[run].restore(under(f"run {run}", state))
