"""The size of a fitted model."""

from dataclasses import astuple, dataclass


@dataclass(frozen=True)
class Size:
    """What a fitted model costs, in counts that do not vary between runs. 0 where there is no such count.

    Parameters:
        parameters (default 0): Its weights, or the nodes of its trees.
        operations (default 0): The multiply-adds, or a tree's comparisons, to classify one image.
        training_operations (default 0): The multiply-adds of its whole training.
    """

    parameters: int = 0
    operations: int = 0
    training_operations: int = 0

    def __add__(self, other: "Size") -> "Size":
        return Size(*(mine + theirs for mine, theirs in zip(astuple(self), astuple(other), strict=True)))
