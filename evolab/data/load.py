"""The way in: a name, path or array becomes a Dataset."""

import os
import re
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from numbers import Integral
from pathlib import Path
from typing import Any

from evolab.data.dataset import Dataset, Form
from evolab.data.decode.cache import decoded
from evolab.data.decode.decoding import Request
from evolab.data.grouping import with_pattern
from evolab.data.held_out_classes import refuse_unknown_classes
from evolab.data.named.catalogue import NAMED
from evolab.data.named.official import named_source, refuse_namesake
from evolab.data.readers.arrays import memory_source
from evolab.data.readers.file_trees.exclusion import Exclusion
from evolab.data.readers.paths import path_source
from evolab.data.readers.tables.columns import Columns, match_features
from evolab.data.readers.torch_datasets import pairs_source
from evolab.data.source import Listing, Source, stamp
from evolab.errors import DISK_FULL, InputError, unknown
from evolab.folders import data_folder

MAX_SIZE = 4096
MANY_CLASSES = 20


def load(
    source: Any,
    size: int | None = None,
    *,
    labels: Any = None,
    per_class: int | None = None,
    test_per_class: int | None = None,
    path_column: str | None = None,
    label_column: str | None = None,
    split_column: str | None = None,
    group_column: str | None = None,
    group_pattern: str | None = None,
    auto_group: bool = True,
    exclude: str | Sequence[str] = (),
    lots: bool = False,
    form: Form | None = None,
) -> Dataset:
    """Read labelled images or a feature table into a `Dataset`. The decoded pixels are cached.

    Parameters:
        source: The name of a public dataset; the path of a folder, an archive, a sheet, a Parquet file or an .npz file;
            an array; a pair (images, labels); or a torch Dataset.
        size (default None): Images become this many pixels square. With None they keep their size if all share one of
            at most 224 pixels, and otherwise become 224.
        labels (default None): The labels, where `source` is an array.
        per_class (default None): Keep only this many usable training rows of each class: the first by name for files,
            and the first in stored order for other sources.
        test_per_class (default None): The same for the validation rows and for the test rows.
        path_column (default None): The header of the paths in a sheet or Parquet file, if it is an unusual one.
        label_column (default None): The same for the labels.
        split_column (default None): The same for the splits.
        group_column (default None): The same for the groups. The rows of a group stay on one side of every split.
        group_pattern (default None): A regular expression that finds each file's group in its name, or else in its
            path.
        auto_group (default True): Also group related photos, and rows that share an id in a column such as
            "patient_id".
        exclude (default ()): A glob pattern, or a list of them, for the files to leave out.
        lots (default False): Also draw the number for each row by which a sealed hold-out is chosen.
        form (default None): Read the samples as a saved model's training data were read, instead of at `size`.

    Raises:
        InputError: The source cannot be read, or could be read in two ways.
    """
    size = _count("size", size, MAX_SIZE)
    limits = _count("per_class", per_class), _count("test_per_class", test_per_class)
    request = _request(form) if form else Request((size, size) if size else None)
    request = replace(request, per_class=limits[0], test_per_class=limits[1], lots=lots)
    features = form.features if form else ()
    columns = Columns(path_column, label_column, split_column, group_column, auto_group, features=features)
    exclusion = Exclusion(exclude)

    def listing(found: Source, scratch: Path) -> Listing:
        rows = found.listing(scratch)
        example = next(iter(rows.names), "")
        rows = exclusion.listing(rows)
        rows = replace(rows, skipped=[*exclusion.account(example), *rows.skipped])
        refuse_unknown_classes(rows)
        rows = _conformed(name, rows, form) if form else rows
        return rows if group_pattern is None else with_pattern(rows, group_pattern)

    with _system_errors():
        name, found = _find(source, labels, columns, exclusion)
        chosen = Source(stamp([], found.stamp, exclusion.patterns, group_pattern, features), partial(listing, found))
        dataset = decoded(name, chosen, request)
    if len(dataset.classes) < 2:
        cause = "".join(f" ({item.name} {item.reason})" for item in dataset.skipped[:1])
        raise InputError(
            f"{name} has only the class {dataset.classes[0]!r}{cause}. "
            "Give at least two: a folder for each class, or a sheet of paths and labels."
        )
    if dataset.columns and len(dataset.classes) > max(MANY_CLASSES, len(dataset.labels) / 2):
        raise InputError(
            f"{name} has {len(dataset.classes):,} different labels in {len(dataset.labels):,} rows, so they look like "
            "measurements or ids. evolab classifies: name a column of classes with --label-column."
        )
    family = found.family or _family(name)

    def at_default_size() -> Dataset:
        with _system_errors():
            return replace(decoded(name, chosen, replace(request, shape=None, lots=False)), auto_group=auto_group)

    resized = at_default_size if request.shape else None
    return replace(dataset, family=family, auto_group=auto_group, at_default_size=resized)


def load_unlabelled(source: Any, form: Form, exclude: str | Sequence[str] = ()) -> Dataset:
    """Read new samples for a model whose training data had this `form`."""
    exclusion, features = Exclusion(exclude), form.features

    def listing(found: Source, scratch: Path) -> Listing:
        rows = exclusion.listing(replace(found.listing(scratch), labels=None, split=None, groups=()))
        return _conformed(name, rows, form)

    with _system_errors():
        name, found = _find(source, None, Columns(labelled=False, features=features), exclusion)
        chosen = Source(stamp([], found.stamp, "unlabelled", features, exclusion.patterns), partial(listing, found))
        return decoded(name, chosen, _request(form))


def _request(form: Form) -> Request:
    if form.features:
        return Request()
    height, width, channels = map(int, form.shape)
    return Request((height, width), channels, pixel_range=form.pixel_range)


def _conformed(name: str, rows: Listing, form: Form) -> Listing:
    if bool(form.features) != bool(rows.columns):
        fitted, given = ("a feature table", "images") if form.features else ("images", "a feature table")
        raise InputError(f"The model was fitted on {fitted}, but {name} holds {given}.")
    return match_features(rows, form.features) if form.features else rows


def _find(source: Any, labels: Any, columns: Columns, exclusion: Exclusion) -> tuple[str, Source]:
    if isinstance(source, str | os.PathLike):
        if labels is not None:
            raise InputError("labels= goes with an array. For a sheet, name the column with label_column=.")
        if isinstance(source, str) and source in NAMED:
            columns.refuse(source)
            refuse_namesake(source)
            return source, named_source(source)
        if not source:
            raise InputError("The path is empty, so there is no file or folder to read.")
        path = _locate(Path(source).expanduser())
        return path.name or "images", path_source(path, columns, exclusion)
    columns.refuse("an array")
    if labels is None and isinstance(source, tuple) and len(source) == 2 and not isinstance(source[0], tuple):
        source, labels = source
    if labels is not None or (hasattr(source, "shape") and not columns.labelled):
        return "array", memory_source(source, labels)
    if hasattr(source, "shape"):
        raise InputError("An array needs its labels: load(images, labels=labels).")
    if hasattr(source, "__len__") and hasattr(source, "__getitem__") and not isinstance(source, dict):
        return type(source).__name__, pairs_source(source)
    raise InputError(f"Cannot load a {type(source).__name__}. Give a name, a path, arrays or a Dataset with a length.")


def _locate(path: Path) -> Path:
    is_bare = len(path.parts) == 1
    for candidate in (path, data_folder() / path) if is_bare else (path,):
        if candidate.exists():
            return Path(os.path.abspath(candidate))  # noqa: PTH100 (resolve() would take the name of a link's target)
    hint = f" {unknown('dataset', str(path), NAMED)}" if is_bare and not path.suffix else ""
    raise InputError(f"There is no file or folder {path}.{hint}")


def _family(name: str) -> str | None:
    """A copy named after a public set, such as flowers102-subset, is taken to be cut from it."""
    return next((entry.family for key, entry in NAMED.items() if re.match(rf"{key}($|[-._])", name.lower())), None)


def _count(name: str, value: Any, most: int | None = None) -> int | None:
    if value is None:
        return None
    if isinstance(value, bool) or not isinstance(value, Integral) or not 1 <= int(value) <= (most or int(value)):
        raise InputError(f"{name} must be a whole number {f'from 1 to {most}' if most else 'above 0'}, not {value!r}.")
    return int(value)


@contextmanager
def _system_errors() -> Iterator[None]:
    try:
        yield
    except MemoryError as error:
        raise InputError("There is too little memory to decode these images. Scale the largest ones down.") from error
    except OSError as error:
        if error.errno in DISK_FULL:
            raise InputError(
                "The disk is full. Free some space (evolab cache --prune), choose a smaller size, "
                "or point EVOLAB_CACHE and EVOLAB_DATA at another disk."
            ) from error
        raise InputError(f"Cannot use {error.filename or 'the data'}: {error.strerror or error}.") from error
