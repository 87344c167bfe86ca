"""What an evaluation of saved models has found, and its wording."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from evolab.data.dataset import Dataset
from evolab.report.markup import (
    METRIC_NAMES,
    code,
    digits_for,
    interval,
    listing,
    metric_title,
    percent,
    plural,
    table,
    verdict,
)
from evolab.report.sections.classes import by_class
from evolab.stats.comparison import Comparison
from evolab.stats.design import Design, Results
from evolab.stats.intervals import Interval
from evolab.stats.metrics import LOSSES

MISTAKES_SHOWN = 20


class Mistake(NamedTuple):
    """One sample that one model gets wrong."""

    model: str
    path: str
    label: str
    predicted: str
    confidence: float


@dataclass(frozen=True, kw_only=True)
class Evaluation:
    """What `evolab.evaluate` has found. A notebook shows its `markdown`.

    Attributes:
        scores: By model and metric, the `mean` with the `low` and `high` end of its 95% interval.
        metric: The one that the text leads with, and that the comparison uses.
        comparison: For two models, the first one's `difference` to the second, with `low`, `high` and a `verdict`.
        mistakes: Each model's mistakes, the costliest first, with `model`, `path`, `label`, `predicted` and
            `confidence`.
        left_out: The samples that are not scored, because they or related ones were used in training.
        unrecorded: The models whose files do not say what they were trained on.
    """

    scores: dict[str, dict[str, Interval]]
    metric: str
    comparison: Comparison | None = field(repr=False)
    mistakes: list[Mistake] = field(repr=False)
    left_out: list[str] = field(repr=False)
    unrecorded: list[str]
    data: Dataset = field(repr=False)
    own_split: bool = field(repr=False)
    classes: list[str] = field(repr=False)
    design: Design = field(repr=False)
    results: dict[str, Results] = field(repr=False)

    @property
    def markdown(self) -> str:
        """The text that `evolab evaluate` prints."""
        details = [block for model in self.scores for block in self._details(model)]
        warnings = [f"> {warning}" for warning in self._warnings()]
        return "\n\n".join([*self._finding(), *warnings, self._scores(), *details])

    def _repr_markdown_(self) -> str:
        return self.markdown

    @property
    def _noun(self) -> str:
        return "row" if self.data.columns else "image"

    @property
    def _digits(self) -> int:
        return digits_for(len(self.design.rows))

    def _figure(self, value: float, metric: str) -> str:
        return f"{value:.3f}" if metric in LOSSES else percent(value, self._digits)

    def _finding(self) -> Iterator[str]:
        name, tested = METRIC_NAMES[self.metric], plural(len(self.design.rows), self._noun)
        where = f"the test split of {code(self.data.name)}" if self.own_split else code(self.data.name)
        scores = [self._figure(own[self.metric].mean, self.metric) for own in self.scores.values()]
        each = [f"{score} for {code(model)}" for score, model in zip(scores, self.scores, strict=True)]
        yield f"On {tested} from {where}, the {name} is {listing(each)}."
        if self.comparison:
            first, second = map(code, self.scores)
            yield (
                f"The verdict on {first} against {second} is **{verdict(self.comparison)}**: "
                f"{interval(self.comparison, self.metric, self._digits)}. "
                "It is about these two fitted models, not their methods."
            )

    def _warnings(self) -> Iterator[str]:
        if self.left_out:
            yield (
                f"**Left out:** {plural(len(self.left_out), self._noun)} used in training, or related to one that was: "
                f"{listing(map(code, self.left_out))}."
            )
        for model in self.unrecorded:
            yield (
                f"**{code(model)} does not record what it was trained on.** Any of its training {self._noun}s in this "
                "data flatter its scores."
            )
        if self.data.skipped:
            yield f"**Skipped:** {plural(len(self.data.skipped), 'unusable item')}."
        if absent := [code(self.classes[k]) for k in np.setdiff1d(np.arange(len(self.classes)), self.design.truth)]:
            yield f"**Not tested:** no {self._noun} of {listing(absent)} is scored."

    def _scores(self) -> str:
        def cell(score: Interval, metric: str) -> str:
            mean, low, high = (self._figure(value, metric) for value in (score.mean, score.low, score.high))
            return f"{mean} ({low} to {high})"

        names = {metric: metric_title(metric) for metric in next(iter(self.scores.values()))}
        rows = [[name, *(cell(own[metric], metric) for own in self.scores.values())] for metric, name in names.items()]
        return table(["Score, with its 95% interval", *map(code, self.scores)], rows)

    def _details(self, model: str) -> Iterator[str]:
        yield f"## {code(model)}"
        yield by_class(self.design, self.results[model], self.classes, self._noun)
        own = [mistake for mistake in self.mistakes if mistake.model == model]
        if not own:
            yield "It makes no mistake."
            return
        shown = f"the {MISTAKES_SHOWN} costliest of them" if len(own) > MISTAKES_SHOWN else "the costliest first"
        yield f"It makes {plural(len(own), 'mistake')}. The table has {shown}:"
        rows = [
            [*map(code, (each.path, each.label, each.predicted)), percent(each.confidence, 0)]
            for each in own[:MISTAKES_SHOWN]
        ]
        yield table([self._noun.capitalize(), "Label", "Predicted", "Confidence"], rows, left=3)
