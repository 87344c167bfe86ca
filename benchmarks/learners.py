"""Every learner at its defaults, through `evolab fit` and `evolab predict`."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from benchmarks.measure import Measurement
from benchmarks.processes import evolab
from evolab.learners.registry import LEARNERS

DATA = "dogs10"


def run() -> Iterator[Measurement]:
    for name in [name for name in LEARNERS if name != "tuned"]:  # which only repeats another learner's fits
        with TemporaryDirectory() as scratch:
            folder = Path(scratch)
            fit = evolab(f"fit {DATA} --learner {name} --out model", folder)
            predict = evolab(f"predict model {DATA} --out labels.csv", folder)
            result = f"{fit.memory}; `predict` {predict.seconds:.2g} s, {predict.memory}"
        yield Measurement(f"`evolab fit {DATA} --learner {name}`, cold", fit.seconds, quality=result)
