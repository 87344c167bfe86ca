"""Keeping candidates inside a box, for any strategy.

The strategy searches all of space, which is folded into the box. The fold changes nothing inside, except in a narrow
margin, where it is a parabola that just touches the bound. An optimum on the bound thereby becomes a smooth one, which
clipping would turn into the edge of a plateau. Hansen's CMA-ES treats bounds in the same way.
"""

import math
from typing import Any

import torch
from torch import Tensor

from evolab.errors import InputError

MARGIN = 1 / 20


class Box:
    """The `bounds` (lower, upper) of a search whose runs start at `start`, (runs, 1, genes)."""

    def __init__(self, bounds: Any, start: Tensor) -> None:
        genes = start.shape[-1]
        try:
            lower, upper = (torch.as_tensor(side, dtype=torch.float64, device="cpu").expand(genes) for side in bounds)
        except (TypeError, ValueError, RuntimeError) as error:
            raise InputError(
                f"bounds must be (lower, upper), each one number or {genes}, one a gene. Use math.inf for no bound."
            ) from error
        self.lower, self.upper = _rounded_up(lower, start), -_rounded_up(-upper, start)
        if not (self.lower < self.upper).all():
            raise InputError("In bounds = (lower, upper), each lower bound must be below its upper bound.")
        if ((start < lower.to(start)) | (start > upper.to(start))).any():
            raise InputError("start must lie within the bounds.")
        self.width = self.upper - self.lower
        self.low_margin, self.high_margin = (
            (MARGIN * torch.minimum(self.width, 1 + side.abs())).nan_to_num(posinf=1.0)
            for side in (self.lower, self.upper)
        )
        self.low_crease, self.high_crease = self.lower - self.low_margin, self.upper + self.high_margin

    def fold(self, points: Tensor) -> Tensor:
        """The points of the box that a strategy's `points` stand for."""
        low, high = self.low_crease, self.high_crease
        period = 2 * (high - low)
        beyond = torch.maximum(low - points, points - high).fmod_(period)
        beyond = torch.minimum(beyond, period - beyond)
        points = torch.where(points < low, low + beyond, torch.where(points > high, high - beyond, points))
        near_lower = self.lower + (points - low).square_() / (4 * self.low_margin)
        near_upper = self.upper - (points - high).square_() / (4 * self.high_margin)
        return self._with_margins(points, near_lower, near_upper).nan_to_num_().clamp_(self.lower, self.upper)

    def unfold(self, points: Tensor) -> Tensor:
        """Points that `fold` turns into the given `points` of the box."""
        points = points.clamp(self.lower, self.upper)
        near_lower = self.low_crease + (4 * self.low_margin * (points - self.lower)).sqrt()
        near_upper = self.high_crease - (4 * self.high_margin * (self.upper - points)).sqrt()
        return self._with_margins(points, near_lower, near_upper)

    def _with_margins(self, points: Tensor, near_lower: Tensor, near_upper: Tensor) -> Tensor:
        changed = torch.where(points > self.upper - self.high_margin, near_upper, points)
        return torch.where(points < self.lower + self.low_margin, near_lower, changed)


def _rounded_up(exact: Tensor, like: Tensor) -> Tensor:
    """In the dtype of `like`, where the nearest number might lie outside the box."""
    nearest = exact.to(like.dtype)
    return torch.where(nearest < exact, nearest.nextafter(nearest.new_tensor(math.inf)), nearest).to(like.device)
