"""Sheets that hold each picture as numbers in one cell, as FER2013 does."""

import re
from math import isqrt
from pathlib import Path

import numpy as np

from evolab.data.readers.arrays import array_listing
from evolab.data.readers.tables.columns import Columns
from evolab.data.readers.tables.sheet import Cells, Roles, Sheet
from evolab.data.source import Listing
from evolab.errors import InputError

_PIXELS = re.compile(r"\d{1,3}(?: \d{1,3}){63,}")


def pixel_column(sheet: Sheet) -> int | None:
    """The first column whose cells mostly hold a picture as numbers, or None."""
    return next((column for column in range(len(sheet.header)) if sheet.share(column, _PIXELS.fullmatch) > 0.5), None)


def pixel_listing(sheet: Sheet, roles: Roles, columns: Columns, scratch: Path) -> Listing:
    """The pixels are in the column that has the role of the path."""
    single = dict(roles.single)
    column = single.pop("path")
    kept = Cells(sheet, Roles(single, roles.ids, roles.one_hot))
    side = isqrt(len(sheet.first_cells(column)[0].split()))
    with (scratch / "pixels").open("wb") as output:
        for line, cells in sheet.rows:
            values = list(map(int, cells[column].split())) if _PIXELS.fullmatch(cells[column]) else []
            if not values or len(values) != side**2 or max(values) > 255:
                raise InputError(
                    f"The cell of pixels on line {line} of {sheet.name} is not a square grey picture, with values "
                    "from 0 to 255 and the size of the first. Correct it, or save the pictures as files."
                )
            output.write(bytes(values))
            kept.add(line, cells)
    pictures = np.memmap(output.name, np.uint8, "r", shape=(len(kept.lines), side, side))
    return kept.annotate(Listing(kept.row_names(), array_listing([("", pictures, None)]).fetch), columns)
