"""What the strategies from EvoTorch share. Each moves one Gaussian instead of a population."""

import logging
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor

from evolab.evolve.evotorch_import import import_evotorch
from evolab.evolve.strategies.gaussian import elite_mean
from evolab.evolve.strategy import Opening, Strategy
from evolab.parameters import check_count

LEAST_OFFSPRING = 8


@contextmanager
def _quiet() -> Iterator[None]:
    """EvoTorch logs each new problem to stdout, and torch warns of the way it copies tensors."""
    level = logging.root.manager.disable
    logging.disable(max(level, logging.WARNING))
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logging.disable(level)


def _global_stream_kept(device: torch.device) -> AbstractContextManager[None]:
    """EvoTorch samples with the problem's generator, but draws unused numbers from the global one on the way."""
    if device.type == "cpu":
        return torch.random.fork_rng([])
    return torch.random.fork_rng([device], device_type=device.type)


class Distribution(Strategy):
    """One EvoTorch searcher for each run, turned into ask and tell so that a single call can score all runs.

    Its saved state is the losses that it was told: hearing them again rebuilds all that EvoTorch keeps private.
    """

    algorithm: str  # the name of a class in `evotorch.algorithms`

    def __init__(self, opening: Opening) -> None:
        check_count("offspring", opening.settings.offspring, LEAST_OFFSPRING)
        self.settings, self.evaluations, self.device = opening.settings, opening.evaluations, opening.sample.device
        self.losses = opening.sample.new_zeros(len(opening.seeds), self._population())
        steps = opening.first_steps.abs().expand(opening.sample.shape[2])
        with _quiet(), _global_stream_kept(self.device):
            self.searchers = [
                self._searcher(run, centre[0], steps.clone(), int(opening.seeds[run]))
                for run, centre in enumerate(elite_mean(opening))
            ]
        self.told: list[Tensor] = []

    def ask(self) -> Tensor:
        """Sample each run's candidates from its distribution."""
        with _global_stream_kept(self.device):
            return torch.stack([self._sample(searcher) for searcher in self.searchers])

    def tell(self, losses: Tensor) -> None:
        """Move each run's distribution towards its better candidates."""
        self.told.append(losses)
        self.losses = losses[:, : self._population()].to(self.losses.dtype)
        for searcher, own in zip(self.searchers, self.losses, strict=True):
            searcher.population.set_evals(own)

    def best_guess(self) -> Tensor:
        """The mean from which each run's latest candidates were drawn."""
        return torch.stack([searcher.status["center"].as_subclass(Tensor) for searcher in self.searchers])

    def state(self) -> dict[str, Tensor]:
        """All losses so far, from which the distributions can be rebuilt."""
        return {"told": torch.stack(self.told)} if self.told else {}  # safetensors may not read an empty tensor

    def restore(self, state: dict[str, Tensor]) -> None:
        """Rebuild the distributions by replaying the saved losses."""
        for losses in state.get("told", ()):
            self.ask()
            self.tell(losses.to(self.device))

    def _options(self, genes: int) -> dict[str, Any]:
        """Further arguments for the algorithm."""
        return {}

    def _population(self) -> int:
        return self.evaluations

    def _sample(self, searcher: Any) -> Tensor:
        searcher.step()  # learns from the losses that `tell` left, then samples
        return searcher.population.access_values()

    def _searcher(self, run: int, centre: Tensor, steps: Tensor, seed: int) -> Any:
        evotorch = import_evotorch()
        problem = evotorch.Problem(
            "min",
            lambda _: self.losses[run],
            solution_length=len(centre),
            initial_bounds=(0, 1),
            dtype=centre.dtype,
            device=centre.device,
            seed=seed,
            vectorized=True,
            store_solution_stats=False,
        )
        start = {"popsize": self._population(), "center_init": centre, "stdev_init": steps}
        return getattr(evotorch.algorithms, self.algorithm)(problem, **start, **self._options(len(centre)))
