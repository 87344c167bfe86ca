"""OpenAI's evolution strategy (Salimans et al. 2017): mirrored noise of a fixed size, and Adam on its estimate."""

from typing import Any

import torch
from torch import Tensor

# The optimiser classes import torch's compiler, which takes longer than a small search; their functions do not.
from torch.optim.adam import adam

from evolab.evolve.strategies.gaussian import Gaussian, weighted_sum
from evolab.evolve.strategy import Opening
from evolab.parameters import check_count, check_number


class MovingMean:
    """Moves `mean` in place by Adam, against estimates of the loss's slope. `OpenAIES` describes the parameters."""

    def __init__(self, mean: Tensor, learning_rate: float, weight_decay: float, anneal: int | None) -> None:
        check_number("learning_rate", learning_rate)
        check_number("weight_decay", weight_decay)
        check_count("anneal", anneal, optional=True)
        self.mean, self.learning_rate, self.weight_decay, self.anneal = mean, learning_rate, weight_decay, anneal
        self.slopes, self.squares = torch.zeros_like(mean), torch.zeros_like(mean)
        self.moves = torch.zeros(())

    def move(self, slope: Tensor, generation: int) -> None:
        """Take the step of that generation, which is counted from 0."""
        left = 1 if self.anneal is None else max(0, 1 - generation / self.anneal)
        settings: dict = {"lr": float(self.learning_rate * left), "weight_decay": float(self.weight_decay)}
        settings |= {"beta1": 0.9, "beta2": 0.999, "eps": 1e-8, "amsgrad": False, "maximize": False}
        settings |= {"decoupled_weight_decay": True, "foreach": False}  # a fused step rounds a batch of runs otherwise
        adam([self.mean], [slope], [self.slopes], [self.squares], [], [self.moves], **settings)

    def state(self) -> dict[str, Tensor]:
        """The live tensors that a move changes."""
        return {"mean": self.mean, "slopes": self.slopes, "squares": self.squares, "moves": self.moves}


class OpenAIES(Gaussian):
    """Estimates the slope from the ranks of mirrored pairs. An odd evaluation that is left over goes to the centre.

    Parameters:
        opening: The scored first sample.
        learning_rate (default None): About how far a gene can move in one generation. None means half the step size.
        weight_decay (default 0.0): Each generation shrinks the mean by this number times the learning rate.
        anneal (default None): The number of generations over which the learning rate falls to zero. None keeps it.
    """

    def __init__(
        self, opening: Opening, learning_rate: float | None = None, weight_decay: float = 0.0, anneal: int | None = None
    ) -> None:
        super().__init__(opening)
        self.utilities = torch.linspace(-0.5, 0.5, self.count).to(self.mean)
        rate = opening.settings.step_size / 2 if learning_rate is None else learning_rate
        self.moving = MovingMean(self.mean, rate, weight_decay, anneal)

    @classmethod
    def defaults(cls, genes: int) -> dict[str, Any]:
        """A short step, since it stays the same for the whole search."""
        return {"offspring": 128, "step_size": 0.1}

    def _noise(self) -> Tensor:
        half = self.random.normal(self.count // 2, self.genes)
        return torch.cat([half, -half, torch.zeros_like(half[:, : self.count % 2])], 1)

    def _update(self, order: Tensor) -> None:
        self.moving.move(weighted_sum(self._by_rank(self.utilities, order), self.noise), self.generation)

    def state(self) -> dict[str, Tensor]:
        """The distribution and Adam's moments."""
        return super().state() | self.moving.state()
