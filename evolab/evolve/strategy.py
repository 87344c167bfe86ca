"""What a search asks of a strategy."""

from collections.abc import Sequence
from dataclasses import dataclass
from inspect import ismethod, signature
from typing import Any

from torch import Tensor

from evolab.errors import InputError
from evolab.evolve.noise import Randomness
from evolab.evolve.parts import path_of
from evolab.evolve.settings import MU, OFFSPRING, STEP_SIZE, Completed


@dataclass(frozen=True)
class Outset:
    """Where a search sets out. `Opening` describes the attributes."""

    settings: Completed
    seeds: Sequence[int]
    start: Tensor
    spread: Tensor
    first_steps: Tensor
    noisy: bool

    @property
    def evaluations(self) -> int:
        """How many candidates a strategy must give for each run and generation."""
        return self.settings.evaluations_a_generation(self.noisy)


@dataclass(frozen=True)
class Opening(Outset):
    """The scored first sample, `start + spread * N(0, 1)`, from which every strategy sets out.

    Attributes:
        settings: The `Settings` of the search, with the strategy's defaults filled in.
        seeds: The seed of each run.
        start: The centre of the first sample, (runs, 1, genes).
        spread: Its standard deviation: one number, or (genes,).
        first_steps: `step_size` as a tensor, or `spread` if neither the user nor the strategy has set a step size.
        noisy: Whether the objective changes between generations, so that old losses mean nothing.
        sample: The first candidates, (runs, mu, genes).
        losses: Their losses, (runs, mu).
        random: The `Randomness` to draw from. The search saves and restores it.
    """

    sample: Tensor
    losses: Tensor
    random: Randomness


class Strategy:
    """The ask/tell contract. A subclass is made from an `Opening`, and gives at least `ask` and `tell`.

    Further parameters of its constructor are its options. All tensors have the run as their first axis, and one run
    must not affect another. To be saved and resumed, a strategy also gives `state`.

    Attributes:
        replayable: True if it works in place and never waits for the device, as a CUDA graph needs. It then draws
            random numbers in `prepare` only.
        batchable: True if a run rounds alike in a batch and alone, as it does without sums and matrix products. A
            study on a GPU may then run several trials together.
        regroupable: True if every tensor of its `state` has one row for each run, and the numbers that `prepare` gets
            need not start at 0. Runs that have restarted then share a strategy again, which is faster.
        takes_operators: True if it uses the `mutation` and `recombination` of its settings.
    """

    replayable = False
    batchable = False
    regroupable = False
    takes_operators = False

    def __init__(self, opening: Opening) -> None:
        self.settings = opening.settings

    @classmethod
    def defaults(cls, genes: int) -> dict[str, Any]:
        """The "mu", "offspring", "step_size" and "generations" that suit it, where the user gives none.

        If they are left out, "offspring" and "generations" are 200, "mu" is as large as "offspring", and "step_size"
        is the spread of the first sample.
        """
        return {"mu": MU, "offspring": OFFSPRING, "step_size": STEP_SIZE}

    @classmethod
    def resumable(cls) -> bool:
        """Whether it defines `state`."""
        return cls.state is not Strategy.state

    def prepare(self, generation: int) -> None:
        """Do the host's part of a generation, which a CUDA graph cannot hold. The first one has the number 0."""

    def ask(self) -> Tensor:
        """The next candidates: (runs, `opening.evaluations`, genes)."""
        raise NotImplementedError

    def tell(self, losses: Tensor) -> None:
        """Learn from the losses (runs, evaluations) of those candidates. A loss that was not finite is infinity."""
        raise NotImplementedError

    def converged(self) -> Tensor | None:
        """Which runs can gain no more, as booleans (runs,). They end or restart. None means there is no test."""
        return None

    def best_guess(self) -> Tensor | None:
        """Its own guess at each run's optimum, (runs, genes), which noisy losses mislead less than the best one."""
        return None

    def state(self) -> dict[str, Tensor]:
        """The live tensors that one generation hands to the next."""
        raise InputError(f"{type(self).__name__} cannot be saved or resumed, because it does not define state(self).")

    def restore(self, state: dict[str, Tensor]) -> None:
        """Take over a saved `state`, by default by copying it into the live tensors."""
        copy_state(state, self.state())


def checked_strategy(found: Any) -> type[Strategy]:
    """`found`, if it is a subclass of `Strategy` that has the methods which every strategy needs."""
    if not (isinstance(found, type) and issubclass(found, Strategy)):
        raise InputError(f"The strategy must be a subclass of evolab.evolve.Strategy, and {path_of(found)} is not.")
    for method, call in (("ask", "ask(self)"), ("tell", "tell(self, losses)")):
        if getattr(found, method) is getattr(Strategy, method):
            raise InputError(f"{found.__name__} must define {call}.")
    if not ismethod(found.defaults) and len(signature(found.defaults).parameters) > 1:
        raise InputError(f"{found.__name__}.defaults must be a @classmethod.")
    return found


def check_tensor(source: str, found: object, axes: str, shape: Sequence[int], like: Tensor) -> None:
    """Raise `InputError` unless `source` has returned a tensor of that shape, with the dtype and device of `like`."""
    if not isinstance(found, Tensor):
        raise InputError(f"{source} must return a tensor, not {type(found).__name__}.")
    if found.shape != shape:
        raise InputError(f"{source} must return {axes}, here {tuple(shape)}, not {tuple(found.shape)}.")
    if found.dtype != like.dtype or found.device != like.device:
        raise InputError(f"{source} must return {like.dtype} on {like.device}, not {found.dtype} on {found.device}.")


def copy_state(source: dict[str, Tensor], target: dict[str, Tensor]) -> None:
    """Fill each tensor of `target`, in place, from the tensor of that name in `source`."""
    for name, tensor in target.items():
        if name not in source or source[name].shape != tensor.shape:
            raise InputError(
                f"The state has no tensor {name!r} of shape {tuple(tensor.shape)}, so another version of the strategy "
                "saved it. Finish that search with that version, or start a new one."
            )
    for name, tensor in target.items():
        tensor.copy_(source[name])


def prefixed(prefix: str, state: dict[str, Tensor]) -> dict[str, Tensor]:
    """`state` under names that keep it apart from the other parts of a larger state."""
    return {f"{prefix}/{name}": tensor for name, tensor in state.items()}


def under(prefix: str, state: dict[str, Tensor]) -> dict[str, Tensor]:
    """The part of `state` that was `prefixed`."""
    return {name.removeprefix(f"{prefix}/"): state[name] for name in state if name.startswith(f"{prefix}/")}


def fittest(candidates: Tensor, losses: Tensor) -> tuple[Tensor, Tensor]:
    """Each run's best candidate (runs, genes) and its loss (runs,)."""
    loss, index = losses.min(1)
    return candidates.gather(1, index[:, None, None].expand(-1, 1, candidates.shape[2]))[:, 0], loss
