"""Which column of a table is which."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from evolab.data.source import Listing
from evolab.errors import InputError, unknown

# For each role, the usual headers as `plain` spells them, best first.
HEADERS = {
    "path": "path filepath imagepath imgpath filename file imagefile imagename image img photo picture imageid",
    "label": "label labels class classname classlabel target category species breed diagnosis y",
    "split": "split subset partition set",
    "group": "group groupid groups",
    "id": "id index rowid sampleid name unnamed0",
}


def plain(header: str) -> str:
    """A header without its case and separators, for comparing it with others."""
    return re.sub(r"[\s_:-]+", "", header.casefold()) or header


@dataclass(frozen=True)
class Columns:
    """The headers that the user named, and what is wanted of the table."""

    path: str | None = None
    label: str | None = None
    split: str | None = None
    group: str | None = None
    auto_group: bool = True
    labelled: bool = True
    features: tuple[str, ...] = ()  # those of a fitted model

    @property
    def named(self) -> dict[str, str]:
        """The headers that the user has named, by role."""
        roles = {"path": self.path, "label": self.label, "split": self.split, "group": self.group}
        return {role: str(header) for role, header in roles.items() if header is not None}

    def refuse(self, source: str) -> None:
        """Raise `InputError` if a column was named, because `source` has no columns."""
        if self.named:
            role = next(iter(self.named))
            raise InputError(f"A {role} column was named, but {source} is not a sheet or a Parquet file.")

    def roles(self, header: Sequence[str]) -> dict[str, int]:
        """The position of each role's column: the one named, else one with a usual header."""
        headers = [plain(cell) for cell in header]
        found = {}
        for role, name in self.named.items():
            if plain(name) not in headers:
                raise unknown(f"{role} column", name, filter(None, header))
            found[role] = header.index(name) if name in header else headers.index(plain(name))
        features = set(map(plain, self.features))
        if "x" in headers:
            features.add("y")  # beside x, y is a coordinate
        for role, usual in HEADERS.items():
            usable = [headers.index(name) for name in usual.split() if name in headers and name not in features]
            free = [column for column in usable if column not in found.values()]
            if free and role not in found:
                found[role] = free[0]
        for role, column in found.items():
            if headers.count(headers[column]) > 1 and self.named.get(role) != header[column]:
                raise InputError(f"Two columns are called {header[column]!r}. Rename one.")
        return found


def missing_label(file: str, header: Sequence[str]) -> InputError:
    """The error for a table in which no column of labels was found."""
    shown = ", ".join(map(repr, header[:12])) + (", ..." if len(header) > 12 else "")
    return InputError(f"{file} has no column called 'label' among {shown}. Name it with --label-column.")


def match_features(listing: Listing, features: Sequence[str]) -> Listing:
    """The listing with just these columns, in this order. Unnamed columns of an array go by position."""
    unnamed = [f"x{column}" for column in range(len(features))]
    position = {plain(name): column for column, name in enumerate(listing.columns)}
    position |= {name: column for column, name in enumerate(listing.columns)}
    order = [position.get(name, position.get(plain(name), -1)) for name in features]
    if -1 in order:
        if len(listing.columns) != len(features) or unnamed not in (list(listing.columns), list(features)):
            raise InputError(f"The model needs a column {features[order.index(-1)]!r} of numbers, which is missing.")
        order = list(range(len(features)))
    return replace(
        listing, columns=features, fetch=lambda rows: (np.asarray(raw)[order] for raw in listing.fetch(rows))
    )
