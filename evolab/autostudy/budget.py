"""Cutting a study down until it fits its time."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from evolab.autostudy.pilot import Cost

FULL_EPOCHS, FAIR_EPOCHS, LEAST_EPOCHS = 60, 20, 8
PLENTY_OF_ROWS, CURVE_ROWS = 2000, 500
LEAST_PER_CLASS = 10


@dataclass(frozen=True)
class Choice:
    """How much of a study is run: the most samples a class, the epochs, and the learners that are left out."""

    per_class: int
    epochs: int = FULL_EPOCHS
    dropped: tuple[str, ...] = ()


def fit_budget(
    costs: dict[str, Cost],
    feature_seconds: float,
    class_counts: Sequence[int],
    optional: Sequence[str],
    available: float,
    points: Sequence[str] = (),
    curve: bool = False,
) -> Choice:
    """Give up, in this order: spare epochs and rows, more epochs, the `points` of sweeps, `optional` learners, rows.

    A `curve` needs its controls, so it gives up rows down to CURVE_ROWS first, unless even that would not save them.
    """

    def rows(choice: Choice) -> int:
        return sum(min(count, choice.per_class) for count in class_counts)

    def seconds(name: str, choice: Choice) -> float:
        return costs[name].seconds(choice.epochs, rows(choice) / sum(class_counts))

    choice = Choice(max(class_counts))
    while True:
        features = feature_seconds * rows(choice) / sum(class_counts)
        kept = [name for name in costs if name not in choice.dropped]
        if features + sum(seconds(name, choice) for name in kept) <= available:
            return choice
        fewer_rows = replace(choice, per_class=max(LEAST_PER_CLASS, int(0.85 * choice.per_class)))
        fewer_epochs = replace(choice, epochs=max(LEAST_EPOCHS, int(0.8 * choice.epochs)))
        can_thin, spare = choice.per_class > LEAST_PER_CLASS, [name for name in kept if name in optional]
        if choice.epochs > FAIR_EPOCHS:
            choice = fewer_epochs
        elif can_thin and (rows(choice) > PLENTY_OF_ROWS or features > 0.6 * available):
            choice = fewer_rows
        elif choice.epochs > LEAST_EPOCHS:
            choice = fewer_epochs
        elif curve and can_thin and rows(choice) > CURVE_ROWS:
            choice = fewer_rows
        elif any(name in kept for name in points):
            choice = replace(choice, dropped=(*choice.dropped, *points))
        elif curve:
            return fit_budget(costs, feature_seconds, class_counts, optional, available, points)
        elif spare:
            costliest = max(spare, key=lambda name: seconds(name, choice))
            choice = replace(choice, dropped=(*choice.dropped, costliest))
        elif can_thin:
            choice = fewer_rows
        else:
            return choice
