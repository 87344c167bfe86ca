"""EvoTorch's SNES, PGPE, CEM and separable CMA-ES, which move one Gaussian instead of a population."""

import logging
import math
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any

import torch
from torch import Tensor

from evolab.errors import InputError
from evolab.evolve.evotorch_import import import_evotorch
from evolab.evolve.strategy import Opening

ELITE = 0.25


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


class _Run:
    """One EvoTorch searcher turned into ask and tell, so that a single call can score the candidates of all runs."""

    def __init__(self, strategy: str, centre: Tensor, step: float, count: int, seed: int) -> None:
        evotorch = import_evotorch()
        self.strategy, self.count = strategy, count
        # PGPE samples mirrored pairs; an odd evaluation left over goes to the centre.
        self.size = count - count % 2 if strategy == "pgpe" else count
        self.losses = centre.new_zeros(self.size)
        problem = evotorch.Problem(
            "min",
            lambda _: self.losses,
            solution_length=len(centre),
            initial_bounds=(0, 1),
            dtype=centre.dtype,
            device=centre.device,
            seed=seed,
            vectorized=True,
            store_solution_stats=False,
        )
        speed = step * math.sqrt(len(centre)) / 15  # the ClipUp authors' rule: a fifteenth of the search radius
        choices: dict[str, dict[str, Any]] = {
            "snes": {},
            "pgpe": {"center_learning_rate": speed / 2, "stdev_learning_rate": 0.1},
            "cem": {"parenthood_ratio": ELITE, "stdev_max_change": 0.2},
            "cmaes": {"separable": True},
        }
        algorithm = getattr(evotorch.algorithms, strategy.upper())
        self.searcher = algorithm(problem, popsize=self.size, center_init=centre, stdev_init=step, **choices[strategy])

    def ask(self) -> Tensor:
        if self.strategy == "cmaes":  # its step samples, scores and learns at once: sample now and step later
            drawn = type(self.searcher).sample_distribution(self.searcher)
            self.searcher.sample_distribution = lambda: drawn
            return drawn[2]
        self.searcher.step()  # learns from the losses that `tell` left, then samples
        candidates = self.searcher.population.access_values()
        if self.size < self.count:
            return torch.cat([candidates, candidates.mean(0, keepdim=True)])
        return candidates

    def tell(self, losses: Tensor) -> None:
        self.losses = losses[: self.size].to(self.losses.dtype)
        if self.strategy == "cmaes":
            self.searcher.step()
        else:
            self.searcher.population.set_evals(self.losses)


class Distributions:
    """Its saved state is the losses that it was told: hearing them again rebuilds all that EvoTorch keeps private."""

    replayable = False

    def __init__(self, opening: Opening) -> None:
        settings = opening.settings
        if settings.strategy == "cmaes" and opening.sample.shape[2] < 2:
            raise InputError("strategy 'cmaes' needs at least two genes. Use 'snes' or 'plus' for one.")
        elite = opening.losses.argsort(stable=True)[:, : max(1, int(ELITE * settings.mu))]
        self.device = opening.sample.device
        with _quiet(), _global_stream_kept(self.device):
            self.runs = [
                _Run(settings.strategy, sample[best].mean(0), settings.step_size, opening.evaluations, int(seed))
                for sample, best, seed in zip(opening.sample, elite, opening.seeds, strict=True)
            ]
        self.told = [opening.losses.new_empty(0, len(self.runs), opening.evaluations)]

    def prepare(self, generation: int) -> None:
        """Each run's problem holds its own generator."""

    def ask(self) -> Tensor:
        with _global_stream_kept(self.device):
            return torch.stack([run.ask() for run in self.runs])

    def tell(self, losses: Tensor) -> None:
        self.told.append(losses[None])
        for run, own in zip(self.runs, losses, strict=True):
            run.tell(own)

    def state(self) -> dict[str, Tensor]:
        return {"told": torch.cat(self.told)}

    def restore(self, state: dict[str, Tensor]) -> None:
        for losses in state["told"].to(self.device):
            self.ask()
            self.tell(losses)
