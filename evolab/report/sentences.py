"""A report's answers, worded from its numbers."""

from itertools import groupby

import numpy as np

from evolab.report.advice import what_is_known, what_would_settle
from evolab.report.analysis import Analysis, Answer, Findings, aim
from evolab.report.markup import METRIC_NAMES, code, digits_for, gap, listing, percent, plural, prose, score, unit
from evolab.report.record import LearnerFacts
from evolab.stats.comparison import Comparison
from evolab.study.specs import IMPORTED

UNDERFIT = 0.05  # accuracy by which a loser's fit to its own training images trails the winner's test score


def answers(analysis: Analysis) -> list[str]:
    """The first screen, one markdown block a question."""
    blocks = []
    marked = any(answer.question.primary for answer in analysis.answers)
    for question, grouped in groupby(analysis.answers, key=lambda answer: answer.question):
        verb = "Do" if len(question.challengers) > 1 else "Does"
        ask = prose(question.ask) or f"{verb} {listing(map(code, question.challengers))} beat {code(question.b)}?"
        role = " (primary question)" if question.primary else " (exploratory)" * marked
        blocks.append("\n".join([f"**{ask}**{role}", "", *(f"- {_answer(analysis, a)}" for a in grouped)]))
    for name, findings in analysis.protocols.items():
        if findings.leaks and findings.standings:
            ask = f"What does the {code(name)} protocol give, and how much of that is leak?"
            blocks.append(f"**{ask}**\n\n- {_leak(analysis, findings)}")
        elif findings.winner and not analysis.answers:
            where = f" under {code(name)}" * (len(analysis.protocols) > 1)
            blocks.append(f"**Which learner is best{where}?**\n\n- {best(analysis, findings)}")
    return blocks


def aims(analysis: Analysis) -> str:
    """What the learners aimed at; empty for accuracy on balanced classes, which goes without saying."""
    evidence = analysis.evidence
    if aim(evidence) == "accuracy":
        if not evidence.record.data.imbalanced:
            return ""
        return "The learners aimed at plain accuracy, which favours the common classes."
    text = (
        "The learners aimed at balanced accuracy: each divides its probabilities by the class priors that it learned, "
        "and tuning, stopping, ensemble weights, test curves and the learners' own tables count every class the same."
    )
    learners = evidence.study.learners.items()
    if names := [code(name) for name, e in learners if e.kind == IMPORTED and not e.parameters.get("balanced")]:
        text += (
            f" The imported predictions of {listing(names)} were divided by the classes' shares of the training rows."
        )
    return text


def interval(comparison: Comparison, metric: str, digits: int) -> str:
    low, difference, high = (gap(x, metric, digits) for x in (comparison.low, comparison.difference, comparison.high))
    return f"{difference} {unit(metric)} ({100 * comparison.level:.4g}% interval {low} to {high})"


def verdict(comparison: Comparison) -> str:
    small = comparison.within_margin and comparison.verdict != "equivalent"
    return comparison.verdict + " by less than the margin" * small


def best(analysis: Analysis, findings: Findings) -> str:
    assert findings.winner
    name, rivals, metric = findings.winner.best, findings.winner.comparisons, analysis.metric
    digits, lead = digits_of(findings), findings.standings[name].lead
    text = (
        f"{code(name)} has the highest {METRIC_NAMES[metric]}, {percent(lead.mean, digits)} "
        f"(95% interval {percent(lead.low, digits)} to {percent(lead.high, digits)})."
    )
    useful = findings.beats_baseline(name)
    if not useful:
        text += f" {_guessing(analysis, findings, name)}"
    close = [other for other, comparison in rivals.items() if comparison.verdict != "better"]
    if rivals:
        second = next(iter(rivals))
        lead_over = f"{interval(rivals[second], metric, digits)} over {code(second)}"
        if close:
            text += f" **Its lead is not shown to be real** against {listing(map(code, close))}: it is {lead_over}."
        else:
            text += f" **Its lead is real**: {lead_over}, the next best."
        text += " With one seed this is about the fitted models, not the methods." * rivals[second].single_seed
    learners = findings.facts.learners
    advised = analysis.advised(findings)
    if useful and advised != name:
        share = _times(_ratio(learners[advised], learners[name], "operations") or 1)
        text += f" Use {code(advised)}: it scores within the margin, with {share} the operations."
    elif useful and rivals:
        text += f" Use {code(name)}."
    return " ".join([text, *(f"⚠️ {prose(warning)}" for warning in findings.facts.learners[name].overlaps)])


def _guessing(analysis: Analysis, findings: Findings, name: str) -> str:
    ahead = round(findings.standings[name].lead.mean - findings.baseline, 12) > 0
    return (
        f"**{code(name)} {'is not shown to' if ahead else 'does not'} beat always guessing the commonest class**, "
        f"which has {percent(findings.baseline, digits_of(findings))} {METRIC_NAMES[analysis.metric]}."
    )


def digits_of(findings: Findings) -> int:
    return digits_for(len(np.unique(findings.design.rows)))


def _answer(analysis: Analysis, answer: Answer) -> str:
    findings, comparison, metric = analysis.protocols[answer.protocol], answer.comparison, answer.metric
    a, b, digits = answer.a, answer.question.b, digits_of(findings)
    if comparison is None:
        return f"**No answer**: {listing(code(n) for n in (a, b) if n not in findings.results)} has no result."
    first, second = (score(findings.standings[name].scores[metric], metric, digits) for name in (a, b))
    named = "" if metric == "accuracy" else f"{METRIC_NAMES[metric]} "
    runs = findings.standings[b].runs
    several = len({answer.protocol for answer in analysis.answers}) > 1
    parts = [
        f"**{verdict(comparison).capitalize()}**{f' under {code(answer.protocol)}' * several}: {code(a)} scores "
        f"{named}{first} against {second} for {code(b)}{f' (the mean of {runs} seeds)' * (runs > 1)}, "
        f"{interval(comparison, metric, digits)}{_cost(findings.facts.learners[a], findings.facts.learners[b])}."
    ]
    if comparison.verdict == "undecided":
        parts += [what_is_known(comparison, digits), what_would_settle(analysis, answer.protocol, a, b, comparison)]
    if comparison.verdict == "equivalent":
        parts.append(f"That is within the margin of {gap(answer.margin, metric)[1:]} {unit(metric)}.")
    if comparison.single_seed:
        parts.append("With one seed this is about the two fitted models, not the methods.")
    if not findings.beats_baseline(ahead := _ahead(answer, comparison)):
        parts.append(_guessing(analysis, findings, ahead))
    warnings = _warnings(findings, a, b, comparison)
    if aim(analysis.evidence) == "balanced_accuracy" != metric:
        warnings.append(f"The learners aimed at balanced accuracy, not at {METRIC_NAMES[metric]}.")
    return " ".join(parts + [f"⚠️ {warning}" for warning in warnings])


def _ahead(answer: Answer, comparison: Comparison) -> str:
    gain = -comparison.difference if answer.metric == "log_loss" else comparison.difference
    return answer.a if gain >= 0 else answer.question.b


def _warnings(findings: Findings, a: str, b: str, comparison: Comparison) -> list[str]:
    learners = findings.facts.learners
    warnings = ["This protocol leaks."] * findings.leaks
    if learners[a].candidates != learners[b].candidates:
        tried = [plural(learners[name].candidates, "setting") for name in (a, b)]
        warnings.append(f"Tuning is unequal: {tried[0]} tried against {tried[1]}.")
    ahead, behind = (b, a) if comparison.verdict == "worse" else (a, b)
    fitted = learners[behind].tables.get("training", {}).get("train_accuracy", [None])[-1]
    beaten = findings.standings[ahead].accuracy.mean
    if fitted is not None and fitted < max(beaten - UNDERFIT, findings.baseline + UNDERFIT):
        warnings.append(f"{code(behind)} looks undertrained: its last training accuracy is {percent(fitted)}.")
    return warnings + [prose(warning) for warning in learners[ahead].overlaps]


def _cost(a: LearnerFacts, b: LearnerFacts) -> str:
    labels = {"parameters": "parameters", "operations": "operations", "training_operations": "training"}
    grouped: dict[str, list[str]] = {}
    for key, label in labels.items():
        if ratio := _ratio(a, b, key):
            grouped.setdefault(_times(ratio), []).append(label)
    return ", with " + ", ".join(f"{times} the {listing(what)}" for times, what in grouped.items()) if grouped else ""


def _ratio(a: LearnerFacts, b: LearnerFacts, count: str) -> float | None:
    return getattr(a, count) / getattr(b, count) if getattr(a, count) and getattr(b, count) else None


def _times(ratio: float) -> str:
    return f"{ratio:,.0f}×" if ratio >= 10 else f"{ratio:.2g}×" if ratio >= 0.1 else f"1/{1 / ratio:,.0f}"


def _leak(analysis: Analysis, findings: Findings) -> str:
    def span(values: list[float | None]) -> str:
        known = sorted(value for value in values if value is not None)
        return " to ".join(dict.fromkeys(percent(value) for value in (*known[:1], *known[-1:]))) or "nothing"

    standings = findings.standings
    text = (
        f"**It leaks.** It gives {span([s.overall for s in standings.values()])}, but "
        f"{percent(findings.leaked_fraction)} of its test images are also training images. The learners get "
        f"{span([s.seen for s in standings.values()])} of those right, and "
        f"{span([s.unseen for s in standings.values()])} of the rest."
    )
    for name, honest in analysis.protocols.items():
        if not honest.leaks and (shared := [learner for learner in standings if learner in honest.standings]):
            drop = np.mean([standings[n].overall - honest.standings[n].accuracy.mean for n in shared])
            text += (
                f" Under {code(name)} the same learners ({listing(map(code, sorted(shared)))}) get "
                f"{span([honest.standings[n].accuracy.mean for n in shared])}: "
                f"the leak is worth {100 * drop:.0f} points."
            )
    return text
