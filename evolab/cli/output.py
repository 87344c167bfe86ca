"""Files that commands write for the user."""

import csv
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from evolab.errors import InputError, for_spreadsheet, for_terminal
from evolab.folders import lock_for, numbered, scratch_for


def check_free(path: Path | None, force: bool) -> None:
    """Raise `InputError` if `path` is a folder, or if it exists and `force` is false."""
    if path and path.is_dir():
        raise InputError(f"{path} is a folder. Give a file name.")
    if path and path.exists() and not force:
        raise InputError(f"{path} exists. Choose another name, or add --force to replace it.")


def show(text: str) -> None:
    """Print a result, with any control characters made harmless."""
    print(for_terminal(text), flush=True)


@contextmanager
def writing(path: Path, force: bool) -> Iterator[Path]:
    """Yield a scratch path that becomes `path`. If another command has taken that name meanwhile, both files stay."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with scratch_for(path) as scratch:
        yield scratch
        with lock_for(path.parent):
            free = path if force else next(each for each in numbered(path, path.suffix) if not each.exists())
            scratch.replace(free)
    if free != path:
        raise InputError(f"Something else wrote {path} while this command ran, so its own result is in {free}.")


def write_csv(rows: Iterable[Sequence[object]], path: Path | None, force: bool, encoding: str = "utf-8-sig") -> None:
    """To standard output without a path. The byte-order mark makes Excel read the file as UTF-8."""
    safe = ([for_spreadsheet(cell) for cell in row] for row in rows)
    if path is None:
        if sys.stdout.isatty():
            safe = ([for_terminal(str(cell)) for cell in row] for row in safe)
        csv.writer(sys.stdout, lineterminator="\n").writerows(safe)
        return
    with writing(path, force) as scratch, scratch.open("w", newline="", encoding=encoding, errors="replace") as file:
        csv.writer(file).writerows(safe)
