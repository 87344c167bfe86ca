"""For each undecided comparison, what is known and what would settle it."""

from evolab.report.advice import what_is_known, what_would_settle
from evolab.report.analysis import Analysis
from evolab.report.sections.comparisons import Row, digits_in, pair_name

HEADING = "Still undecided:"


def items(analysis: Analysis, rows: list[Row]) -> list[str]:
    """The items of a list. Comparisons with the same remedy share one item, so that it is given once."""
    remedies: dict[str, list[str]] = {}
    for row in rows:
        if row.comparison and row.comparison.verdict == "undecided":
            known = what_is_known(row.comparison, digits_in(analysis, row))
            remedy = what_would_settle(analysis, row.protocol, row.a, row.b, row.comparison)
            remedies.setdefault(remedy, []).append(f"{pair_name(analysis, rows, row)}: {known[0].lower()}{known[1:]}")
    return [
        f"{known[0]} {remedy}"
        if len(known) == 1
        else "\n  - ".join([f"For each of these, {remedy[0].lower()}{remedy[1:]}", *known])
        for remedy, known in remedies.items()
    ]
