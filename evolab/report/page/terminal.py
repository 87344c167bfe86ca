"""The first screen in a terminal."""

import re
from typing import Any

import msgspec
from rich.console import Console
from rich.markdown import Markdown
from rich.table import Column, Table
from rich.text import Text

from evolab.errors import for_terminal
from evolab.report.markup import plain
from evolab.report.page.summary import UNFOLDED, Summary
from evolab.report.sections.undecided import HEADING

COLOURS = {"better": "green", "worse": "red", "equivalent": "blue"}


def print_summary(results: dict[str, Any]) -> None:
    """Print the finding, the table, the warnings and what is undecided. Text wraps and is never cut."""
    console, summary = Console(), msgspec.convert(results["summary"], Summary)
    _print(console, "\n\n".join([f"{summary.scope}. {summary.stand_in}", *summary.paragraphs()]))
    if summary.rows:
        console.print()
        _print_table(console, summary)
    items = "\n".join(f"- {item}" for item in summary.undecided[:UNFOLDED])
    if len(summary.undecided) > UNFOLDED:
        items += f"\n- The report has {len(summary.undecided) - UNFOLDED} more."
    for text in filter(None, [summary.legend, *summary.warnings, items and f"{HEADING}\n{items}"]):
        console.print()
        _print(console, text)


def _print(console: Console, text: str) -> None:
    console.print(Markdown(for_terminal(re.sub("</?span>", "", text))))


def _print_table(console: Console, summary: Summary) -> None:
    """A question takes a line of its own above its rows, so each row is a table with the same widths."""
    header, *rows = (
        [plain(cell) for cell in row[summary.header.index("A") :]] for row in (summary.header, *summary.rows)
    )
    columns = list(zip(header, *rows, strict=True))
    widths = [max(map(len, column)) for column in columns]
    if sum(widths) + len(widths) - 1 > console.width:  # the header is the first to wrap
        widths = [max(map(len, [*name.split(), *cells])) for name, *cells in columns]
    words = [max(len(word) for cell in column for word in cell.split() or [""]) for column in columns]
    gap = 2 if sum(widths) + 2 * (len(widths) - 1) <= console.width else 1
    while sum(widths) + gap * (len(widths) - 1) > console.width and max(widths) > 1:
        # Cells wrap between their words, the last column first, before any word is broken.
        roomy = [place for place, width in enumerate(widths) if width > words[place]]
        widths[roomy[-1] if roomy else widths.index(max(widths))] -= 1

    def line(cells: list[str], style: str = "") -> Table:
        last = len(cells) - 1
        shaped = [
            Column(width=width, overflow="fold", justify="right" if 2 <= place < last else "left")
            for place, width in enumerate(widths)
        ]
        grid = Table.grid(*shaped, padding=(0, gap, 0, 0))
        verdict = Text(for_terminal(cells[-1]), COLOURS.get(cells[-1].partition(" ")[0], ""))
        grid.add_row(*(Text(for_terminal(cell)) for cell in cells[:-1]), verdict, style=style)
        return grid

    console.print(line(header, "bold"))
    above = ""
    for (number, *_), cells in zip(summary.rows, rows, strict=True):
        if summary.questions and number != above:
            console.print()
            _print(console, summary.questions[int(number) - 1])
        console.print(line(cells))
        above = number
