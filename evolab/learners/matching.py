"""Making one learner as large as another, or training it as long, for a fair comparison."""

import math
from collections.abc import Callable

from evolab.nets.size import Size


def closest_size(planned: Callable[[int], Size], start: int, target: Size) -> int:
    """The value, such as a width, whose `planned` number of parameters is closest to the target's."""
    # A network's parameters grow about as its width squared. Follow that rule, then step to the nearest neighbour.
    counts: dict[int, int] = {}
    value = start
    while value not in counts:
        counts[value] = planned(value).parameters
        value = max(1, round(value * math.sqrt(target.parameters / counts[value])))
    while True:
        value = min(counts, key=lambda tried: abs(counts[tried] - target.parameters))
        neighbour = value + (1 if counts[value] < target.parameters else -1)
        if neighbour < 1 or neighbour in counts:
            return value
        counts[neighbour] = planned(neighbour).parameters


def closest_compute(planned: Callable[[int], Size], least: int, target: Size) -> int:
    """The value, such as a number of epochs, whose `planned` training operations are closest to the target's."""
    # Some work, such as a search's first sample, is done once whatever the value.
    low, high = (planned(value).training_operations for value in (least, 2 * least))
    return max(least, round(least + least * (target.training_operations - low) / (high - low)))
