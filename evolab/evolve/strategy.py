"""What a search asks of a strategy."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from torch import Tensor

from evolab.evolve.settings import Settings


@dataclass(frozen=True)
class Opening:
    """The scored first sample, `start + spread * N(0, 1)`, from which every strategy sets out."""

    settings: Settings
    seeds: Sequence[int]
    start: Tensor  # (runs, 1, genes)
    spread: Tensor  # (genes,), or one number
    sample: Tensor  # (runs, mu, genes)
    losses: Tensor  # (runs, mu)
    noisy: bool  # the objective changes between generations, so old losses mean nothing

    @property
    def evaluations(self) -> int:
        return self.settings.evaluations_a_generation(self.noisy)


class Strategy(Protocol):
    replayable: bool  # works in place and never waits for the device, as a CUDA graph needs

    def prepare(self, generation: int) -> None:
        """The host's part of a generation, which a CUDA graph cannot hold."""

    def ask(self) -> Tensor:
        """(runs, evaluations, genes)"""

    def tell(self, losses: Tensor) -> None:
        """(runs, evaluations), free of NaN."""

    def state(self) -> dict[str, Tensor]: ...

    def restore(self, state: dict[str, Tensor]) -> None: ...


def copy_state(source: dict[str, Tensor], target: dict[str, Tensor]) -> None:
    for name, tensor in target.items():
        tensor.copy_(source[name])


def fittest(candidates: Tensor, losses: Tensor) -> tuple[Tensor, Tensor]:
    """Each run's best candidate (runs, genes) and its loss (runs,)."""
    loss, index = losses.min(1)
    return candidates.gather(1, index[:, None, None].expand(-1, 1, candidates.shape[2]))[:, 0], loss
