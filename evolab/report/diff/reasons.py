"""A study's headline in a diff, and the sentences that say why it passes or fails the gate."""

from collections.abc import Iterator

from evolab.report.diff.gate import ScoreChange
from evolab.report.diff.review import Review
from evolab.report.markup import code, digits_for, listing, percent

DROPS_SHOWN = 3  # of those that pass


def headline(review: Review) -> str:
    """The worst that is known."""
    changes = [(name, change) for (_, name), change in review.changes.items()]
    lost = [name for name, change in changes if change.real_loss]
    faults = {
        "a real loss for": lost,
        "a drop beyond the limit for": [name for name, change in changes if change.fails and name not in lost],
        "no result for": review.failed,
        "not comparable for": review.uncompared,
    }
    if review.fails:
        return "; ".join(f"{fault} {_names(names)}" for fault, names in faults.items() if names)
    if drops := _open_drops(review):
        change = review.changes[drops[0]]
        return f"an undecided drop of {_points(review, drops[0], change.drop)} for {code(drops[0][1])}"
    if any(change.drop > 0 for _, change in changes):
        return "no loss beyond the margin"
    gains = [n for n, change in changes if change.comparison.verdict == "better" and not change.comparison.single_seed]
    if gains:
        return f"a real gain for {_names(gains)}"
    rest = "no score fell" if changes else "the same predictions"
    if removed := [name for name in review.old_names if name not in review.new.learners]:
        return f"{_names(removed)} removed or renamed, and so not compared; otherwise {rest}"
    return rest


def reasons(review: Review) -> Iterator[str]:
    """Sentences on all that fails the gate, and on the largest undecided drops that pass it."""
    failing = [key for key, change in review.changes.items() if change.fails]
    for key in [*failing, *_open_drops(review)[:DROPS_SHOWN]]:
        yield _drop(review, key, review.changes[key])
    if review.failed:
        yield f"{_names(review.failed)} had a result, and could not be run this time."
    if review.uncompared:
        yield f"Nothing can be compared for {_names(review.uncompared)}, so a loss would go unnoticed. {_gap(review)}"


def _open_drops(review: Review) -> list[tuple[str, str]]:
    """Those that pass although they may be real and beyond the margin, the largest first."""
    drops = {
        key: change.drop
        for key, change in review.changes.items()
        if change.drop > 0 and not change.fails and not change.comparison.within_margin
    }
    return sorted(drops, key=drops.__getitem__, reverse=True)


def _drop(review: Review, key: tuple[str, str], change: ScoreChange) -> str:
    (protocol, name), digits = key, digits_for(len(review.pairs[key].new.images))
    where = f" under {code(protocol)}" if len(review.protocols) > 1 else ""
    fell = f"{code(name)} fell from {percent(change.old, digits)} to {percent(change.new, digits)}{where}."
    sizes = (-change.comparison.high, -change.comparison.low, change.limit)
    least, most, limit = (_points(review, key, size) for size in sizes)
    if change.real_loss:
        return f"{fell} That is a real loss of at least {least}."
    if change.comparison.single_seed:
        known = "One seed cannot tell a worse method from an unlucky fit"
    else:
        known = f"That may be luck, or a loss of up to {most}"
    return f"{fell} {known}. The drop is {'beyond' if change.fails else 'within'} the limit of {limit}."


def _gap(review: Review) -> str:
    """Why the learners do not line up."""
    if not review.old.learners.keys() & review.new.learners.keys():
        return "No learner has a result under the same name in both reports."
    before, after = review.old.learners, review.new.learners
    common = [
        protocol
        for name in review.uncompared
        for protocol in after.get(name, [])
        if review.protocols.get(protocol) in before[name]
    ]
    if not common:
        return "No protocol has results under the same name in both reports."
    if all(map(review.is_leaky, common)):
        return "Only a protocol that tests on training images is left to compare."
    return "Most of each report's test images are not in the other's data, or have another label there."


def _points(review: Review, key: tuple[str, str], size: float) -> str:
    return f"{100 * size:.{digits_for(len(review.pairs[key].new.images))}f} points"


def _names(names: list[str]) -> str:
    return listing(map(code, dict.fromkeys(names)))
