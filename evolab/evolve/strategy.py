"""What a search asks of a strategy."""

from collections.abc import Sequence
from dataclasses import dataclass

from torch import Tensor

from evolab.errors import InputError
from evolab.evolve.settings import Settings


@dataclass(frozen=True)
class Opening:
    """The scored first sample, `start + spread * N(0, 1)`, from which every strategy sets out.

    Attributes:
        settings: The `Settings` of the search.
        seeds: The seed of each run.
        start: The centre of the first sample, (runs, 1, genes).
        spread: Its standard deviation: one number, or (genes,).
        sample: The first candidates, (runs, mu, genes).
        losses: Their losses, (runs, mu).
        noisy: Whether the objective changes between generations, so that old losses mean nothing.
    """

    settings: Settings
    seeds: Sequence[int]
    start: Tensor
    spread: Tensor
    sample: Tensor
    losses: Tensor
    noisy: bool

    @property
    def evaluations(self) -> int:
        """How many candidates a strategy must give for each run and generation."""
        return self.settings.evaluations_a_generation(self.noisy)


class Strategy:
    """The ask/tell contract. A subclass is made from an `Opening`, and gives at least `ask` and `tell`.

    All tensors have the run as their first axis. To be saved and resumed, a strategy also gives `state`.
    """

    replayable = False  # True if it works in place and never waits for the device, as a CUDA graph needs

    def __init__(self, opening: Opening) -> None:
        self.settings = opening.settings

    def prepare(self, generation: int) -> None:
        """Do the host's part of a generation, which a CUDA graph cannot hold."""

    def ask(self) -> Tensor:
        """The next candidates: (runs, `opening.evaluations`, genes)."""
        raise NotImplementedError(f"{type(self).__name__} must define ask(self).")

    def tell(self, losses: Tensor) -> None:
        """Learn from the losses (runs, evaluations) of those candidates. A loss that was not finite is infinity."""
        raise NotImplementedError(f"{type(self).__name__} must define tell(self, losses).")

    def state(self) -> dict[str, Tensor]:
        """The live tensors that `ask` and `tell` change."""
        raise InputError(f"{type(self).__name__} cannot be saved or resumed, because it does not define state(self).")

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take over a saved `state`, by default by copying it into the live tensors."""
        copy_state(state, self.state())


def copy_state(source: dict[str, Tensor], target: dict[str, Tensor]) -> None:
    """Fill each tensor of `target`, in place, from the tensor of that name in `source`."""
    for name, tensor in target.items():
        tensor.copy_(source[name])


def fittest(candidates: Tensor, losses: Tensor) -> tuple[Tensor, Tensor]:
    """Each run's best candidate (runs, genes) and its loss (runs,)."""
    loss, index = losses.min(1)
    return candidates.gather(1, index[:, None, None].expand(-1, 1, candidates.shape[2]))[:, 0], loss
