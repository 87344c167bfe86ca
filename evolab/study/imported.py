"""Predictions made outside evolab, read back as a trial."""

from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

import numpy as np

from evolab.errors import InputError
from evolab.study.trial import Task, Trial


def importer(classes: int) -> Callable[[Task, str], Trial]:
    """A function from a task and its fit id to its trial, which reads each file once."""
    columns = [f"p{label}" for label in range(classes)]

    @cache
    def read(path: str) -> Any:
        import pandas as pd

        if not Path(path).is_file():
            raise InputError(f"There is no file {path}. `evolab splits` writes the fits that it must answer.")
        try:
            sheet = pd.read_csv(path, sep=None, engine="python", dtype={"fit": str}, encoding="utf-8-sig")
            sheet = sheet.rename(columns=lambda name: name.strip().lower()).dropna(how="all")
            if missing := [name for name in ("fit", "row", *columns) if name not in sheet]:
                raise ValueError(f"its first line lacks the columns {', '.join(missing)}")
            numbers = sheet[["row", *columns]].apply(pd.to_numeric, errors="coerce")
            for line, column in np.argwhere(numbers.isna().to_numpy())[:1]:
                cell = f"{numbers.columns[column]} = {sheet[numbers.columns[column]].iloc[line]!r}"
                raise ValueError(f"data row {line + 1} has {cell}; write a number, with a decimal point")
            sheet = numbers.astype({"row": int}).assign(fit=sheet["fit"].str.strip())
        except Exception as error:
            raise InputError(f"Cannot read {Path(path).name}: {error}") from error
        return sheet.drop_duplicates(["fit", "row", *columns]).set_index(["fit", "row"])[columns]

    def trial(task: Task, fit_id: str) -> Trial:
        path = task.spec.parameters["path"]
        sheet, name = read(path), Path(path).name
        if sheet.index.has_duplicates:
            fit, row = sheet.index[sheet.index.duplicated()][0]
            raise InputError(f"{name} gives row {row} of fit {fit} twice, with different probabilities.")
        probabilities = sheet.reindex([(fit_id, row) for row in task.test.tolist()]).to_numpy()
        if (absent := np.isnan(probabilities).any(axis=1)).any():
            raise InputError(
                f"{name} lacks row {task.test[absent][0]} of fit {fit_id}. If the data, splits or ensembles have "
                "changed, run `evolab splits` again."
            )
        if (bad := (probabilities < 0).any(axis=1) | ~np.isclose(probabilities.sum(axis=1), 1, atol=0.02)).any():
            raise InputError(f"{name}: row {task.test[bad][0]} of fit {fit_id} is not probabilities that sum to 1.")
        return Trial((probabilities / probabilities.sum(axis=1, keepdims=True)).astype(np.float32), (0, 0, 0))

    return trial
