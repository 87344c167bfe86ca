"""One attempt at a problem: the first sample, and then a strategy that is held to its contract."""

import numpy as np
import torch
from torch import Tensor

from evolab.errors import InputError
from evolab.evolve.noise import Randomness
from evolab.evolve.strategy import Opening, Outset, Strategy, check_tensor, prefixed, under


class Attempt:
    """Asks for the first sample, makes the strategy once that is told, and from then on passes everything to it."""

    def __init__(self, outset: Outset) -> None:
        self.outset, self.random = outset, Randomness(outset.seeds, outset.start)
        self.shape = (len(outset.seeds), outset.evaluations, outset.start.shape[2])
        self._without_parents = (self.shape[0], outset.settings.offspring, self.shape[2])
        self.strategy: Strategy | None = None
        self.generation = 0
        sample = torch.empty(len(outset.seeds), outset.settings.mu, self.shape[2])
        for seed, run in zip(outset.seeds, sample, strict=True):
            private = int(np.random.default_rng([seed, 0]).integers(2**63))
            run.normal_(generator=torch.Generator().manual_seed(private))
        self.sample = sample.to(outset.start).mul_(outset.spread).add_(outset.start)

    def prepare(self) -> None:
        """Do the host's part of the next `ask`."""
        if self.strategy is not None:
            self.strategy.prepare(self.generation)
            self.generation += 1

    def ask(self) -> Tensor:
        """The next candidates."""
        if self.strategy is None:
            return self.sample
        candidates, source = self.strategy.ask(), f"{type(self.strategy).__name__}.ask"
        if self.outset.noisy and getattr(candidates, "shape", None) == self._without_parents:
            raise InputError(
                f"{source} must return mu + offspring candidates when the objective changes between generations, so "
                "that parents can be scored again. Use opening.evaluations, or let the learner score all training "
                "rows: raise search_batch of es_mlp, or batch_size of neuroevolution."
            )
        check_tensor(source, candidates, "(runs, evaluations, genes)", self.shape, self.outset.start)
        return candidates

    def tell(self, losses: Tensor) -> Tensor | None:
        """Pass on the losses of those candidates. Returns which runs have converged, if the strategy tests that."""
        if self.strategy is None:
            self._open(losses)
            return None
        self.strategy.tell(losses)
        converged = self.strategy.converged()
        if converged is not None:
            source = f"{type(self.strategy).__name__}.converged"
            check_tensor(source, converged, "(runs,)", self.shape[:1], self._flags)
        return converged

    def _open(self, losses: Tensor) -> Strategy:
        self.first_losses, self._flags = losses.clone(), losses.new_empty(0, dtype=torch.bool)
        maker, options = self.outset.settings.part("strategy")
        strategy = maker(Opening(**vars(self.outset), sample=self.sample, losses=losses, random=self.random), **options)
        self.strategy, self.sample = strategy, self.sample.new_empty(0)  # the strategy keeps what it needs of it
        return strategy

    def state(self) -> dict[str, Tensor]:
        """The live tensors from which `restore` can go on. There are none before the first sample is told."""
        if self.strategy is None:
            return {}
        own = self.strategy.state()
        if not isinstance(own, dict) or not all(isinstance(tensor, Tensor) for tensor in own.values()):
            raise InputError(f"{type(self.strategy).__name__}.state must return a dict of tensors.")
        shared = {"first_losses": self.first_losses, "random": self.random.state()}
        return prefixed("strategy", own) | shared | {"generation": torch.tensor(self.generation)}

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take up where the attempt that gave `state` was."""
        if not state:
            return
        if self.strategy is None and "first_losses" not in state:
            raise InputError("This state lacks the first sample's losses. Restore it into a Search with its objective.")
        strategy = self.strategy or self._open(state["first_losses"].to(self.sample.device, copy=True))
        strategy.restore(under("strategy", state) or state)  # older states have no prefix
        self.generation = int(state["generation"])
        if "random" in state:
            self.random.restore(state["random"])
