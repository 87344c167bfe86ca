"""How a study watches a fit."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from evolab.data.rows import Samples


@dataclass(frozen=True)
class Monitor:
    """The test samples of a trial, for learning curves. Nothing that it returns may steer the fit.

    `score` takes probabilities (len(samples), classes) and returns "test_accuracy" and "test_loss". A long fit may
    keep its state in the file `checkpoint`, and goes on from there after an interruption.
    """

    samples: Samples
    score: Callable[[np.ndarray], dict[str, float]]
    checkpoint: Path | None = None
