"""The audit of a dataset, as `evolab inspect` gives it."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from evolab.data.audit.findings import Audit
from evolab.data.dataset import Dataset
from evolab.report.markup import extent, listing, plural, printable
from evolab.study.inputs import Inputs

GROUPS_NAMED = 20


def inspection(dataset: Dataset, found: Audit) -> dict[str, Any]:
    """The audit as plain data, which `--json` prints."""
    names, labels = dataset.names, [dataset.classes[label] for label in dataset.labels.tolist()]
    return {
        "name": dataset.name,
        "fingerprint": dataset.fingerprint,
        "samples": len(names),
        "shape": list(dataset.images.shape[1:]),
        "classes": dict(zip(dataset.classes, found.class_counts, strict=True)),
        "features": list(dataset.columns),
        "imbalanced": found.imbalanced,
        "splits": {} if dataset.split is None else dict(Counter(dataset.split.tolist())),
        "groups": None if dataset.groups is None else len(set(dataset.groups.tolist())),
        "skipped": [asdict(skipped) for skipped in dataset.skipped],
        "duplicates": [[names[row] for row in rows] for rows in found.duplicates],
        "conflicts": [[{"name": names[row], "label": labels[row]} for row in rows] for rows in found.conflicts],
        "related": [
            {"reason": grouping.reason, "sets": [[names[row] for row in rows] for rows in grouping.sets]}
            for grouping in Inputs(dataset, found).groupings
        ],
        "leaked": [names[row] for row in found.leaked.tolist()],
    }


def inspection_lines(facts: dict[str, Any]) -> Iterator[str]:
    """The result of `inspection` as text."""
    yield f"{printable(facts['name'])}: {extent(facts['samples'], facts['shape'])}"
    if facts["features"]:
        yield f"Features: {printable(listing(facts['features'], most=60))}"
    if facts["splits"]:
        yield "Splits: " + ", ".join(f"{name} {count:,}" for name, count in facts["splits"].items())
    if facts["groups"]:
        yield f"Groups: {facts['groups']:,}, each kept on one side of every split"
    classes = "Classes (imbalanced: reports lead with balanced accuracy)" if facts["imbalanced"] else "Classes"
    sections = {
        classes: [f"{count:7,}  {name}" for name, count in facts["classes"].items()],
        "Skipped": [f"{skipped['name']}: {skipped['reason']}" for skipped in facts["skipped"]],
        "Sets of duplicates, exact or near": [" = ".join(names) for names in facts["duplicates"]],
        "One picture under two labels": [
            " = ".join(f"{copy['name']} ({copy['label']})" for copy in copies) for copies in facts["conflicts"]
        ],
        "Test images with a copy or a related photo in training": facts["leaked"],
    }
    for heading, lines in sections.items():
        yield f"{heading}: {len(lines) or 'none'}"
        yield from (f"  {printable(line)}" for line in lines)
    yield from _related_lines(facts["related"], "row" if facts["features"] else "image")


def _related_lines(related: list[dict[str, Any]], noun: str) -> Iterator[str]:
    if not related:
        yield f"Related {noun}s: none"
    for grouping in related:
        sets = grouping["sets"]
        grouped = plural(sum(map(len, sets)), noun)
        yield f"{grouped} were grouped because {printable(grouping['reason'])}: {plural(len(sets), 'group')}"
        yield from (f"  {printable(', '.join(names))}" for names in sets[:GROUPS_NAMED])
        if len(sets) > GROUPS_NAMED:
            yield f"  and {len(sets) - GROUPS_NAMED:,} more; --json names them all, and --examples FILE.png shows some"
