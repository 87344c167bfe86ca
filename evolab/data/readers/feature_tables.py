"""Sheets of numeric features."""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

from evolab.data.readers.tables.cells import Row
from evolab.data.readers.tables.columns import Columns
from evolab.data.readers.tables.group_columns import no_features
from evolab.data.readers.tables.numbers import read_numbers
from evolab.data.readers.tables.sheet import Cells, Roles, Sheet
from evolab.data.source import Listing


def feature_listing(sheet: Sheet, roles: Roles, columns: Columns, scratch: Path) -> Listing:
    """The rows of a sheet in which every numeric column without a role is a feature."""
    header = sheet.header
    if "id" not in roles.single and not header[0]:  # the index that pandas and R write
        roles = replace(roles, single=roles.single | {"id": 0})
    features = sorted({*range(len(header))} - {*roles.used})
    kept = Cells(sheet, roles)

    def feature_cells() -> Iterator[Row]:
        for line, cells in sheet.rows:
            kept.add(line, cells)
            yield line, [cells[column] for column in features]

    fetch, names, skipped = read_numbers(
        sheet.name, [header[column] for column in features], feature_cells(), sheet.delimiter, scratch, columns.labelled
    )
    if columns.labelled:
        skipped += no_features(header[column] for column in roles.ids)
    return kept.annotate(Listing(kept.row_names(), fetch, columns=names, skipped=skipped), columns)
