"""Commands that show what is there: data, names and the cache."""

import json
import tomllib
from pathlib import Path
from typing import Annotated, Any

from typer import Option

from evolab.cli import arguments as shared
from evolab.cli.output import check_free, show, writing
from evolab.errors import InputError


@shared.reads_data
def inspect(
    path: shared.DataPath,
    as_json: Annotated[bool, Option("--json", help="Print JSON.")] = False,
    examples: Annotated[
        Path | None, Option(metavar="FILE.png", help="Draw some of the groups that were found.")
    ] = None,
    force: shared.Force = False,
    **reading: Any,
) -> None:
    """Show what was read, skipped, duplicated and grouped."""
    from evolab.data.audit.findings import Related, audit
    from evolab.data.load import load
    from evolab.report.inspection.audit_text import inspection, inspection_lines
    from evolab.report.inspection.example_sheet import write_example_sheet
    from evolab.study.inputs import Inputs

    if examples and examples.suffix.lower() != ".png":
        raise InputError(f"--examples writes a PNG picture, so give a name that ends in .png, not {examples}.")
    check_free(examples, force)
    dataset = load(path, **reading)
    if examples and dataset.columns:
        raise InputError(f"{dataset.name} is a feature table, so --examples has no pictures to draw.")
    found = audit(dataset)
    if examples:
        copies = [Related("they are copies of one picture", found.duplicates)] if found.duplicates else []
        with writing(examples, force) as scratch:
            write_example_sheet(dataset, Inputs(dataset, found).groupings + copies, scratch)
    facts = inspection(dataset, found)
    show(json.dumps(facts, indent=1) if as_json else "\n".join(inspection_lines(facts)))


def list_all() -> None:
    """List the studies, learners and named datasets."""
    from evolab.data.named.catalogue import NAMED
    from evolab.learners.registry import LEARNERS, plugins
    from evolab.study.definition.study_file import study_paths

    studies = {}
    for name, path in study_paths().items():
        try:
            studies[name] = tomllib.loads(path.read_text("utf-8-sig")).get("title", "")
        except ValueError:
            studies[name] = "(not valid TOML)"
    sections = {
        "Studies": studies,
        "Learners": {name: entry.description for name, entry in (LEARNERS | plugins()).items()},
        "Datasets": {name: entry.description for name, entry in NAMED.items()},
    }
    width = max(len(name) for entries in sections.values() for name in entries)
    for heading, entries in sections.items():
        show("\n".join([heading, *(f"  {name:{width}}  {text}" for name, text in entries.items())]))


def cache(
    prune: Annotated[bool, Option("--prune", help="Delete what has not been used for --days.")] = False,
    days: Annotated[float | None, Option(min=0, help="0 deletes everything. [default: 30]")] = None,
) -> None:
    """Show the size of the cache, or prune it."""
    from evolab.folders import cache_home
    from evolab.study.pruning import PARTS, entries, remove_unused

    if days is not None and not prune:
        raise InputError("--days says what --prune deletes. Give both, or neither to see the cache's size.")
    if prune:
        days = 30 if days is None else days
        show(f"Freed {remove_unused(days) / 1e6:,.1f} MB that had not been used for {days:g} days.")
    show(str(cache_home()))
    for part, holds in PARTS.items():
        found = entries(part)
        show(f"  {part:12}{len(found):8,} entries {sum(entry.size for entry in found) / 1e6:10,.1f} MB  {holds}")
