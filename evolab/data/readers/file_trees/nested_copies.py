"""The second copy of itself that a download sometimes holds."""

from pathlib import Path

from evolab.data.readers.file_trees.tree import Tree, folder_of, is_picture
from evolab.data.source import UnusableError

SAMPLE = 5


def nested_copies(tree: Tree, folders: set[str]) -> dict[str, str]:
    """For each file in a folder that repeats the folders around it, the file that it repeats."""
    repeats: dict[str, set[str]] = {}  # by the inner folder: the folders in it that also lie beside it
    for folder in folders:
        parts = folder.split("/")
        for level in range(len(parts) - 1):
            if "/".join(parts[:level] + parts[level + 1 :]) in folders:
                repeats.setdefault("/".join(parts[: level + 1]), set()).add(folder)
    copies: dict[str, str] = {}
    for inner in sorted(inner for inner, repeated in repeats.items() if len(repeated) > 1):
        names, outer = set(tree.names), folder_of(inner)
        inside = (name for name in tree.names if name.startswith(f"{inner}/") and is_picture(name))
        pairs = [(name, (outer + name.removeprefix(inner)).lstrip("/")) for name in inside]
        pairs = [(name, other) for name, other in pairs if other in names]
        # Two batches may also number their files alike.
        if all(_are_equal(tree, *pair) for pair in pairs[:: len(pairs) // SAMPLE + 1]):
            copies.update(pairs)
    return copies


def _are_equal(tree: Tree, first: str, second: str) -> bool:
    raws = tree.raw(first), tree.raw(second)
    try:
        one, other = (raw() if callable(raw) else Path(raw).is_file() and Path(raw).read_bytes() for raw in raws)
    except (UnusableError, PermissionError):
        return False
    return bool(one) and one == other
