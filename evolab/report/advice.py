"""Which learner to take home, if a prediction may take only so long. Times vary, so no README holds this."""

import re
from dataclasses import dataclass

from evolab.errors import InputError
from evolab.report.analysis import Analysis
from evolab.report.markup import METRIC_NAMES, gap, percent, unit

UNITS = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "μs": 1e-6}


@dataclass(frozen=True)
class Advice:
    """The learner to use within a limit on the time to predict.

    Parameters:
        learner: Its id, or None if no learner within the limit is shown to beat guessing.
        loss: By how much it scores below the best learner, as a fraction. It is None if there is no `learner`.
        text: The advice in words.
    """

    learner: str | None
    loss: float | None
    text: str


def parse_latency(limit: str | float) -> float:
    """Seconds, from "20ms", "0.5s", "200us" or a number of seconds. Text needs its unit, since "20" could be either."""
    text = limit if isinstance(limit, str) else f"{limit:.9f}s"
    match = re.fullmatch(rf"(\d+\.?\d*|\.\d+) *({'|'.join(UNITS)})", text.strip().casefold())
    if not match or not float(match[1]):
        raise InputError(f"Cannot read the latency {limit!r}. Write a time above zero with its unit, as 20ms or 0.5s.")
    return float(match[1]) * UNITS[match[2]]


def milliseconds(seconds: float) -> str:
    """Such as "0.35 ms" or "1,200 ms"."""
    return f"{seconds * 1000:,.0f} ms" if seconds >= 0.00995 else f"{seconds * 1000:.2g} ms"


def advise(analysis: Analysis, latencies: dict[str, dict[str, float]], limit: float) -> Advice:
    """The advice for the first ranked protocol. `latencies` are in seconds, by protocol and learner."""
    protocol = next((name for name in analysis.ranked if latencies.get(name)), None)
    if protocol is None:
        return Advice(None, None, "No learner has both a score and a measured time to predict.")
    board, times, within = analysis.protocols[protocol], latencies[protocol], f"within {limit * 1000:,g} ms"
    assert board.winner
    best = board.winner.best
    quick = [name for name in (analysis.advised(board), *board.standings) if times.get(name, float("inf")) <= limit]
    if not quick:
        fastest = min(times, key=times.__getitem__)
        text = f"No learner predicts an image {within}. The fastest is {fastest}, at {milliseconds(times[fastest])}."
        return Advice(None, None, text)
    name, metric = quick[0], analysis.metric
    if not board.beats_baseline(name):
        return Advice(None, None, f"The best learner {within} is {name}, and it is not shown to beat guessing.")
    loss = board.standings[best].lead.mean - board.standings[name].lead.mean
    score = f"{percent(board.standings[name].lead.mean, board.digits)} {METRIC_NAMES[metric]}"
    text = f"To predict {within}, use {name}: it takes {milliseconds(times[name])} an image, and has {score}."
    if name == analysis.advised(board):
        return Advice(name, loss, f"{text} The limit costs nothing, since that is the advice without it too.")
    lead = board.winner.comparisons.get(name)
    if lead is None:
        return Advice(name, loss, f"{text} The limit costs nothing, since no learner scores higher.")
    amount, low, high = (gap(value, metric, board.digits).lstrip("+") for value in (loss, lead.low, lead.high))
    takes = f"takes {milliseconds(times[best])}" if best in times else "has no measured time"
    cost = f"The limit costs {amount} {unit(metric)} (interval {low} to {high}) against {best}, which {takes}."
    return Advice(name, loss, f"{text} {cost}")
