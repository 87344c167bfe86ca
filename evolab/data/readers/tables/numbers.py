"""Cells of a sheet as numbers, whichever decimal mark they use."""

import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

import numpy as np

from evolab.data.dataset import Skipped
from evolab.data.source import Fetch, each
from evolab.errors import InputError

MISSING = {"", "na", "n/a", "#n/a", "nan", "null", "none", "?", "-", "–", "—", "."}
LEAST_COUNTED = 20  # rows; in fewer, a feature could rise by one each time by chance
BLOCK_CELLS = 4096
_WORDS = {"true": 1.0, "false": 0.0}
_SPELLING = str.maketrans({"−": "-", "–": "-", "'": "", "\u2019": "", " ": ""})
# With a decimal point and grouping commas; with a decimal comma and grouping points.
_NUMBER = [
    re.compile(rf"[+-]?([1-9]\d{{0,2}}({group}\d{{2,3}})*{group}\d{{3}}|\d*)({mark}\d*)?(e[+-]?\d+)?")
    for group, mark in ((",", r"\."), (r"\.", ","))
]

Cell = tuple[int, str]
"""A line number and the text of a cell on it."""


@dataclass(frozen=True)
class Numbers:
    """The cells of a sheet as numbers, and what could not be read as one."""

    values: np.ndarray  # (rows, columns), with NaN for a missing cell and for text
    counts: np.ndarray  # of the numbers in each column
    text: dict[int, Cell]  # each column's first cell that is no number


def parse_numbers(
    file: str, width: int, rows: Iterable[tuple[int, list[str]]], delimiter: str, scratch: IO[bytes], dtype: type
) -> Numbers:
    """The values are mapped from `scratch`, so a table may be larger than memory.

    Each row is stored as read with a decimal point and as read with a decimal comma; the whole table decides.
    """
    reader, counts, count = _Reader(delimiter), np.zeros(width, np.int64), 0
    rows = iter(rows)
    while block := list(islice(rows, max(1, BLOCK_CELLS // max(1, width)))):
        readings = reader.read(block)
        counts += (~np.isnan(readings).all(axis=1)).sum(axis=0)
        with np.errstate(over="ignore"):
            scratch.write(readings.astype(dtype).tobytes())
        count += len(block)
    scratch.flush()
    mark = reader.decimal_mark(file)
    if not count * width:
        return Numbers(np.empty((count, width), dtype), counts, reader.text)
    return Numbers(np.asarray(np.memmap(scratch, dtype, "r", shape=(count, 2, width)))[:, mark], counts, reader.text)


class _Reader:
    """Reads cells both ways, and gathers the evidence for each decimal mark."""

    def __init__(self, delimiter: str) -> None:
        self.delimiter = delimiter
        self.text: dict[int, Cell] = {}
        self.proof: list[Cell | None] = [None, None]  # the first cell that only this decimal mark explains
        self.doubt: Cell | None = None  # the first cell, such as "1,234", that could be read both ways

    def read(self, block: list[tuple[int, list[str]]]) -> np.ndarray:
        """(rows, 2, columns): the values with a decimal point, and with a decimal comma."""
        readings = np.full((len(block), 2, len(block[0][1])), np.nan)
        if (values := self._plain([cell for _, cells in block for cell in cells])) is not None:
            readings[:] = values.reshape(len(block), 1, -1)
        elif len(block) > 1:
            return np.concatenate([self.read([row]) for row in block])
        else:
            line, cells = block[0]
            for column, cell in enumerate(cells):
                readings[0, :, column] = self._cell(line, column, cell)
        return readings

    def decimal_mark(self, file: str) -> int:
        """0 for a point and 1 for a comma."""
        point, comma = self.proof
        if point and comma:
            raise InputError(
                f"{file} has {point[1]!r} on line {point[0]} but {comma[1]!r} on line {comma[0]}. "
                "Use one decimal mark throughout."
            )
        if self.doubt and not (point or comma):
            raise InputError(
                f"{self.doubt[1]!r} on line {self.doubt[0]} of {file} could be thousands or a decimal. "
                "Write numbers with a decimal point and no thousands separator, and commas between cells."
            )
        return int(bool(comma))

    def _plain(self, cells: list[str]) -> np.ndarray | None:
        """The usual case in one call: all are numbers, with no decimal mark but one that is already proved."""
        joined = "".join(cells)
        if "_" in joined or ("." in joined and not self.proof[0]):
            return None
        if self.proof[1] and "." not in joined:
            cells = [cell.replace(",", ".") for cell in cells]
        try:
            return np.array(cells, np.float64)
        except ValueError:
            return None

    def _cell(self, line: int, column: int, cell: str) -> float | list[float]:
        if cell.lower() in MISSING:
            return np.nan
        if self.proof[0] and "_" not in cell:
            with suppress(ValueError):
                return float(cell)
        point, comma = _readings(cell)
        if point is None and comma is None:
            self.text.setdefault(column, (line, cell))
        elif point is None or comma is None:
            self.proof[point is None] = self.proof[point is None] or (line, cell)
        elif "," in cell or (self.delimiter == ";" and point != comma):  # where commas are the usual mark
            self.doubt = self.doubt or (line, cell)
        return [np.nan if value is None else value for value in (point, comma)]


def read_numbers(
    file: str, header: list[str], rows: Iterable[tuple[int, list[str]]], delimiter: str, scratch: Path, labelled: bool
) -> tuple[Fetch, list[str], list[Skipped]]:
    """A feature table's rows, the names of their numeric columns, and the columns left out."""
    with (scratch / "numbers").open("w+b") as stream:
        numbers = parse_numbers(file, len(header), rows, delimiter, stream, np.float32)
    values, numeric, text, count = numbers.values, numbers.counts, numbers.text, len(numbers.values)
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
    skipped = [Skipped(f"column {names[column]}", "does not hold numbers") for column in left_out]
    if labelled and count >= LEAST_COUNTED and len(kept) > 1:
        # In a table sorted by class, a running number gives the label away.
        counters = [c for c in kept if values[1, c] - values[0, c] == 1 and (np.diff(values[:, c]) == 1).all()]
        if len(counters) < len(kept):
            skipped += [Skipped(f"column {names[column]}", "only counts the rows") for column in counters]
            kept = [column for column in kept if column not in counters]
    index = np.array(kept)
    return each(lambda row: values[row, index]), [names[column] for column in kept], skipped


def is_number(cell: str) -> bool:
    """Whether the cell is a number, with either a decimal point or a decimal comma."""
    return _readings(cell) != (None, None)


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
