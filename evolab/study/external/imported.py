"""Predictions made outside evolab, read back as a trial."""

import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import cache
from operator import itemgetter
from pathlib import Path

import numpy as np

from evolab.data.balancing import BALANCED_ACCURACY, divided
from evolab.data.readers.tables.cells import Row, read_cells
from evolab.data.readers.tables.columns import Columns, plain
from evolab.data.readers.tables.numbers import parse_numbers
from evolab.errors import InputError
from evolab.parameters import check_flag
from evolab.study.trial import Task, Trial, TrialData


@dataclass(frozen=True)
class _Answers:
    """What a sheet says for one fit, in the order of `rows`."""

    rows: np.ndarray
    probabilities: np.ndarray


def importer(classes: int) -> Callable[[Task, str], Trial]:
    """A function from a task and its fit id to its trial, which reads each file once."""
    read = cache(_read_answers)

    def trial(task: Task, fit_id: str) -> Trial:
        file = Path(task.spec.parameters["path"])
        answers = read(file, classes).get(fit_id)
        absent = task.test[~np.isin(task.test, answers.rows)] if answers else task.test
        if not answers or len(absent):
            raise InputError(
                f"{file.name} lacks row {absent[0]} of fit {fit_id}. If the data, splits or ensembles have "
                "changed, run `evolab splits` again."
            )
        probabilities = answers.probabilities[np.searchsorted(answers.rows, task.test)]
        sums = probabilities.sum(axis=1, keepdims=True)
        bad = (probabilities < 0).any(axis=1) | ~np.isclose(sums[:, 0], 1, atol=0.02)
        if bad.any():
            row = task.test[bad][0]
            raise InputError(f"{file.name}: row {row} of fit {fit_id} is not probabilities that sum to 1.")
        return Trial((probabilities / sums).astype(np.float32), (0, 0, 0))

    return trial


def aimed(data: TrialData, task: Task, trial: Trial) -> Trial:
    """For balanced accuracy, divided by the classes' shares of the training rows, as there is no model to ask."""
    already = task.spec.parameters.get("balanced", False)
    check_flag("balanced", already)
    if task.metric != BALANCED_ACCURACY or already:
        return trial
    counts = np.bincount(data.labels[task.train], minlength=data.classes).clip(min=1)
    return replace(trial, probabilities=divided(trial.probabilities, counts).astype(np.float32))


def _read_answers(file: Path, classes: int) -> dict[str, _Answers]:
    if not file.is_file():
        raise InputError(f"There is no file {file}. `evolab splits` writes the fits that it must answer.")
    names = ["row", *(f"p{label}" for label in range(classes))]
    header, body, delimiter = read_cells(file, Columns(features=("fit", *names)))
    fit_column, *number_columns = _positions(file, header, ["fit", *names])
    fit_ids: dict[str, int] = {}
    fits, lines = [], []

    def number_cells() -> Iterator[Row]:
        pick = itemgetter(*number_columns)
        for line, cells in body:
            if not cells[fit_column]:
                raise InputError(f"Line {line} of {file.name} needs a fit's id in the column 'fit'.")
            fits.append(fit_ids.setdefault(cells[fit_column].lower(), len(fit_ids)))
            lines.append(line)
            yield line, list(pick(cells))

    with tempfile.TemporaryFile() as scratch:
        values = np.array(parse_numbers(file.name, len(names), number_cells(), delimiter, scratch, np.float64).values)
    if not lines:
        raise InputError(f"{file.name} has a header but no rows. Give a row for each that `evolab splits` asks for.")
    unusable = ~np.isfinite(values)
    unusable[:, 0] |= values[:, 0] != values[:, 0].round()
    if unusable.any():
        position, column = np.argwhere(unusable)[0]
        wanted = "a probability" if column else "a whole number"
        raise InputError(f"Line {lines[position]} of {file.name} needs {wanted} in the column {names[column]!r}.")

    order = np.lexsort((values[:, 0], np.array(fits)))
    fit_of, values = np.array(fits)[order], values[order]
    repeats = (fit_of[1:] == fit_of[:-1]) & (values[1:, 0] == values[:-1, 0])
    conflicts = repeats & (values[1:] != values[:-1]).any(axis=1)
    if conflicts.any():
        position = conflicts.argmax()
        raise InputError(
            f"{file.name} gives row {values[position, 0]:.0f} of fit {list(fit_ids)[fit_of[position]]} twice, with "
            f"different probabilities, on lines {lines[order[position]]} and {lines[order[position + 1]]}."
        )
    parts = np.split(values, np.flatnonzero(np.diff(fit_of)) + 1)
    return {fit: _Answers(part[:, 0], part[:, 1:]) for fit, part in zip(fit_ids, parts, strict=True)}


def _positions(file: Path, header: list[str], names: list[str]) -> list[int]:
    headers = [plain(cell) for cell in header]
    if missing := [name for name in names if name not in headers]:
        raise InputError(f"The header of {file.name} lacks the columns {', '.join(missing)}.")
    for name in names:
        if headers.count(name) > 1:
            raise InputError(f"Two columns of {file.name} are called {name!r}. Rename one.")
    return [headers.index(name) for name in names]
