"""The forest grid on 20,000 images. Its peer takes a quarter of an hour on two cores."""

from benchmarks.measure import Measurement
from benchmarks.trees import forest


def run() -> list[Measurement]:
    return [forest(20_000)]
