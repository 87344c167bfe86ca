"""Starting a run again with twice the population, as IPOP-CMA-ES does (Auger and Hansen 2005), for any strategy.

The runs of a batch restart at different times, yet the objective always gets equally many candidates for each: as many
as the smallest population has. A larger generation is scored in parts, so all runs spend their budgets in step.
"""

import torch
from torch import Tensor

from evolab.evolve.cohort import Cohort, regrouped
from evolab.evolve.strategy import Outset, copy_state, prefixed, under


class Restarts:
    """Stands in for an `Attempt`. All runs set out in one cohort, and each leaves it for a new one when it restarts."""

    def __init__(self, outset: Outset) -> None:
        runs = list(range(len(outset.seeds)))
        self.outset, self.cohorts = outset, [Cohort(outset, runs, 0, 0)]
        self.regroups = outset.settings.strategy_class().regroupable
        self.ended = torch.zeros(len(runs), dtype=torch.bool, device=outset.start.device)
        self.spent = -outset.settings.mu  # evaluations for each run since the first sample
        self._find_rows()

    def prepare(self, most: int) -> None:
        """Choose how many candidates to ask for: a multiple of `offspring`, which is `most` times that at most."""
        self.count = min((cohort.waiting for cohort in self.cohorts), default=self.outset.evaluations)
        if self.spent >= 0:
            self.count = min(self.count, most * self.outset.evaluations)

    def ask(self) -> Tensor:
        """The next candidates of each run's current attempt. A run that has ended gets its start."""
        asked = [cohort.ask(self.count) for cohort in self.cohorts]
        return torch.cat([*asked, self.outset.start.expand(-1, self.count, -1)]).index_select(0, self.rows)

    def tell(self, losses: Tensor) -> Tensor:
        """Pass on the losses, and restart the runs whose attempt is over. Returns which runs have ended for good."""
        self.spent += self.count
        changed = set()
        for cohort in list(self.cohorts):
            was_opening = cohort.attempt.strategy is None
            over = cohort.tell(losses.index_select(0, cohort.index))
            for run in over:
                if cohort.on_target(run) or cohort.restarts == self.outset.settings.restarts:
                    self.ended[run] = True
                else:
                    self.cohorts.append(Cohort(self.outset, [run], cohort.restarts + 1, self.spent))
                del cohort.members[run]
            if over or (was_opening and cohort.between_generations and cohort.restarts):
                changed.add(cohort.restarts)
        if changed:
            self.cohorts = [cohort for cohort in self.cohorts if cohort.members]
            for restarts in changed if self.regroups else ():
                self._regroup(restarts)
            self._find_rows()
        return self.ended

    def _find_rows(self) -> None:
        """Where each run's candidates are, among those of all cohorts followed by the starts."""
        rows: dict[int, int] = {}
        first = 0
        for cohort in self.cohorts:
            rows |= {run: first + row for run, row in cohort.members.items()}
            first += len(cohort.runs)
        self.rows = torch.tensor(
            [rows.get(run, first + run) for run in range(len(self.ended))], device=self.ended.device
        )

    def _regroup(self, restarts: int) -> None:
        """One strategy for several runs costs little more than one for a single run."""
        alike = [cohort for cohort in self.cohorts if cohort.restarts == restarts and cohort.between_generations]
        if alike:
            others = [cohort for cohort in self.cohorts if cohort not in alike]
            self.cohorts = [*others, regrouped(self.outset, alike, self.spent)]

    def state(self) -> dict[str, Tensor]:
        """The tensors from which `restore` can go on."""
        state = {"ended": self.ended, "counts": torch.tensor([self.spent, len(self.cohorts)])}
        for number, cohort in enumerate(self.cohorts):
            who = {"runs": cohort.runs, "members": list(cohort.members), "origin": [cohort.restarts, cohort.began]}
            state |= prefixed(f"cohort {number}", cohort.state() | {name: torch.tensor(who[name]) for name in who})
        return state

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take up where the restarts that gave `state` were."""
        copy_state(state, {"ended": self.ended})
        self.spent, count = state["counts"].tolist()
        self.cohorts = []
        for number in range(count):
            own = under(f"cohort {number}", state)
            cohort = Cohort(self.outset, own["runs"].tolist(), *own["origin"].tolist())
            cohort.members = {run: cohort.members[run] for run in own["members"].tolist()}
            cohort.restore(own)
            self.cohorts.append(cohort)
        self._find_rows()
