"""The forest grid on 20,000 images. It stands apart because its peer is slow."""

from benchmarks.measure import Measurement
from benchmarks.trees import forest


def run() -> list[Measurement]:
    return [forest(20_000)]
