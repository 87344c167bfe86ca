"""Why each ensemble scores as it does: its members, their ceiling, and the parts of its loss."""

from collections.abc import Iterator

from evolab.report.analysis import Analysis, Leaderboard
from evolab.report.markup import METRIC_NAMES, code, listing, percent, table
from evolab.report.page.blocks import Block, Chart, Fold
from evolab.report.page.lines import styles
from evolab.report.record import EnsembleFacts

SMALLEST = 0.0005  # a part of the loss below this is printed as zero
FITS_DIFFER = {
    "seeds": "their seeds alone, since the training {noun}s stay the same",
    "draws": "their seeds and their draws of training {noun}s",
    "folds": "their seeds and their training folds. Those folds overlap, so new training {noun}s would give more",
}


def blocks(analysis: Analysis, protocol: str) -> Iterator[Block]:
    """A sentence on the leading ensemble and a row for each. The plot and the rest are folded away."""
    board = analysis.protocols[protocol]
    found = {name: facts for name in board.standings if (facts := board.facts.learners[name].ensemble)}
    if not found:
        return
    asked = [name for row in analysis.answers if row.primary for name in (row.a, row.b) if name in found]
    leading, metric = [*asked, *found][0], METRIC_NAMES[analysis.metric]
    yield "### What the members add up to"
    yield _sentence(board, leading, found[leading])
    yield _table(board, found, metric)
    others = "\n".join(f"- {_sentence(board, name, facts)}" for name, facts in found.items() if name != leading)
    details = [*_plot(analysis, protocol, found), others, *_method(analysis, board, found)]
    yield Fold("The score by number of members, and what these figures mean", details)


def _sentence(board: Leaderboard, name: str, facts: EnsembleFacts) -> str:
    split = facts.split
    score, best, ceiling = (
        percent(share, board.digits)
        for share in (board.standings[name].lead.mean, max(facts.alone), facts.ceiling.mean)
    )
    if split.diversity < SMALLEST:
        why = f"diversity takes nothing off their Brier loss of {split.members:.3f}"
    else:
        why = f"diversity takes {split.diversity:.3f} off their Brier loss of {split.members:.3f}"
    if split.bias is not None:
        why += f", of which {split.bias:.3f} is bias"
    if abs(split.remainder) >= SMALLEST:
        effect = "adds" if split.remainder > 0 else "takes off another"
        why += f", and its way of combining them {effect} {abs(split.remainder):.3f}"
    return (
        f"{code(name)} scores {score}, against {best} for the best of its {len(facts.alone)} members and {ceiling} "
        f"for a perfect choice among them: {why}."
    )


def _table(board: Leaderboard, found: dict[str, EnsembleFacts], metric: str) -> str:
    splits = [facts.split for facts in found.values()]
    parts: dict[str, list[float | None]] = {"Bias + variance": [split.members for split in splits]}
    if all(split.variance is not None for split in splits):
        parts = {"Bias": [split.bias for split in splits], "+ Variance": [split.variance for split in splits]}
    parts["− Diversity"] = [split.diversity for split in splits]
    if any(abs(split.remainder) >= SMALLEST for split in splits):
        parts["+ Combining"] = [split.remainder for split in splits]
    parts["= Brier loss"] = [split.loss for split in splits]
    rows = []
    for (name, facts), *losses in zip(found.items(), *parts.values(), strict=True):
        shares = max(facts.alone), board.standings[name].lead.mean, *vars(facts.ceiling).values()
        best, score, ceiling, low, high = (percent(share, board.digits) for share in shares)
        cells = [f"{round(loss, 3) + 0.0:.3f}".replace("-", "−") for loss in losses]
        rows.append([code(name), score, best, f"{ceiling} ({low} to {high})", *cells])
    return table(["Ensemble", metric.capitalize(), "Best member", "Perfect choice", *parts], rows)


def _plot(analysis: Analysis, protocol: str, found: dict[str, EnsembleFacts]) -> Iterator[Block]:
    style, metric = styles(analysis.evidence.study.learners), METRIC_NAMES[analysis.metric].capitalize()
    lines = []
    for name, facts in found.items():
        if facts.by_size:
            ends = {end: [100 * getattr(own, end) for own in facts.by_size.values()] for end in ("mean", "low", "high")}
            lines.append(style[name] | {"x": list(facts.by_size), "y": ends.pop("mean")} | ends)
    if lines:
        panels = [{"x": "Members", "y": f"{metric} (%)", "lines": lines}]
        caption = f"{metric} by number of members, the heaviest first, with 95% intervals"
        yield Chart(f"plots/{protocol}/by_members.svg", caption, "curves", {"panels": panels})
    if whole := [code(name) for name, facts in found.items() if not facts.by_size]:
        yield f"There is no score by number of members for {listing(whole)}, whose rule is learned for all members."


def _method(analysis: Analysis, board: Leaderboard, found: dict[str, EnsembleFacts]) -> Iterator[str]:
    noun = analysis.noun
    yield (
        f"A perfect choice is right on every {noun} on which some member is, and stands with its 95% interval. It "
        "needs the test labels, and even members that guess would raise it. The best member is picked by its test "
        "score too, which flatters it."
    )
    text = (
        "The Brier loss is the squared distance from the probabilities to the true class, from 0 to 2. Bias is the "
        "loss of a member's mean prediction over many fits, variance is how far its fits scatter around that, and "
        "diversity is how far the members scatter around their weighted mean (Wood et al. 2023). Combining is what "
        "remains where an ensemble answers with something other than that mean. "
    )
    if all(facts.split.variance is not None for facts in found.values()):
        yield text + f"Here a member's fits differ in {FITS_DIFFER[board.design.scheme].format(noun=noun)}."
    elif board.facts.kind == "sealed":
        yield text + f"Bias and variance stand as one figure, because each {noun} was tested only once."
    else:
        setting = code(board.facts.rounds_setting)
        yield text + f"To tell bias from variance, each {noun} must be tested twice: set {setting} to 2 or more."
    learners = analysis.evidence.study.learners
    if single := [code(name) for name in board.standings if learners[name].members and name not in found]:
        yield f"A single model has no members to compare, which leaves out {listing(single)}."
