"""Sheets of paths and labels, and sheets of numeric features."""

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from itertools import chain, islice
from pathlib import Path

from evolab.data.readers.cells import HEAD_ROWS, Row, read_cells
from evolab.data.readers.columns import Columns, missing_label, split_of
from evolab.data.readers.files import is_picture
from evolab.data.readers.numbers import read_numbers
from evolab.data.readers.references import locate
from evolab.data.source import SPLITS, Listing, Source, each, stamp
from evolab.errors import InputError


def sheet_source(file: Path, columns: Columns) -> Source:
    sheet_stamp = stamp([file], columns)
    header, body, delimiter = read_cells(file, columns)
    head = list(islice(body, HEAD_ROWS))
    if not head:
        raise InputError(f"{file.name} has a header but no rows.")
    rows = chain(head, body)
    roles = _roles(file, header, head, columns)
    if "path" not in roles:
        return Source(sheet_stamp, partial(_feature_listing, file, header, rows, delimiter, roles, columns))

    kept = [(line, {role: cells[column] for role, column in roles.items()}) for line, cells in rows]
    names, files = locate([cells["path"] for _, cells in kept], file)
    names = [name or f"line {line}" for name, (line, _) in zip(names, kept, strict=True)]
    listing = _annotated(Listing(names, each(files.__getitem__)), file, kept, roles)
    if listing.labels:  # in the order of class folders, so that re-sorting a sheet changes no result
        labels, split, groups = listing.labels, listing.split or ["train"] * len(names), listing.groups
        order = sorted(range(len(names)), key=lambda row: (SPLITS.index(split[row]), labels[row], names[row]))
        listing = Listing(
            [names[row] for row in order],
            each(lambda row: files[order[row]]),
            labels=[labels[row] for row in order],
            split=[split[row] for row in order],
            groups=groups and [groups[row] for row in order],
        )
    return Source(stamp(filter(None, files), sheet_stamp), lambda _: listing)


def _roles(file: Path, header: list[str], head: list[Row], columns: Columns) -> dict[str, int]:
    roles = columns.roles(header)
    share = [sum(is_picture(cells[column]) for _, cells in head) / len(head) for column in range(len(header))]
    if columns.features:
        if "path" in roles:
            roles["id"] = roles.pop("path")
    elif columns.path is None and max(share) > 0.5 and ("path" not in roles or not share[roles["path"]]):
        roles["path"] = share.index(max(share))
    elif "path" not in roles and "id" in roles and len(header) == 1 + columns.labelled:
        roles["path"] = roles.pop("id")  # id,label: file names without their suffix
    if not columns.labelled:
        return roles if "path" not in roles else {"path": roles["path"]}
    if "label" not in roles:
        spare = [column for column, name in enumerate(header) if name and column not in roles.values()]
        if "path" not in roles or len(spare) != 1:
            raise missing_label(file.name, header)
        roles["label"] = spare[0]
    return roles


def _annotated(listing: Listing, file: Path, rows: list[tuple[int, dict[str, str]]], roles: dict[str, int]) -> Listing:
    """With the label, split and group of each row, where the sheet has them."""

    def words(role: str) -> list[str] | None:
        """Doubled and non-breaking spaces do not make another class."""
        return [" ".join(cells[role].split()) for _, cells in rows] if role in roles else None

    if "split" in roles:
        known: dict[str, str] = {}
        for line, cells in rows:
            if cells["split"] not in known and cells.get("label"):
                known[cells["split"]] = split_of(cells["split"], f"Line {line} of {file.name}")
        listing = replace(listing, split=[known.get(cells["split"], "train") for _, cells in rows])
    return replace(listing, labels=words("label"), groups=words("group"))


def _feature_listing(
    file: Path,
    header: list[str],
    rows: Iterable[Row],
    delimiter: str,
    roles: dict[str, int],
    columns: Columns,
    scratch: Path,
) -> Listing:
    if "id" not in roles and not header[0]:  # the index that pandas and R write
        roles = roles | {"id": 0}
    features = [column for column in range(len(header)) if column not in roles.values()]
    roles = roles if columns.labelled else {role: column for role, column in roles.items() if role == "id"}
    kept = []

    def feature_cells() -> Iterable[Row]:
        for line, cells in rows:
            kept.append((line, {role: cells[column] for role, column in roles.items()}))
            yield line, [cells[column] for column in features]

    fetch, names, skipped = read_numbers(
        file.name, [header[column] for column in features], feature_cells(), delimiter, scratch, columns.labelled
    )
    row_names = [cells.get("id") or f"row {row}" for row, (_, cells) in enumerate(kept, 1)]
    return _annotated(Listing(row_names, fetch, columns=names, skipped=skipped), file, kept, roles)
