"""Which level of a tree's folders holds the classes, and which the splits."""

import re
from collections.abc import Collection, Iterable

from evolab.data.readers.file_trees.masks import mask_folder
from evolab.data.readers.file_trees.tree import composed
from evolab.data.source import SPLIT_SPELLINGS, SPLITS, split_named
from evolab.errors import InputError

SYNSET = re.compile(r"^n\d{8}-(?=.)")  # how Stanford Dogs begins a breed's folder name
_UNLABELLED = re.compile(r"no[ _-]?labels?|un(labell?ed|tagged|annotated|sorted)|(\w+_)?pred(ict|ictions?)?")
_PART_WORDS = set(
    "fold batch part chunk shard set subset split run round session day week month date site center centre "  # noqa: SIM905
    "hospital lab camera cam scanner device source domain version clinic field patient video annotator export upload "
    "original originals augmented raw processed resized images image img imgs photos data dataset extra old new".split()
)
_CLASS_WORDS = {"class", "label", "category", "grade", "stage", "type", "level"}
_PEOPLE = {"subject", "person", "user"}  # who may be the classes, or the sources of the pictures
_SPLIT_WORD = re.compile(rf"^({'|'.join(SPLIT_SPELLINGS)})[\W_]+|[\W_]+({'|'.join(SPLIT_SPELLINGS)})$", re.IGNORECASE)
_VERSION = r"(?:aug(?:mented|mentations?)?|orig(?:inals?)?)"
_VERSION_WORD = re.compile(rf"^{_VERSION}[ _-]+|[ _(-]+{_VERSION}(?:[ _-]?(?:\d+|images|data))?\)?$", re.IGNORECASE)

Folder = tuple[str, ...]
Place = tuple[str, str]
"""A split and a class."""


class LevelError(InputError):
    """The folders could be read in two ways."""


def class_name(folder: str) -> str:
    """The class that a folder stands for, without an ImageNet prefix such as "n02085620-"."""
    return SYNSET.sub("", composed(folder).strip())


def places(folders: Collection[Folder]) -> dict[Folder, Place]:
    """The split and class of each of the folders, which hold pictures. Those without a class are left out."""
    folders = {folder for folder in folders if folder}
    if names := _versions({name for folder in folders for name in folder}):
        renamed = {folder: tuple(names.get(name, name) for name in folder) for folder in folders}
        found = _places(set(renamed.values()))
        if len({label for _, label in found.values()}) > 1:  # else the task is to tell the versions apart
            return {folder: found[new] for folder, new in renamed.items() if new in found}
    return _places(folders)


def are_parts(names: Collection[str]) -> bool:
    """Whether sibling folders are named like the folds, batches or sources of one dataset, and not like classes."""
    words = [re.findall(r"[^\W\d_]+", name.lower()) for name in names]
    if any(_CLASS_WORDS.intersection(own) for own in words):
        return False
    return all(
        split_named(name) or _PART_WORDS.intersection(own) or (not own and len(name) >= 4)  # a date or an id
        for name, own in zip(names, words, strict=True)
    )


def _versions(names: set[str]) -> dict[str, str]:
    """The class that each folder such as cat_augmented belongs to, if there is a cat or a cat_original too."""
    bare = {name: _VERSION_WORD.sub("", name) for name in names}
    families: dict[str, list[str]] = {}
    for name in sorted(names, key=lambda name: (name != bare[name], name)):
        families.setdefault(bare[name].casefold(), []).append(name)
    return {
        name: bare[family[0]]
        for key, family in families.items()
        for name in family
        if name != bare[name] and len(family) > 1 and not are_parts([key])
    }


def _places(folders: set[Folder]) -> dict[Folder, Place]:
    unlabelled = _unlabelled({folder[0] for folder in folders})
    folders = {folder for folder in folders if folder[0] not in unlabelled}
    inside = _children(folders)
    if len(inside) == 1 and any(len(folder) > 1 for folder in folders):  # a wrapper
        [(top, below)] = inside.items()
        return _under(top, _places(below - {()}))
    holds = {top: {folder[0] for folder in below if folder} for top, below in inside.items()}
    splits = {top: split for top in inside if (split := split_named(top))}
    # A class may be called "train" too, but then it holds pictures instead of folders.
    has_training = any(split == "train" and holds[top] for top, split in splits.items())
    if has_training and len(set(splits.values())) > 1:
        return _split_places(inside, splits)
    if folders and all(len(folder) > 1 and split_named(folder[1]) for folder in folders):
        if len(inside) > 1 and all(re.match(r"(?i)(fold|split|cv)[\W_]*\d", top) for top in inside):
            raise LevelError(
                f"The folders {_listed(inside)} each hold a split, probably of the same images. "
                "Give the path of one of them."
            )
        if not all(len(folder) > 2 for folder in folders) or not are_parts(inside):
            return {folder: (split_named(folder[1]) or "train", class_name(folder[0])) for folder in folders}
    are_batches = _are_counted(inside) and are_parts(inside) and all(holds.values()) and not has_training
    if (are_batches and _lead_to_classes(inside)) or _hold_the_same_classes(holds, has_training):
        found = {top: _class_places(below - {()}) for top, below in inside.items()}
        return {folder: place for top in found for folder, place in _under(top, found[top]).items()}
    # More of the same classes may lie in a folder among them.
    nested = {top for top, names in holds.items() if len(names) > 1 and names <= holds.keys() - {top}}
    by_name = _classes_with_splits(inside.keys())
    return {
        folder: by_name.get(folder[0]) or ("train", class_name(folder[1] if folder[0] in nested else folder[0]))
        for folder in folders
        if len(folder) > 1 or folder[0] not in nested
    }


def _unlabelled(tops: set[str]) -> set[str]:
    """The folders among their siblings that hold the pictures which nobody labelled, such as CVAT's no_label."""
    found = {top for top in tops if _UNLABELLED.fullmatch(top.lower())}
    if any(re.search(r"(\b|_)label$", top.lower()) for top in tops - found):  # bottles with and without one
        found = {top for top in found if not top.lower().startswith("no")}
    return set() if found == tops else found


def _class_places(folders: set[Folder]) -> dict[Folder, Place]:
    """Inside a split or a part, a lone folder is a class, unless its name says that it only wraps the classes."""
    tops = {folder[0] for folder in folders}
    if len(tops) == 1 and not are_parts(tops):
        return dict.fromkeys(folders, ("train", class_name(tops.pop())))
    return _places(folders)


def _split_places(inside: dict[str, set[Folder]], splits: dict[str, str]) -> dict[Folder, Place]:
    found: dict[str, dict[Folder, Place]] = {}
    known: set[str] = set()
    for top in sorted(splits, key=lambda top: SPLITS.index(splits[top])):
        below = inside[top] - {()}
        if splits[top] != "train" and below and all(folder[0] in known for folder in below):
            labels = {folder: class_name(folder[0]) for folder in below}
        else:
            labels = {folder: label for folder, (_, label) in _class_places(below).items()}
        distinct = set(labels.values())
        if splits[top] == "train":
            known |= distinct
        elif len(distinct) == 1 and len(known) > 1 and not distinct <= known:
            continue  # such as test/images, which only holds the pictures that have no label
        found[top] = {folder: (splits[top], label) for folder, label in labels.items()}
    return {folder: place for top in found for folder, place in _under(top, found[top]).items()}


def _lead_to_classes(inside: dict[str, set[Folder]]) -> bool:
    labels = {label for below in inside.values() for _, label in _class_places(below - {()}).values()}
    return len(labels) > 1 and not are_parts(labels)


def _hold_the_same_classes(holds: dict[str, set[str]], has_training: bool) -> bool:
    """Whether the outer of two levels of folders are parts of the dataset, and the inner ones its classes."""
    inner = set().union(*holds.values())
    if len(holds) < 2 or len(inner) < 2 or not all(holds.values()):
        return False
    shared = {name for name in inner if sum(name in names for names in holds.values()) > 1}
    if 2 * len(shared) <= len(inner):
        return False
    if masks := mask_folder(shared):
        raise LevelError(
            f"The folders {_listed(holds)} hold {masks!r} beside their images, and its files may be masks. "
            f"Leave them out with --exclude '{masks}'. If they are samples, give that folder another name."
        )
    others = [top for top in holds if split_named(top) != "train"]
    if has_training and others:
        raise LevelError(
            f"The folder {others[0]!r} holds the same classes as the training folder, but its name does not say "
            f"which split it is. Rename it to test, validation or train2, or leave it out with --exclude '{others[0]}'."
        )
    if are_parts(holds) and (all(map(split_named, inner)) or not are_parts(inner)):
        return True
    if are_parts(inner) and not are_parts(holds):
        return False
    if _are_counted(inner) != _are_counted(holds):
        return _are_counted(holds)
    raise LevelError(
        f"The folders {_listed(holds)} each hold {_listed(shared)}, so either could be the classes. Rename those "
        "that are not the classes to part1, part2 and so on, or give a sheet of paths and labels."
    )


def _are_counted(names: Collection[str]) -> bool:
    """Whether the names are one word with a number or letter behind it, as "rig_a" and "rig_b" are."""
    words = {re.sub(r"[ _-]?\d+$|[ _-][a-z]$", "", name.lower()) for name in names}
    return len(words) == 1 and len(min(words)) > 2 and words.isdisjoint(_CLASS_WORDS | _PEOPLE)


def _classes_with_splits(tops: Collection[str]) -> dict[str, Place]:
    """For folders named like cat_train, cat_test, dog_train and dog_test."""
    found = {}
    for top in tops:
        if not (match := _SPLIT_WORD.search(top)):
            return {}
        found[top] = split_named(match[1] or match[2]) or "train", class_name(_SPLIT_WORD.sub("", top, count=1))
    trained = {label for split, label in found.values() if split == "train"}
    held_out = {label for split, label in found.values() if split != "train"}
    return found if len(trained) > 1 and trained & held_out else {}


def _children(folders: Iterable[Folder]) -> dict[str, set[Folder]]:
    inside: dict[str, set[Folder]] = {}
    for folder in sorted(folders):
        inside.setdefault(folder[0], set()).add(folder[1:])
    return inside


def _under(top: str, found: dict[Folder, Place]) -> dict[Folder, Place]:
    return {(top, *folder): place for folder, place in found.items()}


def _listed(names: Collection[str]) -> str:
    shown = ", ".join(map(repr, sorted(names)[:3]))
    return f"{shown} and others" if len(names) > 3 else shown
