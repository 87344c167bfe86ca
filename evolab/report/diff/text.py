"""A diff as markdown, for a terminal or a pull request."""

from collections.abc import Iterator

from evolab.report.analysis import lead_metric
from evolab.report.diff.input_changes import input_changes
from evolab.report.diff.pairing import Pair
from evolab.report.diff.reasons import headline, reasons
from evolab.report.diff.review import Diff, Review
from evolab.report.markup import (
    METRIC_NAMES,
    code,
    digits_for,
    gap,
    interval,
    listing,
    percent,
    plural,
    prose,
    table,
    verdict,
)
from evolab.report.page.summary import summary
from evolab.stats.metrics import per_class

CLASSES_SHOWN = 3
COMMENT_LIMIT = 60_000  # GitHub refuses a comment of more than 65,536 characters


def markdown(diff: Diff, gate: bool = False) -> str:
    """With `gate`, it begins by saying whether the gate passes."""
    studies = {name: f"## {code(name)}: removed" for name in diff.removed}
    for name, side in diff.added.items():
        studies[name] = f"## {code(name)}: new\n\n**{side.results['summary']['title']}**\n\n{summary(side.results)}"
    studies |= {name: _study(name, review) for name, review in diff.reviews.items()}
    order = sorted(studies, key=lambda name: (name not in diff.stopped, name))
    text = "\n\n".join(studies[name] for name in order) or "No report has changed."
    if gate:
        text = f"{_gate(diff)}\n\n{text}"
    if len(text) > COMMENT_LIMIT:
        text = text[:COMMENT_LIMIT].rpartition("\n")[0] + "\n\nCut to fit a comment. `--study NAME` shows one study."
    return text


def _gate(diff: Diff) -> str:
    if diff.nothing_compared:
        return "**The gate fails:** no study has a report on both sides, so nothing can be compared."
    if diff.stopped:
        return f"**The gate fails** for {listing(map(code, diff.stopped))}."
    alone = " A report that is new or was removed is not judged." if diff.added or diff.removed else ""
    return f"**The gate passes:** no learner has a real loss or a drop beyond its limit.{alone}"


def _study(name: str, review: Review) -> str:
    old, new = review.old.evidence, review.new.evidence
    blocks = ["\n".join(f"- {reason}" for reason in reasons(review)), *input_changes(old, new, review.row_map)]
    kept = review.protocols.values()
    blocks += [f"Protocol {code(protocol)} was removed." for protocol in old.outcomes if protocol not in kept]
    blocks += [f"Protocol {code(protocol)} is new." for protocol in new.outcomes if protocol not in review.protocols]
    for protocol in new.outcomes:
        found = list(_failures(review, protocol))
        if protocol in review.protocols:
            found = [*_scores(review, protocol), *_lineup(review, protocol), *found, *_verdicts(review, protocol)]
        if found and len(new.outcomes) > 1:
            blocks.append(f"### Protocol {code(protocol)}")
        blocks += found
    blocks = list(filter(None, blocks))
    return "\n\n".join([f"## {code(name)}: {headline(review) if blocks else 'unchanged'}", *blocks])


def _scores(review: Review, protocol: str) -> Iterator[str]:
    pairs = {name: pair for (own, name), pair in review.pairs.items() if own == protocol}
    changed = {name: pair for name, pair in pairs.items() if not pair.unchanged}
    if not changed:
        return
    metric, rows = lead_metric(review.new.evidence), []
    bases: dict[str, list[str]] = {}
    for name, pair in changed.items():
        change, digits = review.changes[protocol, name], digits_for(len(pair.new.images))
        called = f"**{verdict(change.comparison)}**"
        if change.comparison.single_seed:
            called += " (one seed: these fits, not the method)"
        scores = [percent(score, digits) for score in (change.old, change.new)]
        limit = gap(-change.limit, metric, digits)
        rows.append([code(name), *scores, interval(change.comparison, metric, digits), limit, called])
        bases.setdefault(_basis(pair, review.new.evidence.noun), []).append(name)
    yield table(["Learner", f"Old {METRIC_NAMES[metric]}", "New", "Difference", "Limit", "Verdict"], rows)
    for basis, names in bases.items():
        yield f"The scores of {listing(map(code, names))} {basis}" if len(bases) > 1 else f"The scores {basis}"
    if review.is_leaky(protocol):
        yield "This protocol tests on training images. Those are left out here, since they would hide a loss."
    moves = {name: _classes(review, pair) for name, pair in changed.items()}
    if lines := [f"- {code(name)} {move}" for name, move in moves.items() if move]:
        yield "Largest changes of recall by class, in points and untested:\n\n" + "\n".join(lines)
    if same := [name for name in pairs if name not in changed]:
        yield f"The same predictions as before: {listing(map(code, same))}."


def _basis(pair: Pair, row: str) -> str:
    """Completes "The scores ..."."""
    before, after = (plural(len(side.images), row) for side in (pair.old, pair.new))
    if pair.common == "nothing":
        return f"are not paired: the old one is on {before} and the new one on {after}, as each report tested."
    shared = f"are on the {after} that both reports tested"
    if pair.common == "splits":
        return f"{shared}, in the same {plural(len(pair.new.results), 'fit')}."
    return f"{shared}. The splits differ, so the interval allows for the luck of both."


def _classes(review: Review, pair: Pair) -> str:
    before, after = per_class(*pair.old), per_class(*pair.new)
    gains = {
        review.new.evidence.layout.classes[now]: round(after.recall[now] - before.recall[was], 9)
        for was, now in review.row_map.classes.items()
        if before.support[was] and after.support[now]
    }
    gained = sorted((name for name in gains if gains[name] > 0), key=gains.__getitem__, reverse=True)
    lost = sorted((name for name in gains if gains[name] < 0), key=gains.__getitem__)
    return "; ".join(
        f"{verb} on " + listing(f"{code(name)} ({gap(gains[name], 'accuracy')})" for name in names[:CLASSES_SHOWN])
        for verb, names in (("gained", gained), ("lost", lost))
        if names
    )


def _lineup(review: Review, protocol: str) -> Iterator[str]:
    """The learners that are in no row of the table, and why."""
    had, after = review.old.evidence.outcomes[review.protocols[protocol]], review.new.evidence.outcomes[protocol]
    before = [review.renamed.get(name, name) for name in had]
    if renamed := [f"{code(was)} → {code(now)}" for was, now in review.renamed.items() if was in had]:
        yield f"Taken to be renamed: {listing(renamed, most=20)}."
    metric, found = lead_metric(review.new.evidence), review.new.results["protocols"][protocol]
    scores = {point["id"]: point["score"] for line in found.get("sweeps", {}).values() for point in line}
    scores |= {name: own[metric] for name, own in found["learners"].items()}
    if added := [f"{code(name)} ({percent(scores[name]['mean'])})" for name in after if name not in before]:
        yield f"Added: {listing(added, most=20)}."
    failures = review.new.evidence.record.protocols[protocol].failures
    if removed := [code(name) for name in before if name not in after and name not in failures]:
        yield f"Removed: {listing(removed, most=20)}."
    if apart := [code(name) for name in after if name in before and (protocol, name) not in review.pairs]:
        yield f"Not compared, since the reports share too few test {review.new.evidence.noun}s: {listing(apart)}."


def _failures(review: Review, protocol: str) -> Iterator[str]:
    before = review.old.evidence.record.protocols.get(review.protocols.get(protocol, ""))
    for name, failed in review.new.evidence.record.protocols[protocol].failures.items():
        if not before or name not in before.failures:
            yield f"⚠️ {code(name)} has no result: {prose(failed.cause)}"


def _verdicts(review: Review, protocol: str) -> Iterator[str]:
    before, after = (
        {
            (c["a"], c["b"], c["metric"], how): c["verdict"]
            for key, how in (("comparisons", ""), ("equal_cost", " at equal cost"))
            for c in side.results["protocols"][name].get(key, [])
        }
        for side, name in ((review.old, review.protocols[protocol]), (review.new, protocol))
    )
    lines = [
        f"- {code(a)} against {code(b)}{how}: {before.get((a, b, metric, how), 'not asked')} → **{now}**"
        for (a, b, metric, how), now in after.items()
        if before.get((a, b, metric, how)) != now
    ]
    if lines:
        yield "Verdicts that flipped or are new:\n\n" + "\n".join(lines)
