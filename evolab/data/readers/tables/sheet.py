"""An opened sheet, the role of each of its columns, and what those say about the rows."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, islice
from pathlib import Path

from evolab.data.readers.file_trees.tree import is_picture
from evolab.data.readers.tables.cells import HEAD_ROWS, UNNAMED, Row, read_cells
from evolab.data.readers.tables.columns import Columns, plain
from evolab.data.readers.tables.group_columns import column_groupings, id_columns
from evolab.data.readers.tables.label_columns import flag, one_hot_labels, refuse_several_labels, refuse_several_rows
from evolab.data.readers.tables.split_columns import is_split_column, splits_in
from evolab.data.source import Listing
from evolab.errors import InputError

# These are labels only beside images: in a feature table, "dx" is as likely a measurement.
IMAGE_LABELS = "dx choice choices emotion labelname categoryname classid labelid categoryid findinglabels groundtruth"
BOOKKEEPING = {"annotationid", "annotator", "createdat", "updatedat", "leadtime", "width", "height", "fold", "kfold"}


@dataclass(frozen=True)
class Sheet:
    """An opened sheet: its header, its first rows, and one pass over all rows."""

    name: str
    header: list[str]
    head: list[Row]  # the first rows
    rows: Iterator[Row]  # all rows, once
    delimiter: str

    def first_cells(self, column: int) -> list[str]:
        """The cells of a column in the first rows."""
        return [cells[column] for _, cells in self.head]

    def share(self, column: int, test: Callable[[str], object]) -> float:
        """The share of the column's first cells that pass the test."""
        return sum(bool(test(cell)) for cell in self.first_cells(column)) / len(self.head)


@dataclass(frozen=True)
class Roles:
    """Which columns of a sheet mean something other than a feature."""

    single: dict[str, int]  # the column of the path, label, split, group and id
    ids: list[int] = field(default_factory=list)  # guessed groups
    one_hot: list[int] = field(default_factory=list)

    @property
    def used(self) -> list[int]:
        """All columns that have a role."""
        return [*self.single.values(), *self.ids, *self.one_hot]

    @property
    def has_labels(self) -> bool:
        """Whether a column, or a set of one-hot columns, gives the labels."""
        return "label" in self.single or bool(self.one_hot)


def open_sheet(file: Path, columns: Columns, is_file: Callable[[str], bool] = is_picture, name: str = "") -> Sheet:
    """Open a sheet and read its first rows. Raises `InputError` if it has none."""
    header, body, delimiter = read_cells(file, columns, is_file)
    head = list(islice(body, HEAD_ROWS))
    if not head:
        raise InputError(f"{file.name} has a header but no rows.")
    return Sheet(name or file.name, header, head, chain(head, body), delimiter)


def complete_roles(sheet: Sheet, single: dict[str, int], columns: Columns, guess_label: bool = True) -> Roles:
    """With the roles that follow from the columns that `single` leaves over, once the paths' column is known."""
    single, header = dict(single), sheet.header
    spare = [column for column, name in enumerate(header) if name and column not in single.values()]
    has_images = "path" in single
    if has_images:
        spare = [column for column in spare if plain(header[column]) not in BOOKKEEPING]
        usual = [column for name in IMAGE_LABELS.split() for column in spare if plain(header[column]) == name]
        if "label" not in single and usual:
            single["label"] = usual[0]
            spare.remove(usual[0])
    # A feature table's "is_valid" may be a feature, and a vehicle in the only other column may be a train.
    candidates = [column for column in spare if has_images or plain(header[column]) != "isvalid"]
    splits = [column for column in candidates if is_split_column(header[column], sheet.first_cells(column))]
    if "split" not in single and splits and columns.labelled and ("label" in single or len(spare) > 1):
        single["split"] = splits[0]
        spare.remove(splits[0])
    ids = [header.index(name) for name in id_columns([header[column] for column in spare], columns)]
    if "label" in single or not has_images:
        return Roles(single, ids)
    headed = [column for column in spare if not header[column].startswith(UNNAMED)]
    flags = [column for column in headed if _holds_flags(sheet.first_cells(column))]
    marks = [sum(bool(flag(cells[column])) for column in flags) for _, cells in sheet.head]
    is_one_hot = marks.count(1) > 0.9 * len(marks)
    if len(flags) > 1 and any(marks) and (is_one_hot or guess_label):
        return Roles(single, [column for column in ids if column not in flags], flags)
    others = [column for column in spare if column not in ids] or ids
    if len(others) == 1 and guess_label:
        return Roles(single | {"label": others[0]}, [column for column in ids if column != others[0]])
    return Roles(single, ids)


def _holds_flags(cells: list[str]) -> bool:
    """A stray cell among them gets a message later, and must not make a class's column pass for something else."""
    flags = [flag(cell) for cell in cells if cell]
    return flags.count(None) <= len(flags) / 10


class Cells:
    """The columns with a role, gathered as a sheet's rows go by."""

    def __init__(self, sheet: Sheet, roles: Roles) -> None:
        self.sheet, self.roles = sheet, roles
        self.lines: list[int] = []
        self._columns: dict[int, list[str]] = {column: [] for column in roles.used}

    def add(self, line: int, cells: list[str]) -> None:
        """Keep the cells of one row that have a role."""
        self.lines.append(line)
        for column, values in self._columns.items():
            values.append(cells[column])

    def read_all(self) -> "Cells":
        """Add all rows of the sheet."""
        for row in self.sheet.rows:
            self.add(*row)
        return self

    def of(self, role: str) -> list[str]:
        """The cells of the column with that role, or empty ones if there is no such column."""
        return self._columns[self.roles.single[role]] if role in self.roles.single else [""] * len(self.lines)

    def row_names(self) -> list[str]:
        """The id of each row, or "row N" where it has none."""
        return [name or f"row {row}" for row, name in enumerate(self.of("id"), 1)]

    def annotate(self, listing: Listing, columns: Columns) -> Listing:
        """With the label, split and groups of each row, where the sheet has them and they are wanted."""
        if not columns.labelled:
            return listing
        single, header = self.roles.single, self.sheet.header
        labels = split = None
        if self.roles.one_hot:
            labels = one_hot_labels(self._words(self.roles.one_hot), self._where)
        elif "label" in single:
            [labels] = self._words([single["label"]]).values()
            refuse_several_labels(labels, self._where)
            refuse_several_rows(self.of("path"), labels, self._where)
        if "split" in single:
            split = splits_in(header[single["split"]], self.of("split"), labels, self._where)
        grouped = [single["group"], *self.roles.ids] if "group" in single else self.roles.ids
        ids = [header[column] for column in self.roles.ids]
        groups = column_groupings(self._words(grouped), ids, labels, columns, self._where)
        return replace(listing, labels=labels, split=split, groups=groups)

    def _words(self, columns: Sequence[int]) -> dict[str, list[str]]:
        """By header. Doubled and non-breaking spaces do not make another class or group."""
        header = self.sheet.header
        return {header[column]: [" ".join(cell.split()) for cell in self._columns[column]] for column in columns}

    def _where(self, row: int) -> str:
        return f"Line {self.lines[row]} of {self.sheet.name}"
