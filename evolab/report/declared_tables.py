"""The tables that learners leave, kept and shown as their declarations say.

A record holds what a plug-in has declared, so that reading a report imports no plug-in. The declarations of the
built-in learners come from the registry, and also serve for a plug-in's undeclared tables of the same names.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from evolab.learners.declaration import Plot, ResultTable, Table
from evolab.learners.registry import LEARNERS, TUNER, declaration_of
from evolab.report.record import LearnerFacts, rounded
from evolab.study.definition.declarations import declared
from evolab.study.definition.specs import Spec

_MATCHED = ResultTable("matched", "Settings chosen to match", first_split_only=True, order=11)  # a study leaves it
BUILT_IN = (*dict.fromkeys(table for kind in LEARNERS for table in declaration_of(kind).tables), _MATCHED)
SPREAD = "_sd"  # ends the name of a column with another's standard deviation over the splits


def declared_by_plugins(spec: Spec, names: Sequence[str]) -> tuple[ResultTable, ...]:
    """What a record must keep of the declarations for the tables `names`, since the registry does not have it."""
    kinds = [kind for part in spec.walk() for kind in ([TUNER, part.kind] if part.tune else [part.kind])]
    found: dict[str, list[ResultTable]] = {}
    for kind in reversed(dict.fromkeys(kinds)):  # the outermost learner that declares a name has left that table
        tables = declared(kind).tables
        found |= {table.name: [other for other in tables if other.name == table.name] for table in tables}
    return tuple(table for name in names if not set(found.get(name, ())) <= set(BUILT_IN) for table in found[name])


def declarations_for(name: str, table: Table, own: Sequence[ResultTable]) -> list[ResultTable]:
    """The ways to show a table: its learner's `own`, or else the built-in ones whose horizontal axis it has."""
    if found := [way for way in own if way.name == name]:
        return found
    named = [way for way in BUILT_IN if way.name == name]
    return [way for way in named if not way.plot or not way.plot.x or way.plot.x.column in table]


def shown(facts: LearnerFacts) -> list[tuple[ResultTable, Table]]:
    """Each way to show one of a learner's tables, with that table, in the order of the report."""
    pairs = [
        (way, table) for name, table in facts.tables.items() for way in declarations_for(name, table, facts.declared)
    ]
    return sorted(pairs, key=lambda pair: pair[0].order)


def curves_of(facts: LearnerFacts) -> list[tuple[ResultTable, Plot, Table]]:
    """Those of `shown` that are drawn as lines."""
    lines = [(way, way.plot, table) for way, table in shown(facts) if way.plot and way.plot.kind == "lines"]
    return [(way, plot, table) for way, plot, table in lines if not plot_fault(plot, table)]


def problems(facts: LearnerFacts) -> Iterator[str]:
    """A sentence of plain text for each table that is left out, and for each plot that cannot be drawn."""
    for name, fault in facts.malformed.items():
        yield f"The table {name!r} is left out, because {fault}."
    for way, table in shown(facts):
        if way.plot and (fault := plot_fault(way.plot, table)):
            yield f"The table {way.name!r} is not plotted, because {fault}."


def table_fault(table: Any) -> str:
    """Why this is not a table; empty if it is one."""
    if not isinstance(table, dict) or not all(isinstance(column, list) for column in table.values()):
        return "it is not a dict that maps the name of each column to a list"
    if len({len(column) for column in table.values()}) > 1:
        lengths = ", ".join(f"{name!r} has {len(column)}" for name, column in table.items())
        return f"its columns differ in their numbers of rows ({lengths})"
    for name, column in table.items():
        if not _is_image(column) and not all(cell is None or isinstance(cell, int | float | str) for cell in column):
            return f"its column {name!r} holds something other than numbers and text"
    return ""


def plot_fault(plot: Plot, table: Table) -> str:
    """Why this plot cannot be drawn of the table; empty if it can."""
    for name in plot.columns:
        if name not in table:
            return f"it has no column {name!r}"
        if plot.kind == "pixels" and not _is_image(table[name]):
            return f"its column {name!r} does not hold rows of numbers"
        if plot.kind != "pixels" and not _is_numeric([*table[name], *table.get(name + SPREAD, ())]):
            return f"its column {name!r} does not hold numbers"
    return "it has no column of settings" if plot.kind == "grid" and len(table) < 2 else ""


def averaged(tables: list[Table], ways: list[ResultTable]) -> Table:
    """The mean of one table over the splits, with the standard deviation of each column that is drawn as a line."""
    if any(way.first_split_only for way in ways):
        tables = tables[:1]
    tables = [table for table in tables if table.keys() == tables[0].keys()]
    # Times vary between runs, so they are left to cost.md.
    columns = {name: [table[name] for table in tables] for name in tables[0] if name != "seconds"}
    rows = {name: list(zip(*each, strict=False)) for name, each in columns.items()}  # as far as the shortest goes
    means = rounded({name: [_mean(row) for row in own] for name, own in rows.items()}, 4)
    if len(tables) == 1:
        return means
    lines = {axis.column for way in ways if way.plot for axis in way.plot.panels}
    spreads = {name + SPREAD: [_spread(row) for row in own] for name, own in rows.items() if name in lines}
    return means | rounded(spreads, 2)


def figures(table: Any, column: str) -> list[float]:
    """A column that has a number in every row, or else nothing. A plug-in may use any name for anything."""
    values = [] if table_fault(table) else table.get(column, [])
    return values if all(isinstance(value, int | float) for value in values) else []


def _is_numeric(values: Sequence[Any]) -> bool:
    return all(value is None or isinstance(value, int | float) for value in values)


def _is_image(rows: Sequence[Any]) -> bool:
    return all(isinstance(row, list) and 0 < len(row) == len(rows[0]) and _is_numeric(row) for row in rows)


def _mean(cells: Sequence[Any]) -> Any:
    """The mean of a cell over the splits. Where there is none, as for text, the first split's cell stands."""
    known = [cell for cell in cells if cell is not None]
    if all(cell == cells[0] for cell in cells) or not (_is_numeric(known) or _is_image(known)):
        return cells[0]
    return np.mean(np.array(known, dtype=float), axis=0)


def _spread(cells: Sequence[Any]) -> float | None:
    known = [cell for cell in cells if isinstance(cell, int | float) and np.isfinite(cell)]
    return float(np.std(np.array(known, dtype=float), ddof=1)) if len(known) > 1 else None
