"""Refusing an oversized study before anything of its size is built."""

from functools import cache

from evolab.errors import InputError
from evolab.machine import process_memory
from evolab.study.definition.schema import Study
from evolab.study.definition.sweeps import Sweeps

MAX_NESTING = 16
MAX_TRIALS = 100_000
MEMORY_SHARE = 0.5


def check_size(study: Study, rows: int = 0, classes: int = 0) -> None:
    """Check the limits by the study file alone, which gives lower bounds. Without `rows`, count only trials."""
    open_names: list[str] = []
    learners = Sweeps(study).learners

    @cache
    def expanded(name: str, depth: int) -> tuple[int, int]:
        """A learner's fits on one split, and the learners in its tree of members and matches."""
        if depth > MAX_NESTING:
            raise InputError(f"learners.{open_names[0]} has members or matches over {MAX_NESTING} levels deep.")
        if name in open_names:
            raise InputError(f"learners.{name}: it is its own member or match.")
        open_names.append(name)
        entry = learners[name]
        members = [(each.count, *expanded(each.of, depth + 1)) for each in entry.members]
        matched = expanded(entry.match.learner, depth + 1)[1] if entry.match else 0
        open_names.pop()
        return sum(n * fits for n, fits, _ in members) or 1, 1 + matched + sum(n * tree for n, _, tree in members)

    largest = max(expanded(name, 0)[1] for name in learners)
    trials = needed = 0
    for name, protocol in study.protocols.items():
        common = protocol.repeats or protocol.seeds or protocol.draws or 1
        rounds = {learner: max(common, protocol.extended.get(learner, 0)) for learner in study.learners_of(name)}
        fits = sum(count * expanded(learner, 0)[0] for learner, count in rounds.items())
        fits *= (protocol.folds or 1) * len(study.points_of(name))
        trials += fits
        needed += fits * (8 * rows + (4 * classes * rows // protocol.folds if protocol.folds else 0))
    check_limits(max(trials, largest), needed, process_memory())


def check_limits(trials: int, needed: int, memory: int) -> None:
    """Refuse too many trials, or splits and predictions that need too many of the `memory` bytes."""
    if trials > MAX_TRIALS:
        raise InputError(f"This study needs over {MAX_TRIALS:,} trials. Use fewer repeats, learners or members.")
    if needed > MEMORY_SHARE * memory:
        raise InputError(
            f"This study's splits and predictions need at least {needed / 1e9:.1f} GB, over half of the "
            f"{memory / 1e9:.1f} GB of memory that it may use. Use fewer repeats, learners or images."
        )
