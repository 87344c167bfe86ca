"""Checking what users hand to a search, and turning it into tensors."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from evolab.errors import InputError
from evolab.evolve.bounds import Box
from evolab.evolve.settings import Settings
from evolab.evolve.strategy import Outset
from evolab.parameters import check_count


def checked_start(start: Any, seeds: Sequence[int]) -> Tensor:
    """A copy of `start` as (runs, 1, genes)."""
    runs = len(seeds)
    check_count("The number of seeds", runs, 1)
    for seed in seeds:
        check_count("seed", seed, 0)
    start = _as_tensor(start)
    if start is None or not start.is_floating_point() or not start.ndim or not start.numel():
        raise InputError(
            "start must be a tensor of floats, such as torch.zeros(genes), or an array or list of numbers."
        )
    genes = start.shape[-1]
    if start.shape[:-1] not in ((), (runs,)):
        raise InputError(f"start must have the shape ({genes},) or ({runs}, {genes}), not {tuple(start.shape)}.")
    return start.expand(runs, genes)[:, None].clone()


def checked_outset(
    settings: Settings, seeds: Sequence[int], start: Tensor, spread: Any, box: Box | None, noisy: bool
) -> Outset:
    """Where a search with these arguments sets out, in the space that its strategy searches."""
    genes = start.shape[-1]
    if noisy and settings.restarts:
        raise InputError("restarts need losses that keep their meaning, so the objective must not be resampled.")
    spread = torch.as_tensor(spread, dtype=start.dtype, device=start.device)
    if spread.shape not in ((), (genes,)):
        raise InputError(f"spread must be one number or {genes}, one a gene, not {tuple(spread.shape)}.")
    if box:  # a wider sample would be folded back and forth, and show no direction
        start, spread = box.unfold(start), torch.minimum(spread, box.width / 4)
    completed = settings.completed(genes, float(np.abs(spread.tolist()).mean()))
    has_step = settings.step_size or "step_size" in settings.strategy_class().defaults(genes)
    return Outset(completed, seeds, start, spread, start.new_tensor(completed.step_size) if has_step else spread, noisy)


def checked_losses(given: Any, candidates: Tensor, demand: str) -> Tensor:
    """One loss for each of `candidates`, with infinity for those that are not finite."""
    losses = _as_tensor(given)
    if losses is None or losses.shape != candidates.shape[:-1]:
        got = type(given).__name__ if losses is None else tuple(losses.shape)
        raise InputError(
            f"{demand} one loss for each candidate, in the shape {tuple(candidates.shape[:-1])}, not {got}."
        )
    widest = torch.float32 if candidates.is_mps else torch.promote_types(losses.dtype, candidates.dtype)
    return losses.to(candidates.device, widest).nan_to_num(math.inf, math.inf, math.inf)


def _as_tensor(value: Any) -> Tensor | None:
    """None if `value` is not made of numbers. Whole numbers outside a tensor become floats."""
    if isinstance(value, Tensor):
        return value
    try:
        array = np.array(value, order="C")
    except (TypeError, ValueError):
        return None
    if array.dtype.kind not in "fiub":
        return None
    return torch.from_numpy(array if array.dtype.kind == "f" else array.astype(np.float64))
