"""The dataset, and what the audit found in it."""

from collections.abc import Iterator

import numpy as np

from evolab.report.analysis import Analysis
from evolab.report.changes import some
from evolab.report.collect import LISTED
from evolab.report.markup import code, extent, percent, plural, prose, table
from evolab.report.page.blocks import Block, Fold
from evolab.report.record import Evidence
from evolab.report.sections.classes import CLASS_ROWS
from evolab.report.suspects import suspects
from evolab.study.protocols.seal import sealed_rows

SWOLLEN_SEAL = 0.1
NAMED_COPIES = 8


def blocks(analysis: Analysis) -> Iterator[Block]:
    """Sentences for what was found, and folds for the lists of names."""
    evidence, data, noun = analysis.evidence, analysis.evidence.record.data, analysis.noun
    yield "## Data"
    least, most = min(data.class_counts), max(data.class_counts)
    if least == most:
        text = f"{scope(evidence)}. Each class has {plural(most, noun)}."
    else:
        text = f"{scope(evidence)}. Classes have from {least:,} to {most:,} {noun}s."
    if data.imbalanced and analysis.metric != "accuracy":
        text += " They are imbalanced, so this report leads with balanced accuracy."
    yield text if data.duplicates else f"{text} No exact or near copies were found."
    yield from _seal(evidence)
    if data.grouped:
        found = [
            f"{plural(each.samples, noun)} form {plural(each.groups, 'group')}, because {prose(each.reason)}."
            for each in data.grouped
        ]
        yield (
            f"**Grouped:** {' '.join(found)} That leaves {len(np.unique(evidence.layout.units)):,} separate groups or "
            f"{noun}s. evolab's own splits, and the learners' inner ones, keep each group on one side."
        )
    if leaked_rows(evidence):
        yield own_split_leaks(evidence)
    if least != most and len(data.classes) <= CLASS_ROWS:
        rows = zip(map(code, data.classes), data.class_counts, strict=True)
        yield Fold("The size of each class", [table(["Class", f"{noun.capitalize()}s"], rows)])
    yield from _names(analysis)


def scope(evidence: Evidence) -> str:
    """The dataset's name and size."""
    data = evidence.record.data
    return f"{code(data.name)}: {extent(data.samples, data.shape)} in {plural(len(data.classes), 'class')}"


def leaked_rows(evidence: Evidence) -> list[int]:
    """The rows of the data's own test split that its training split gives away."""
    fixed = [name for name, facts in evidence.record.protocols.items() if facts.kind == "fixed"]
    return evidence.tests[fixed[0]][0][evidence.leaks[fixed[0]][0]].tolist() if fixed else []


def own_split_leaks(evidence: Evidence) -> str:
    """The sentence for `leaked_rows`."""
    related = "an image" if evidence.noun == "image" else "a row"
    return (
        f"**The data's own split leaks:** a copy, or {related} of the same group, is in training for "
        f"{plural(len(leaked_rows(evidence)), f'test {evidence.noun}')}. Scores leave those out."
    )


def _seal(evidence: Evidence) -> Iterator[str]:
    asked = evidence.study.sealed
    if asked and not evidence.record.options.confirm:
        yield f"A sealed hold-out of {asked:.0%} is unused here; `--confirm` evaluates it."
    if asked and evidence.layout.lots is not None:
        share = len(sealed_rows(evidence.layout, asked)) / np.sum(~evidence.layout.official_test)
        if share > asked + SWOLLEN_SEAL:
            yield f"The seal holds {share:.0%} of the images, since it takes related ones whole or not at all."


def _names(analysis: Analysis) -> Iterator[Fold]:
    evidence, record, noun = analysis.evidence, analysis.evidence.record, analysis.noun
    data = record.data
    if data.duplicates:
        summary = f"{plural(len(data.duplicates), 'set')} of exact or near copies"
        rule = "Each stays on one side of every honest split that evolab makes."
        yield Fold(summary, [rule, _sets(evidence, data.duplicates)])
    if data.grouped:
        examples = [f"Because {prose(each.reason)}:\n\n{_sets(evidence, each.examples)}" for each in data.grouped]
        hint = "`evolab inspect` names all groups, and shows some with `--examples FILE.png`."
        yield Fold(f"Examples of {noun}s that were grouped", [*examples, hint])
    if data.conflicts:
        yield Fold(
            f"One picture under two labels: {plural(len(data.conflicts), 'case')}", [_sets(evidence, data.conflicts)]
        )
    if rows := leaked_rows(evidence):
        names = some([code(record.names[row]) for row in rows[:LISTED]], LISTED, len(rows))
        yield Fold("Test images with a copy, or an image of their group, in training", [f"{names}."])
    # An older report names only the rows that its own version listed.
    if named := [suspect for suspect in suspects(evidence) if suspect.row in record.names]:
        reason = (
            f"Without having trained on them, {code(named[0].learner)} gives these to another class as surely as it "
            f"does that class's own {noun}s:"
        )
        items = [
            f"- {code(record.names[each.row])} is labelled {_label(evidence, each.row)} and predicted "
            f"{code(data.classes[each.predicted])} ({percent(each.confidence, 0)})"
            for each in named
        ]
        yield Fold(f"{plural(len(named), 'label')} worth a second look", [reason, "\n".join(items)])
    if data.skipped:
        items = [f"- {code(name)}: {prose(reason)}" for name, reason in data.skipped]
        yield Fold(f"Left out: {plural(len(items), 'unusable item')}", ["\n".join(items)])


def _sets(evidence: Evidence, sets: list[list[int]]) -> str:
    names, lines = evidence.record.names, []
    for rows in sets[:LISTED]:
        named = [f"{code(names[row])} ({_label(evidence, row)})" for row in rows[:NAMED_COPIES]]
        lines.append(f"- {some(named, NAMED_COPIES, len(rows))}")
    if len(sets) > LISTED:
        lines.append(f"- and {len(sets) - LISTED} more, which `evolab inspect` names")
    return "\n".join(lines)


def _label(evidence: Evidence, row: int) -> str:
    return code(evidence.record.data.classes[evidence.layout.labels[row]])
