"""For each undecided comparison, what is known and what would settle it."""

import math

import numpy as np
from msgspec.structs import replace

from evolab.report.analysis import Analysis, Answer
from evolab.report.markup import code, gap, plural, unit
from evolab.report.sections.comparisons import digits_in, pair_name
from evolab.stats.comparison import Comparison
from evolab.stats.metrics import LOSSES
from evolab.stats.outlook import WORTH_TRYING, Outlook, Remedy
from evolab.study.definition.options import command
from evolab.study.definition.schema import table_of

HEADING = "Still undecided:"


def items(analysis: Analysis) -> list[str]:
    """The items of a list. Comparisons with the same remedy share one item, so that it is given once."""
    remedies: dict[str, list[str]] = {}
    for row in analysis.rows:
        if row.comparison and row.comparison.verdict == "undecided" and not analysis.foregone(row):
            known = f"{pair_name(analysis, row)}: {_what_is_known(row.comparison, digits_in(analysis, row))}"
            remedies.setdefault(_what_would_settle(analysis, row), []).append(known)
    return [
        f"{known[0]} {remedy}"
        if len(known) == 1
        else "\n  - ".join([f"For each of these, {remedy[0].lower()}{remedy[1:]}", *known])
        for remedy, known in remedies.items()
    ]


def _what_is_known(comparison: Comparison, digits: int) -> str:
    ends = [gap(abs(end), comparison.metric, digits)[1:] for end in (comparison.high, comparison.low)]
    gain, loss = ends[::-1] if comparison.metric in LOSSES else ends
    return f"any gain is below {gain} {unit(comparison.metric)}, and any loss below {loss}."


def _what_would_settle(analysis: Analysis, row: Answer) -> str:
    """What would do so four times in five: a number of fits with its command, or a number of further images."""
    record, board, outlook = analysis.evidence.record, analysis.protocols[row.protocol], analysis.outlook(row)
    remedy, kind, word = outlook.remedy(), board.facts.kind, board.facts.rounds_setting
    if remedy is None:
        return "No number of fits or images within reach is likely to settle it at this margin."
    if remedy.images == 1:
        setting, options = f"protocols.{table_of(row.protocol)}.{word}", record.options.unextended()
        kept = [change for change in options.set if change.partition("=")[0].strip() != setting]
        again = command(record.source, replace(options, set=[*kept, f"{setting}={remedy.rounds}"]))
        return f"{remedy.rounds} {word} would probably settle it: {code(again)}."
    further = math.ceil(float(f"{_further_images(analysis, row.protocol, outlook, remedy):.2g}"))
    needed = plural(further, f"further test {analysis.noun}" if kind == "fixed" else f"further {analysis.noun}")
    if record.data.imbalanced:
        needed += ", in the classes' present shares,"
    if remedy.rounds > outlook.rounds:
        needed += f" and {remedy.rounds} {word}"
    text = f"About {needed} would probably settle it."
    if outlook.best_chance >= WORTH_TRYING:
        chance = 10 * round(10 * outlook.best_chance)
        text += f" More {word} alone (`--until-decided`) have a chance of about {chance}%."
    return text


def _further_images(analysis: Analysis, protocol: str, outlook: Outlook, remedy: Remedy) -> float:
    """In all, if the classes keep their present shares."""
    board, layout = analysis.protocols[protocol], analysis.evidence.layout
    kind, rows = board.facts.kind, board.design.rows
    if kind in ("holdout", "sealed"):  # only a share of any further images is tested
        return (remedy.images - 1) * (len(rows) + board.facts.train_sizes[0])
    if kind != "draws":
        return (remedy.images - 1) * len(np.unique(rows))
    # Draws take as many images from each class, so the class that runs out first sets the number.
    present = np.bincount(layout.labels[~layout.official_test])
    tested = np.bincount(layout.labels[board.design.first(outlook.rounds).rows], minlength=len(present))
    to_train = (present - tested) * remedy.rounds / outlook.rounds
    to_test = tested * outlook.tested(remedy.rounds, remedy.images)
    return float((np.max((to_train + to_test) / present.clip(min=1)) - 1) * present.sum())
