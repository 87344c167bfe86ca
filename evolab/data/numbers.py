"""Cells of a feature table as numbers, whichever decimal mark they use."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

import numpy as np

from evolab.data.dataset import Skipped
from evolab.data.source import Fetch, each
from evolab.errors import InputError

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "–", "—", "."}
LEAST_COUNTED = 20  # rows; in fewer, a feature could rise by one each time by chance
_WORDS = {"true": 1.0, "false": 0.0}
_SPELLING = str.maketrans({"−": "-", "–": "-", "'": "", "\u2019": "", " ": ""})
# With a decimal point and grouping commas; with a decimal comma and grouping points.
_NUMBER = [
    re.compile(rf"[+-]?([1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}|\d*)({mark}\d*)?(e[+-]?\d+)?")
    for group, mark in ((",", r"\."), (r"\.", ","))
]


def read_numbers(
    file: str, header: list[str], rows: Iterable[tuple[int, list[str]]], delimiter: str, scratch: Path, labelled: bool
) -> tuple[Fetch, list[str], list[Skipped]]:
    """The rows, the names of their numeric columns, and the columns left out. A missing cell becomes NaN.

    Each row is stored as read with a decimal point and as read with a decimal comma; the whole table decides.
    """
    text: dict[int, tuple[int, str]] = {}  # each column's first cell that is no number
    proof: list[tuple[int, str] | None] = [None, None]  # the first cell that only this decimal mark explains
    doubt = None  # the first cell, such as "1,234", that could be read both ways
    numeric = np.zeros(len(header), np.int64)
    count = 0
    with (scratch / "numbers").open("wb") as stream, np.errstate(over="ignore"):
        for line, cells in rows:
            readings = np.full((2, len(cells)), np.nan)
            unsettled: Iterable[int] = range(len(cells))
            with suppress(ValueError):  # the usual case, in one call
                if "_" not in (joined := "".join(cells)) and (proof[0] or "." not in joined):
                    readings[:], unsettled = np.array(cells, np.float64), ()
            for column in unsettled:
                cell = cells[column]
                if cell.lower() in MISSING:
                    continue
                if proof[0] and "_" not in cell:
                    with suppress(ValueError):
                        readings[:, column] = float(cell)
                        continue
                point, comma = _readings(cell)
                if point is None and comma is None:
                    text.setdefault(column, (line, cell))
                    continue
                if point is None or comma is None:
                    proof[point is None] = proof[point is None] or (line, cell)
                elif "," in cell or (delimiter == ";" and point != comma):  # where commas are the usual mark
                    doubt = doubt or (line, cell)
                readings[:, column] = [np.nan if value is None else value for value in (point, comma)]
            numeric += ~np.isnan(readings).all(axis=0)
            stream.write(readings.astype(np.float32).tobytes())
            count += 1
    if proof[0] and proof[1]:
        raise InputError(
            f"{file} has {proof[0][1]!r} on line {proof[0][0]} but {proof[1][1]!r} on line {proof[1][0]}. "
            "Use one decimal mark throughout."
        )
    if doubt and not any(proof):
        raise InputError(
            f"{doubt[1]!r} on line {doubt[0]} of {file} could be thousands or a decimal. "
            "Write numbers with a decimal point and no thousands separator, and commas between cells."
        )
    for column, (line, cell) in text.items():
        if numeric[column] > count / 2:
            raise InputError(
                f"Line {line} of {file} has {cell!r} in the numeric column {header[column]!r}. "
                "Write a plain number, or leave the cell empty."
            )
    kept = [column for column in range(len(header)) if numeric[column] and column not in text]
    if not kept:
        raise InputError(f"{file} has neither image paths nor columns of numbers. Name the paths with --path-column.")
    names = [name or f"unnamed{column}" for column, name in enumerate(header)]
    if len({names[column] for column in kept}) < len(kept):
        raise InputError(f"Two columns of {file} are called {max(names, key=names.count)!r}. Rename one.")
    left_out = [column for column in sorted({*range(len(header))} - {*kept}) if header[column] or column in text]
    values = np.asarray(np.memmap(stream.name, np.float32, "r", shape=(count, 2, len(header))))[:, int(bool(proof[1]))]
    skipped = [Skipped(f"column {names[column]}", "does not hold numbers") for column in left_out]
    if labelled and count >= LEAST_COUNTED and len(kept) > 1:
        # In a table sorted by class, a running number gives the label away.
        counters = [c for c in kept if values[1, c] - values[0, c] == 1 and (np.diff(values[:, c]) == 1).all()]
        if len(counters) < len(kept):
            skipped += [Skipped(f"column {names[column]}", "only counts the rows") for column in counters]
            kept = [column for column in kept if column not in counters]
    index = np.array(kept)
    return each(lambda row: values[row, index]), [names[column] for column in kept], skipped


def _readings(cell: str) -> tuple[float | None, float | None]:
    """The cell's value with a decimal point and with a decimal comma, where it has one."""
    cell = unicodedata.normalize("NFKC", cell).lower().translate(_SPELLING)
    cell = re.sub(r"^\((.+)\)$|^(.+)-$", r"-\1\2", cell)  # negatives as accountants write them
    if cell in _WORDS:
        return _WORDS[cell], _WORDS[cell]
    if cell.lstrip("+-") in ("inf", "infinity"):
        return np.inf, np.inf
    values: list[float | None] = [None, None]
    for mark, spelled in enumerate((cell.replace(",", ""), cell.replace(".", "").replace(",", "."))):
        if _NUMBER[mark].fullmatch(cell):
            with suppress(ValueError):
                values[mark] = float(spelled)
    return values[0], values[1]
