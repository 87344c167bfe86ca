"""Parquet files: images in the Hugging Face layout, or feature tables."""

import json
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from evolab.data.dataset import Skipped
from evolab.data.readers.arrays import label_text, labelled
from evolab.data.readers.tables.columns import Columns, missing_label
from evolab.data.readers.tables.group_columns import column_groupings, id_columns, no_features
from evolab.data.readers.tables.label_columns import refuse_several_labels
from evolab.data.readers.tables.split_columns import splits_in
from evolab.data.source import SPLITS, Listing, split_named
from evolab.errors import InputError


def parquet_listing(files: list[Path], root: Path, columns: Columns) -> Listing:
    """Shards of one dataset; a shard's split is in its name or its folder's."""
    import pyarrow as pa

    splits = {file: split_named(file.stem) or (file.parent != root and split_named(file.parent.name)) for file in files}
    files = sorted(files, key=lambda file: SPLITS.index(splits[file] or "train"))
    with _reading(files[0]) as first:
        schema = first.schema_arrow
    roles = {role: schema.names[column] for role, column in columns.roles(schema.names).items()}
    pictures = [field.name for field in schema if _holds_pictures(field.type)]
    picture = roles["path"] if roles.get("path") in pictures else next(iter(pictures), None)
    if picture is None and "path" in roles and not columns.features:
        raise InputError(f"Column {roles['path']!r} of {files[0].name} holds no image bytes. List paths in a CSV file.")
    classes = _class_names(schema)
    if "label" not in roles and len(classes) == 1:
        roles["label"] = next(iter(classes))
    if "label" not in roles and columns.labelled:
        raise missing_label(files[0].name, schema.names)
    ids = id_columns([name for name in schema.names if name not in (*roles.values(), *pictures)], columns)
    others = [] if picture else [field for field in schema if field.name not in (*roles.values(), *ids)]
    others = [field for field in others if not field.name.startswith("__index_level_")]
    is_number = (pa.types.is_integer, pa.types.is_floating, pa.types.is_boolean, pa.types.is_decimal)
    features = [field.name for field in others if any(test(field.type) for test in is_number)]
    if not picture and not features:
        raise InputError(f"{files[0].name} has neither a column of images nor columns of numbers.")

    group_headers = [roles["group"], *ids] if "group" in roles else ids
    wanted = [roles[role] for role in ("label", "split") if role in roles] + group_headers
    cells: dict[str, list[str]] = {header: [] for header in wanted if columns.labelled}
    names, split, counts = list[str](), list[str](), list[int]()
    for file in files:
        with _reading(file) as shard:
            if columns.labelled and _class_names(shard.schema_arrow) != classes:
                raise InputError(f"{file.name} and {files[0].name} number their classes differently. Save them alike.")
            counts.append(shard.metadata.num_rows)
            for header, values in cells.items():
                values += map(label_text, shard.read([header]).column(header).to_pylist())
        stem = file.relative_to(root).with_suffix("").as_posix()
        names += [f"{stem}/{row}" for row in range(counts[-1])]
        split += [splits[file] or "train"] * counts[-1]

    def fetch(rows: Sequence[int]) -> Iterator[Any]:
        chosen = np.zeros(len(names), bool)
        chosen[rows] = True
        for file, mask in zip(files, np.split(chosen, np.cumsum(counts)[:-1]), strict=True):
            yield from _rows(file, mask, picture, features)

    skipped = [
        Skipped(f"column {field.name}", "does not hold numbers") for field in others if field.name not in features
    ]
    listing = Listing(names, fetch, split=split, columns=features, skipped=skipped)
    if not columns.labelled:
        return listing

    def where(row: int) -> str:
        return f"Row {names[row]}"

    listing = labelled(listing, cells[roles["label"]], classes.get(roles["label"], ()))
    labels = listing.labels or ()
    if not listing.classes:
        refuse_several_labels(labels, where)
    if "split" in roles:
        split = splits_in(roles["split"], cells[roles["split"]], labels, where) or split
    groups = column_groupings({header: cells[header] for header in group_headers}, ids, labels, columns, where)
    return replace(listing, split=split, groups=groups, skipped=skipped if picture else skipped + no_features(ids))


def _rows(file: Path, mask: np.ndarray, picture: str | None, features: list[str]) -> Iterator[Any]:
    with _reading(file) as shard:
        for batch in shard.iter_batches(64 if picture else 2048, columns=[picture] if picture else features):
            if not mask.any():
                return
            batch, mask = batch.filter(mask[: len(batch)]), mask[len(batch) :]
            if picture:
                for cell in batch.column(picture).to_pylist():
                    yield (cell["bytes"] if isinstance(cell, dict) else cell) or b""
            else:
                numbers = [batch.column(name).cast("float64", safe=False) for name in features]
                yield from np.column_stack([column.to_numpy(zero_copy_only=False) for column in numbers])


@contextmanager
def _reading(file: Path) -> Iterator[Any]:
    import pyarrow as pa
    from pyarrow.parquet import ParquetFile

    try:
        # Buffered, or a whole row group's pictures would be read at once.
        with ParquetFile(file, buffer_size=2**20, pre_buffer=False) as shard:
            yield shard
    except KeyError:
        raise InputError(f"{file.name} lacks a column that the other Parquet files have.") from None
    except (pa.ArrowException, OSError, UnicodeDecodeError) as error:
        if isinstance(error, MemoryError | PermissionError):
            raise
        raise InputError(f"{file.name} is damaged, cut short or not a Parquet file. Copy it again.") from error


def _holds_pictures(kind: Any) -> bool:
    import pyarrow as pa

    is_struct = pa.types.is_struct(kind) and kind.get_field_index("bytes") >= 0
    return is_struct or pa.types.is_binary(kind) or pa.types.is_large_binary(kind)


def _class_names(schema: Any) -> dict[str, list[str]]:
    """For each class column, the names that Hugging Face keeps in the schema."""
    try:
        features = json.loads((schema.metadata or {})[b"huggingface"])["info"]["features"]
        return {column: list(map(str, kind["names"])) for column, kind in features.items() if "names" in kind}
    except (KeyError, ValueError, TypeError, AttributeError):
        return {}
