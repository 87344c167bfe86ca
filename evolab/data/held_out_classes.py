"""Held-out rows whose classes are spelled differently from those of the training rows."""

from difflib import get_close_matches

from evolab.data.source import SPLITS, Listing
from evolab.errors import InputError


def refuse_unknown_classes(listing: Listing) -> None:
    """No learner can predict a class that it never saw. A rare class may lie in one split by chance, though."""
    if not listing.labels or not listing.split:
        return
    classes: dict[str, set[str]] = {split: set() for split in SPLITS}
    for split, label in set(zip(listing.split, listing.labels, strict=True)):
        if label:
            classes[split].add(label)
    trained = classes["train"]
    for split in SPLITS[1:]:
        absent = {label.casefold(): label for label in trained - classes[split]}
        for label in sorted(classes[split] - trained):
            near = [absent[name] for name in get_close_matches(label.casefold(), absent, 1, 0.8)]
            is_numbered = any(map(str.isdigit, label))  # "class 11" is no misspelling of "class 12"
            if (near and not is_numbered) or (len(trained) > 1 and trained.isdisjoint(classes[split])):
                known = f"has {near[0]!r}" if near else f"has {', '.join(map(repr, sorted(trained)[:5]))}"
                raise InputError(
                    f"The {split} split has the class {label!r}, which the training split lacks: that one {known}. "
                    "Spell each class alike in all splits."
                )
