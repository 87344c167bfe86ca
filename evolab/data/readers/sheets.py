"""A sheet that is given as the dataset: one of paths and labels, unless it holds features or pixels."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from pathlib import Path

from evolab.data.readers.feature_tables import feature_listing
from evolab.data.readers.file_trees.class_folders import splits_of_paths
from evolab.data.readers.file_trees.exclusion import Exclusion
from evolab.data.readers.file_trees.references import locate
from evolab.data.readers.file_trees.tree import is_picture
from evolab.data.readers.pixel_cells import pixel_column, pixel_listing
from evolab.data.readers.tables.columns import Columns, missing_label, plain
from evolab.data.readers.tables.numbers import is_number
from evolab.data.readers.tables.sheet import Cells, Sheet, complete_roles, open_sheet
from evolab.data.source import Listing, Source, each, stamp
from evolab.errors import InputError


def sheet_source(file: Path, columns: Columns, exclusion: Exclusion) -> Source:
    """The source of a sheet of paths, features or pixels."""
    sheet_stamp = stamp([file], columns)
    return _source(open_sheet(file, columns), file, sheet_stamp, columns, exclusion)


def split_sheets_source(files: Mapping[str, Path], columns: Columns, exclusion: Exclusion) -> Source:
    """Sheets such as train.csv and test.csv, by their split. One that lacks only the labels is left out."""
    sheets_stamp = stamp(files.values(), columns)
    sheets = {split: open_sheet(file, columns) for split, file in files.items()}
    train = sheets["train"]
    label = columns.roles(train.header).get("label")
    unlabelled = [name for column, name in enumerate(train.header) if column != label]
    sheets = {split: sheet for split, sheet in sheets.items() if sheet is train or sheet.header != unlabelled}
    for sheet in sheets.values():
        if sheet.header != train.header:
            raise InputError(f"{sheet.name} and {train.name} have different headers. Give them the same ones.")
    rows = ((line, [*cells, split]) for split, sheet in sheets.items() for line, cells in sheet.rows)
    head = [(line, [*cells, "train"]) for line, cells in train.head]
    name = " or ".join(sheet.name for sheet in sheets.values())
    joined = Sheet(name, [*train.header, "split of the sheet"], head, rows, train.delimiter)
    columns = replace(columns, split=columns.split or joined.header[-1])
    return _source(joined, files["train"], sheets_stamp, columns, exclusion)


def _source(sheet: Sheet, file: Path, sheet_stamp: str, columns: Columns, exclusion: Exclusion) -> Source:
    single = columns.roles(sheet.header)
    pixels = None if columns.features else pixel_column(sheet)
    single = _with_path(sheet, single, columns) if pixels is None else single | {"path": pixels}
    roles = complete_roles(sheet, single, columns)
    if columns.labelled and not roles.has_labels:
        raise missing_label(sheet.name, sheet.header)
    if pixels is not None:
        return Source(sheet_stamp, partial(pixel_listing, sheet, roles, columns))
    if "path" not in single:
        return Source(sheet_stamp, partial(feature_listing, sheet, roles, columns))

    cells = Cells(sheet, roles).read_all()
    names, files = locate(cells.of("path"), file, exclusion)
    names = [name or f"line {line}" for name, line in zip(names, cells.lines, strict=True)]

    def listing(_: Path) -> Listing:
        rows = cells.annotate(Listing(names, each(files.__getitem__)), columns)
        if rows.labels is None:
            return rows
        return replace(rows, split=rows.split or splits_of_paths(names, rows.labels)).in_order()

    return Source(stamp(filter(None, files), sheet_stamp), listing)


def _with_path(sheet: Sheet, single: dict[str, int], columns: Columns) -> dict[str, int]:
    """The roles, with the column that names the images if one does."""
    single = dict(single)
    share = [sheet.share(column, is_picture) for column in range(len(sheet.header))]
    if columns.features:
        if "path" in single:
            single["id"] = single.pop("path")
    elif columns.path is None and max(share) > 0.5 and ("path" not in single or not share[single["path"]]):
        single["path"] = share.index(max(share))
    elif "path" not in single:
        # An id beside no feature is a file's name without its suffix.
        spare = [column for column in range(len(sheet.header)) if column not in single.values()]
        ids = [column for column in spare if plain(sheet.header[column]).startswith(("id", "image", "img"))]
        ids = [single["id"]] if "id" in single else [column for column in ids if sheet.share(column, is_number) < 0.5]
        others = [column for column in spare if column not in ids]
        is_pair = len(sheet.header) == 1 + columns.labelled
        if ids and (is_pair or not any(sheet.share(column, is_number) for column in others)):
            single.pop("id", None)
            single["path"] = ids[0]
    return single
