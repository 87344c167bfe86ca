"""The rows of a CSV, TSV, Excel, JSON or list file as text, from its header on."""

import csv
import re
import zipfile
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

from evolab.data.readers.arrays import label_text
from evolab.data.readers.file_trees.archives import open_zip
from evolab.data.readers.file_trees.tree import PICTURE_SUFFIXES, composed, is_picture
from evolab.data.readers.tables.columns import HEADERS, Columns, plain
from evolab.data.readers.tables.json_rows import JSON_SUFFIXES, json_rows
from evolab.data.source import split_named
from evolab.errors import InputError

HEAD_ROWS = 50
UNNAMED = "column "  # with its number, in a sheet that has no header
END = "\uffff"  # read after the last line: an open quote swallows it, as it does every row after the quote
SEPARATOR_HINT = re.compile(r"sep=.?$")  # Excel's, above the header
COLOUR_CODE = re.compile(r"\x1b(?:\[[0-9;]*[A-Za-z]|\(B)")  # a terminal's, in output that was sent to a file
NUMBER = re.compile(r"-?\d+(\.\d*)?")
LISTED_FILE = re.compile(rf"(.+?(?:{'|'.join(map(re.escape, PICTURE_SUFFIXES))}))\s+(.+)", re.IGNORECASE)
# Short files are too little evidence to choose among every encoding there is.
ENCODINGS = ["utf_8", "utf_16", "utf_16_le", "utf_16_be", "utf_32", "cp1252"]

Row = tuple[int, list[str]]
"""A line number and the cells on it."""


def read_cells(
    file: Path, columns: Columns, is_file: Callable[[str], bool] = is_picture
) -> tuple[list[str], Iterator[Row], str]:
    """The header; the rows under it, not empty, stripped and as wide as the header; and the separator, if any.

    A first row with a cell that `is_file` accepts is no header, and one is made up for it.
    """
    if file.suffix.lower() in (".xlsx", ".xlsm"):
        lines, delimiter = _excel_rows(file, columns), ""
    elif file.suffix.lower() in JSON_SUFFIXES:
        lines, delimiter = json_rows(file), ""
    else:
        encoding, delimiter = _text_format(file, columns)
        lines = _text_rows(file, encoding, delimiter)
        if file.suffix.lower() == ".txt":
            lines = ((line, _list_cells(cells[0], is_file) if len(cells) == 1 else cells) for line, cells in lines)
    stripped = ((line, _stripped(cells)) for line, cells in lines)
    rows = (row for row in stripped if any(row[1]))
    head = list(islice(rows, HEAD_ROWS))
    if not head:
        raise InputError(f"{file.name} is empty.")
    start = _header_position([cells for _, cells in head], columns, is_file)
    header = head[start][1]
    if any(map(is_picture, header)) or (
        any(map(is_file, header)) and not _known_headers(columns) & {*map(plain, header)}
    ):
        header, start = _made_up_header(header, is_file), start - 1

    def body() -> Iterator[Row]:
        for line, cells in chain(head[start + 1 :], rows):
            if len(cells) != len(header):
                if any(cells[len(header) :]):
                    raise InputError(
                        f"Line {line} of {file.name} has {len(cells)} cells under {len(header)} headers. "
                        "Put quotes around a cell that holds the separator."
                    )
                cells = (cells + [""] * len(header))[: len(header)]
            if cells != header:  # repeated where files were joined
                yield line, cells

    return header, body(), delimiter


def _list_cells(line: str, is_file: Callable[[str], bool]) -> list[str]:
    """A line of a list such as Caffe's: a file's name, then a label or some numbers, with spaces between them."""
    listed = LISTED_FILE.fullmatch(line.strip())
    words = [listed[1], *listed[2].split()] if listed else line.split()
    if all(map(NUMBER.fullmatch, words[1:])):
        return words
    return [words[0], " ".join(words[1:])] if is_file(words[0]) else [line]


def _made_up_header(cells: list[str], is_file: Callable[[str], bool]) -> list[str]:
    """For a bare list, whose columns speak for themselves. Several numbers are a box or the like, and no label."""
    header = [f"{UNNAMED}{column}" if cell else "" for column, cell in enumerate(cells, 1)]
    path = cells.index(next(chain(filter(is_picture, cells), filter(is_file, cells))))
    header[path] = "path"
    others = [column for column, cell in enumerate(cells) if cell and column != path and not is_picture(cell)]
    splits = [column for column in others if split_named(cells[column])]
    if splits and len(others) > 1:
        header[splits[-1]] = "split"
        others.remove(splits[-1])
    if len(others) == 1 or not all(NUMBER.fullmatch(cells[column]) for column in others):
        header[others[0]] = "label"
    return header


def _stripped(cells: list[str]) -> list[str]:
    joined = "".join(cells)
    if joined.isascii() and "\0" not in joined:  # the usual case, and several times as fast
        return list(map(str.strip, cells))
    return [composed(cell).strip("\ufeff\u200b\0").strip() for cell in cells]


def _known_headers(columns: Columns) -> set[str]:
    usual = f"{HEADERS['path']} {HEADERS['label']}".split()
    return {*usual, *map(plain, [*columns.named.values(), *columns.features])}


def _header_position(rows: list[list[str]], columns: Columns, is_file: Callable[[str], bool]) -> int:
    """The first row that is about as full as the table, and for choice has a known header: titles are neither."""
    filled = [sum(map(bool, cells)) for cells in rows]
    usual = Counter(reversed(filled)).most_common(1)[0][0]
    known = _known_headers(columns) - {"y"}  # which is also a cell that says yes
    full = [row for row, count in enumerate(filled) if count >= max(usual - 1, min(usual, 2))]
    first_data = next((row for row in full if any(map(is_file, rows[row]))), len(rows))
    return next((row for row in full if row < first_data and known & set(map(plain, rows[row]))), full[0])


def _text_format(file: Path, columns: Columns) -> tuple[str, str]:
    from charset_normalizer import from_bytes

    content = re.sub(COLOUR_CODE.pattern.encode(), b"", file.read_bytes())
    # A control character can make text pass for UTF-16, but there each line's end has a zero byte.
    encodings = ENCODINGS if b"\0" in content else [name for name in ENCODINGS if b"\0" not in "\n".encode(name)]
    match = from_bytes(content, cp_isolation=encodings, threshold=1.0).best()
    if match is None:
        raise InputError(f"{file.name} is not text in a known encoding. Save it as CSV UTF-8.")
    with file.open(encoding=match.encoding, newline="") as stream:
        head = [_uncoloured(line.lstrip("\ufeff")) for line in islice(stream, HEAD_ROWS)]
    return match.encoding, _delimiter(head, columns)


def _text_rows(file: Path, encoding: str, delimiter: str) -> Iterator[Row]:
    with file.open(encoding=encoding, newline="") as stream:
        lines = map(_uncoloured, chain([stream.readline().lstrip("\ufeff")], stream, [END]))
        reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=True)
        line = 0
        try:
            for cells in reader:
                if END in "".join(cells):
                    if cells != [END]:
                        raise csv.Error("the last cell never ends")
                    return
                line = reader.line_num
                if not (cells and SEPARATOR_HINT.match(cells[0])):
                    yield line, cells
        except csv.Error:
            raise InputError(f"{file.name} has an open quote after line {line}. Close or remove it.") from None


def _uncoloured(line: str) -> str:
    return COLOUR_CODE.sub("", line) if "\x1b" in line else line


def _delimiter(head: list[str], columns: Columns) -> str:
    """The separator that sets a known header apart, else the one that most lines agree on.

    csv.Sniffer gives up on a title row, and takes decimal commas for separators.
    """
    known = _known_headers(columns)

    def evidence(delimiter: str) -> tuple[bool, int]:
        try:
            rows = [cells for cells in csv.reader(head, delimiter=delimiter) if len(cells) > 1]
        except csv.Error:
            return False, 0
        widths = Counter(map(len, rows))
        return any(plain(cell) in known for cells in rows for cell in cells), max(widths.values(), default=0)

    return max("\t;,|", key=evidence)


def _excel_rows(file: Path, columns: Columns) -> Iterator[Row]:
    from openpyxl import load_workbook

    open_zip(file).close()
    known = _known_headers(columns)
    try:
        with file.open("rb") as stream:
            sheets = load_workbook(stream, read_only=True, data_only=True).worksheets
            for sheet in sheets:
                sheet.reset_dimensions()  # some programs record them wrongly
            heads = [islice(sheet.values, HEAD_ROWS) for sheet in sheets]
            scores = [len(known & {plain(label_text(cell)) for row in head for cell in row}) for head in heads]
            for line, cells in enumerate(sheets[scores.index(max(scores))].values, 1):
                yield line, list(map(label_text, cells))
    except (KeyError, ValueError, SyntaxError, EOFError, zipfile.BadZipFile, zlib.error):
        raise InputError(f"{file.name} is damaged or not an Excel workbook. Save it again, or as CSV.") from None
