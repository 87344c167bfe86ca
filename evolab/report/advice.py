"""What an undecided comparison has shown, and what would settle it."""

from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from evolab.report.analysis import Analysis
from evolab.report.markup import code, gap, plural, unit
from evolab.stats.comparison import Comparison
from evolab.stats.outlook import WORTH_TRYING, Outlook, Remedy
from evolab.study.definition.options import command
from evolab.study.definition.schema import table_of
from evolab.study.protocols.draws import most_draws
from evolab.study.protocols.kinds import MOST_ROUNDS, ROUNDS


@dataclass(frozen=True)
class Advice:
    """What would settle a question four times in five."""

    setting: str  # the dotted key of the protocol's repeats, seeds or draws
    rounds: int | None  # its value, if it must go up
    images: int  # further images in all


def outlook(analysis: Analysis, protocol: str, a: str, b: str, comparison: Comparison) -> Outlook:
    """The forecast for the comparison of `a` with `b`."""
    board, evidence = analysis.protocols[protocol], analysis.evidence
    kind, rounds = board.facts.kind, min(board.standings[name].rounds for name in (a, b))
    if kind == "sealed":
        return Outlook(comparison, rounds, rounds)
    most = max(rounds, MOST_ROUNDS[ROUNDS[kind]])
    if kind != "draws":
        return Outlook(comparison, rounds, most)
    table = table_of(protocol)
    largest = evidence.record.protocols[evidence.study.points_of(table)[-1]].train_sizes[0]
    possible = most_draws(evidence.study, table, evidence.layout, most)
    return Outlook(comparison, rounds, most, possible, largest / board.facts.test_sizes[rounds - 1])


def advice(analysis: Analysis, protocol: str, a: str, b: str, comparison: Comparison) -> Advice | None:
    """None if no number of fits and images within reach is likely to settle it."""
    board, forecast = analysis.protocols[protocol], outlook(analysis, protocol, a, b, comparison)
    remedy, kind = forecast.remedy(), board.facts.kind
    if remedy is None:
        return None
    further = float(f"{_further_images(analysis, protocol, forecast, remedy):.2g}")
    setting = f"protocols.{table_of(protocol)}.{ROUNDS.get(kind, 'seeds')}"
    return Advice(setting, remedy.rounds if remedy.rounds > forecast.rounds else None, int(np.ceil(further)))


def _further_images(analysis: Analysis, protocol: str, forecast: Outlook, remedy: Remedy) -> float:
    """In all, if the classes keep their present shares."""
    board, layout = analysis.protocols[protocol], analysis.evidence.layout
    kind, rows = board.facts.kind, board.design.rows
    if kind in ("holdout", "sealed"):  # only a share of any further images is tested
        return (remedy.images - 1) * (len(rows) + board.facts.train_sizes[0])
    if kind != "draws" or remedy.images == 1:
        return (remedy.images - 1) * len(np.unique(rows))
    # Draws take as many images from each class, so the class that runs out first sets the number.
    present = np.bincount(layout.labels[~layout.official_test])
    tested = np.bincount(layout.labels[board.design.first(forecast.rounds).rows], minlength=len(present))
    needed = (present - tested) * remedy.rounds / forecast.rounds + tested * forecast.tested(
        remedy.rounds, remedy.images
    )
    return float((np.max(needed / present.clip(min=1)) - 1) * present.sum())


def what_is_known(comparison: Comparison, digits: int) -> str:
    """The bounds that an undecided comparison sets, such as "Any gain is below 2.8 points, and any loss below 0.4."."""
    ends = [gap(abs(end), comparison.metric, digits)[1:] for end in (comparison.high, comparison.low)]
    gain, loss = ends[::-1] if comparison.metric == "log_loss" else ends
    return f"Any gain is below {gain} {unit(comparison.metric)}, and any loss below {loss}."


def what_would_settle(analysis: Analysis, protocol: str, a: str, b: str, comparison: Comparison) -> str:
    """One or two markdown sentences, with a number and a command or with a number of further images."""
    record, found = analysis.evidence.record, advice(analysis, protocol, a, b, comparison)
    if found is None:
        return "No number of fits or images within reach is likely to settle it at this margin."
    kind, word = analysis.protocols[protocol].facts.kind, found.setting.rpartition(".")[2]
    if not found.images:
        options = record.options.unextended()
        kept = [change for change in options.set if change.partition("=")[0].strip() != found.setting]
        again = command(record.source, replace(options, set=[*kept, f"{found.setting}={found.rounds}"]))
        return f"{found.rounds} {word} would probably settle it: {code(again)}."
    noun = "row" if len(record.data.shape) == 1 else "image"
    needed = plural(found.images, f"further test {noun}" if kind == "fixed" else f"further {noun}")
    if record.data.imbalanced:
        needed += ", in the classes' present shares,"
    text = f"About {needed}{f' and {found.rounds} {word}' if found.rounds else ''} would probably settle it."
    chance = outlook(analysis, protocol, a, b, comparison).best_chance
    if chance >= WORTH_TRYING:
        text += f" More {word} alone (`--until-decided`) have a chance of about {10 * round(10 * chance)}%."
    return text
