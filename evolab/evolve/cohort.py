"""Runs that have restarted equally often and share one attempt, whose generations can be scored in parts."""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from evolab.evolve.attempt import Attempt
from evolab.evolve.strategy import Outset, prefixed, under

PATIENCE = 50  # for a strategy that has no test of convergence, if the user gives none


class Cohort:
    """The `runs` of a search after `restarts` restarts, the last of which came after `began` evaluations.

    Attributes:
        members: The runs that still take part, each with its row. Those that have left are carried along, unread.
    """

    def __init__(self, outset: Outset, runs: list[int], restarts: int, began: int) -> None:
        self.runs, self.restarts, self.began = runs, restarts, began
        self.members = {run: row for row, run in enumerate(runs)}
        self.index = torch.tensor(runs, device=outset.start.device)
        growth, seeds = 2**restarts, [outset.seeds[run] for run in runs]
        self.settings = replace(outset.settings, mu=growth * outset.settings.mu, offspring=growth * outset.evaluations)
        if restarts:
            seeds = [int(np.random.default_rng([seed, 4, restarts]).integers(2**63)) for seed in seeds]
        self.attempt = Attempt(replace(outset, settings=self.settings, seeds=seeds, start=outset.start[self.index]))
        self.resumable = self.settings.strategy_class().resumable()
        self.record, self.stale = [math.inf] * len(runs), [0] * len(runs)
        self.candidates: Tensor | None = None
        self.told: list[Tensor] = []
        self.before_asking: dict[str, Tensor] = {}

        # A restart's first sample repeats some candidates, so that it ends when a generation of its size does.
        self.waiting = self.settings.mu
        if restarts:
            self.waiting += -(began + self.settings.mu) % self.settings.offspring

    @property
    def between_generations(self) -> bool:
        """Whether it has a strategy, and that is waiting for no losses."""
        return self.candidates is None and self.attempt.strategy is not None

    def ask(self, count: int) -> Tensor:
        """The next `count` candidates of each run, of the `waiting` ones that are left in this generation."""
        if self.candidates is None:
            if self.resumable and count < self.waiting:  # no strategy can be saved between its ask and its tell
                self.before_asking = {name: tensor.clone() for name, tensor in self.attempt.state().items()}
            self.attempt.prepare()
            self.candidates = self.attempt.ask()
            self.size = self.candidates.shape[1]
            if self.size < self.waiting:
                self.candidates = self.candidates[:, torch.arange(self.waiting) % self.size]
        return self.candidates.narrow(1, self.candidates.shape[1] - self.waiting, count)

    def tell(self, losses: Tensor) -> list[int]:
        """Take the losses of those candidates. Returns the members for which this attempt is over."""
        self.told.append(losses)
        self.waiting -= losses.shape[1]
        if self.waiting:
            return []
        losses = torch.cat(self.told, 1)[:, : self.size]
        self.candidates, self.told, self.waiting = None, [], self.settings.offspring
        for row, loss in enumerate(losses.amin(1).tolist()):
            self.stale[row] = 0 if loss < self.record[row] else self.stale[row] + 1
            self.record[row] = min(loss, self.record[row])
        converged = self.attempt.tell(losses)
        patience = self.settings.patience or (PATIENCE if converged is None else math.inf)
        flags = [False] * len(losses) if converged is None else converged.tolist()
        members = self.members.items()
        return [run for run, row in members if flags[row] or self.stale[row] >= patience or self.on_target(run)]

    def on_target(self, run: int) -> bool:
        """Whether that member has reached the target loss."""
        return self.settings.target is not None and self.record[self.members[run]] <= self.settings.target

    def state(self) -> dict[str, Tensor]:
        """The attempt as it was before the current generation, and the losses that are told since."""
        attempt = self.before_asking if self.told and self.resumable else self.attempt.state()
        counts = {"record": torch.tensor(self.record, dtype=torch.float64), "stale": torch.tensor(self.stale)}
        return prefixed("attempt", attempt) | counts | ({"told": torch.cat(self.told, 1)} if self.told else {})

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take up where the cohort that gave `state` was."""
        self.attempt.restore(under("attempt", state))
        self.record, self.stale = state["record"].tolist(), state["stale"].tolist()
        if self.attempt.strategy is not None:
            self.waiting = self.settings.offspring
        if "told" in state:
            device = self.ask(state["told"].shape[1]).device
            self.tell(state["told"].to(device))


def regrouped(outset: Outset, cohorts: list[Cohort], spent: int) -> Cohort:
    """One cohort of all their members. They must be between generations, and have restarted equally often."""
    whole = Cohort(outset, [run for cohort in cohorts for run in cohort.members], cohorts[0].restarts, spent)
    states = [(cohort.state(), list(cohort.members.values())) for cohort in cohorts]
    names = [name for name, tensor in states[0][0].items() if tensor.ndim]
    state = {name: torch.cat([own[name][rows] for own, rows in states]) for name in names}
    # A number that does not depend on which runs share the cohort.
    whole.restore(state | {"attempt/generation": torch.tensor(spent // whole.settings.offspring)})
    return whole
