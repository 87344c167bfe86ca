"""What changed between two reports of a study, and whether it is real."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from evolab.report.analysis import aim, lead_metric, scored
from evolab.report.changes import setting_changes
from evolab.report.markup import METRIC_NAMES, code, digits_for, gap, interval, listing, percent, prose, table, verdict
from evolab.report.page.summary import summary
from evolab.report.record import Evidence, predictions_path, read_evidence, read_results
from evolab.report.sections.data import scope
from evolab.stats.comparison import compare
from evolab.stats.design import Design, Results
from evolab.stats.metrics import per_class
from evolab.study.digests import digest

SETTINGS_SHOWN = 15
CLASSES_SHOWN = 3
COMMENT_LIMIT = 60_000  # GitHub refuses a comment of more than 65,536 characters


@dataclass(frozen=True)
class Diff:
    markdown: str
    regressed: bool = False


@dataclass(frozen=True)
class Side:
    folder: Path
    results: dict[str, Any]
    evidence: Evidence

    def digest(self, protocol: str, learner: str) -> str:
        return digest((self.folder / predictions_path(protocol, learner)).read_bytes())

    def score(self, protocol: str, learner: str, metric: str) -> float:
        figure = self.results["protocols"][protocol]["learners"][learner][metric]
        return figure["mean"] if isinstance(figure, dict) else figure


def diff_reports(pairs: dict[str, tuple[Path | None, Path | None]]) -> Diff:
    """Old and new folder by name; None where a study has no report on that side."""
    sides = {
        name: [Side(folder, read_results(folder), read_evidence(folder)) if folder else None for folder in pair]
        for name, pair in pairs.items()
    }
    # Every changed learner is one more chance of a false alarm, in whichever study it is.
    family = sum(len(_changed(old, new)) for old, new in sides.values() if old and new)
    diffs = [_diff(name, old, new, family) for name, (old, new) in sides.items()]
    text = "\n\n".join(diff.markdown for diff in diffs) or "No report has changed."
    if len(text) > COMMENT_LIMIT:
        text = text[:COMMENT_LIMIT].rpartition("\n")[0] + "\n\nCut to fit a comment. `--study NAME` shows one study."
    return Diff(text + "\n", any(diff.regressed for diff in diffs))


def _diff(name: str, old: Side | None, new: Side | None, family: int) -> Diff:
    if new is None:
        return Diff(f"## {code(name)}: removed")
    if old is None:
        return Diff(f"## {code(name)}: new\n\n**{new.results['summary']['title']}**\n\n{summary(new.results)}")
    blocks, losses = list(_inputs(old, new)), []
    before, after = old.evidence.record.protocols, new.evidence.record.protocols
    blocks += [f"Protocol {code(protocol)} was removed." for protocol in before if protocol not in after]
    for protocol in after:
        if protocol not in before:
            blocks.append(f"Protocol {code(protocol)} is new.")
            continue
        found, lost = _learners(old, new, protocol, family)
        found += _verdicts(old, new, protocol)
        blocks += [f"### Protocol {code(protocol)}"] * (len(after) > 1 and bool(found)) + found
        losses += lost
    headline = f"a real loss for {listing(map(code, dict.fromkeys(losses)))}" if losses else "no real loss"
    if not losses and not all(_pairable(old, new, protocol) for protocol in before.keys() & after.keys()):
        headline = "not comparable"
    return Diff("\n\n".join([f"## {code(name)}: {headline if blocks else 'unchanged'}", *blocks]), bool(losses))


def _inputs(old: Side, new: Side) -> Iterator[str]:
    before, after = old.evidence.record, new.evidence.record
    changed = setting_changes(before.definition, after.definition)
    if changed:
        rows = [[code(key), *map(_setting, values)] for key, *values in changed[:SETTINGS_SHOWN]]
        yield table(["Study setting", "Old", "New"], rows, left=3)
    if len(changed) > SETTINGS_SHOWN:
        yield f"{len(changed) - SETTINGS_SHOWN} more settings changed."
    if before.data.fingerprint != after.data.fingerprint:
        yield f"**The data differs**, so nothing is paired. It was {scope(old.evidence)}, and is {scope(new.evidence)}."
    was, now = (METRIC_NAMES[aim(side.evidence)] for side in (old, new))
    if was != now:
        yield f"The learners aimed at {was}, and now aim at {now}."
    for name, revision in after.revisions.items():
        if before.revisions.get(name, revision) != revision:
            yield f"evolab's {code(name)} went from revision {before.revisions[name]} to {revision}."
    if edited := [name for name, source in after.plugins.items() if before.plugins.get(name, source) != source]:
        yield f"The source code changed for {listing(map(code, edited))}."


def _setting(value: Any) -> str:
    text = json.dumps(value, ensure_ascii=False)
    return "–" if value is None else code(text if len(text) <= 80 else f"{text[:79]}…")


def _pairable(old: Side, new: Side, protocol: str) -> bool:
    before, after = (
        (s.evidence.record.data.fingerprint, s.evidence.record.protocols[protocol].splits) for s in (old, new)
    )
    return before == after


def _changed(old: Side, new: Side) -> list[tuple[str, str]]:
    return [
        (protocol, learner)
        for protocol, learners in new.evidence.outcomes.items()
        for learner in learners
        if learner in old.evidence.outcomes.get(protocol, ())
        and _pairable(old, new, protocol)
        and old.digest(protocol, learner) != new.digest(protocol, learner)
    ]


def _learners(old: Side, new: Side, protocol: str, family: int) -> tuple[list[str], list[str]]:
    """Markdown blocks, and the learners that really lost."""
    (design, after), metric = scored(new.evidence, protocol), lead_metric(new.evidence)
    before, digits = scored(old.evidence, protocol)[1], digits_for(len(np.unique(design.rows)))
    shared, blocks, losses = [name for name in after if name in before], [], []
    header = ["Learner", f"Old {METRIC_NAMES[metric]}", "New"]

    def row(name: str) -> list[str]:
        return [code(name), *(percent(side.score(protocol, name, metric), digits) for side in (old, new))]

    if not _pairable(old, new, protocol):
        if old.evidence.record.data.fingerprint == new.evidence.record.data.fingerprint:
            blocks.append("**The splits differ**, so nothing is paired and there is no verdict.")
        blocks += [table(header, map(row, shared))] * bool(shared)
    elif changed := [name for own, name in _changed(old, new) if own == protocol]:
        rows, moves = [], []
        for name in changed:
            found = compare(design, after[name], before[name], metric, new.evidence.study.margin, family)
            # One seed cannot tell a worse method from an unlucky fit.
            losses += [name] * (found.verdict == "worse" and not found.single_seed)
            called = f"**{verdict(found)}**" + " (one seed: these fits, not the method)" * found.single_seed
            rows.append([*row(name), interval(found, metric, digits), called])
            moves += _classes(name, design, before[name], after[name], new.evidence.record.data.classes)
        blocks += [table([*header, "Difference", "Verdict"], rows)]
        blocks += ["Largest changes of recall by class, in points and untested:\n\n" + "\n".join(moves)] * bool(moves)
        if same := [name for name in shared if name not in changed]:
            blocks.append(f"The same predictions as before: {listing(map(code, same))}.")
    if added := [f"{code(n)} ({percent(new.score(protocol, n, metric), digits)})" for n in after if n not in before]:
        blocks.append(f"Added: {listing(added, most=20)}.")
    failures, known = (side.evidence.record.protocols[protocol].failures for side in (new, old))
    if removed := [code(name) for name in before if name not in after and name not in failures]:
        blocks.append(f"Removed: {listing(removed, most=20)}.")
    blocks += [f"⚠️ {code(n)} has no result: {prose(failed.cause)}" for n, failed in failures.items() if n not in known]
    return blocks, losses


def _classes(learner: str, design: Design, before: Results, after: Results, names: list[str]) -> list[str]:
    gains = (per_class(design, after).recall - per_class(design, before).recall).round(9)
    parts = []
    for verb, sign in (("gained", 1), ("lost", -1)):
        most = [k for k in np.argsort(-sign * gains, kind="stable")[:CLASSES_SHOWN] if sign * gains[k] > 0]
        if most:
            parts.append(f"{verb} on " + listing(f"{code(names[k])} ({gap(gains[k], 'accuracy')})" for k in most))
    return [f"- {code(learner)} {'; '.join(parts)}"] if parts else []


def _verdicts(old: Side, new: Side, protocol: str) -> list[str]:
    before, after = (
        {(c["a"], c["b"], c["metric"]): c["verdict"] for c in side.results["protocols"][protocol]["comparisons"]}
        for side in (old, new)
    )
    lines = [
        f"- {code(a)} against {code(b)}: {before.get((a, b, metric), 'not asked')} → **{now}**"
        for (a, b, metric), now in after.items()
        if before.get((a, b, metric)) != now
    ]
    return ["Verdicts that flipped or are new:\n\n" + "\n".join(lines)] if lines else []
