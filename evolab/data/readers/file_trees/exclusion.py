"""Leaving out the files that the user's patterns match."""

import fnmatch
import re
from collections.abc import Sequence
from dataclasses import replace

from evolab.data.dataset import Skipped
from evolab.data.readers.file_trees.tree import Tree, composed
from evolab.data.source import Listing
from evolab.errors import InputError


class Exclusion:
    """Glob patterns, and what each has matched so far.

    A pattern matches a file's path or that of a folder above it, from the start or from any folder on.
    """

    def __init__(self, patterns: str | Sequence[str] = ()) -> None:
        self.patterns = list(patterns) if isinstance(patterns, list | tuple) else [patterns]
        if not all(isinstance(pattern, str) and pattern for pattern in self.patterns):
            raise InputError(f"exclude must be a pattern such as '*_mask.png', or a list of them, not {patterns!r}.")
        self._expressions = {str(pattern): _expression(str(pattern)) for pattern in self.patterns}
        self._matched: dict[str, set[str]] = {pattern: set() for pattern in self._expressions}

    def tree(self, tree: Tree) -> Tree:
        """Applied before a folder's layout is worked out, so that what is left out has no say in it."""
        return replace(tree, names=list(filter(self._keeps, tree.names))) if self.patterns else tree

    def listing(self, listing: Listing) -> Listing:
        """`listing` without the rows whose names match a pattern."""
        if not self.patterns:
            return listing
        return listing.take([row for row, name in enumerate(listing.names) if self._keeps(name)])

    def account(self, example: str) -> list[Skipped]:
        """What each pattern left out. One that matched nothing is refused, since it is probably mistyped."""
        for pattern, names in self._matched.items():
            if not names:
                raise InputError(
                    f"The exclude pattern '{pattern}' matches no path in the dataset, such as {example!r}. "
                    "Correct it or leave it out."
                )
        return [
            Skipped(pattern, f"is excluded, and matches {len(names):,} of the dataset's paths")
            for pattern, names in self._matched.items()
        ]

    def _keeps(self, name: str) -> bool:
        name = composed(name)
        matching = [pattern for pattern, expression in self._expressions.items() if expression.match(f"/{name}/")]
        for pattern in matching:
            self._matched[pattern].add(name)
        return not matching


def _expression(pattern: str) -> re.Pattern[str]:
    """For a path with a slash at each end. A pattern that begins with "/" or "./" counts from the dataset's root."""
    glob = composed(pattern).replace("\\", "/").removeprefix("**/").rstrip("/")
    glob = glob.removeprefix(".") if glob.startswith(("/", "./")) else f"*/{glob}"
    return re.compile(fnmatch.translate(f"{glob}/*"))
