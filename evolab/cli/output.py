"""Files that commands write for the user."""

import csv
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

from evolab.errors import InputError
from evolab.folders import replacing

FORMULA_STARTS = ("=", "+", "-", "@", "＝", "＋", "－", "＠")  # noqa: RUF001


def check_free(path: Path | None, force: bool) -> None:
    if path and path.is_dir():
        raise InputError(f"{path} is a folder. Give a file name.")
    if path and path.exists() and not force:
        raise InputError(f"{path} exists. Choose another name, or add --force to replace it.")


def write_csv(rows: Iterable[Sequence[object]], path: Path | None, encoding: str = "utf-8-sig") -> None:
    """To standard output without a path. The byte-order mark makes Excel read the file as UTF-8."""
    safe = ([_as_text(cell) for cell in row] for row in rows)
    if path is None:
        csv.writer(sys.stdout, lineterminator="\n").writerows(safe)
        return
    path.parent.mkdir(parents=True, exist_ok=True)
    with replacing(path) as scratch, scratch.open("w", newline="", encoding=encoding, errors="replace") as file:
        csv.writer(file).writerows(safe)


def _as_text(cell: object) -> object:
    """An apostrophe keeps a spreadsheet from running the cell as a formula."""
    risky = isinstance(cell, str) and (cell.lstrip().startswith(FORMULA_STARTS) or cell.startswith(("\t", "\r")))
    return f"'{cell}" if risky else cell
