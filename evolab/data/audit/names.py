"""Files whose names say that a tool made them from one photo."""

import re
from collections import Counter
from collections.abc import Collection, Iterator, Sequence

import numpy as np

from evolab.data.audit.links import UNIFORM_ROWS

_FORMAT = r"(?:jpe?g|png|bmp|gif|tiff?|webp|heic|avif|ppm|pgm|jfif|dcm)"
_CHANGE = (
    r"(?:aug(?:ment(?:ed|ation)?)?|orig(?:inal)?|copy|(?:[hv]|horizontal|vertical)?[_-]?flip(?:ped)?(?:[_-]?"
    r"(?:[hvxy]|lr|ud|tb|horizontal(?:ly)?|vertical(?:ly)?))?|mirror(?:ed)?|rot(?:ated?|ation)?|crop(?:ped)?|"
    r"zoom(?:ed)?|shift(?:ed)?|translated?|shear(?:ed)?|scaled?|resized?|blur(?:red)?|nois[ey]|sharpen(?:ed)?|"
    r"bright(?:er|ness|ened)?|dark(?:er|ened)?|contrast|gamma|jitter(?:ed)?)"
)
_AMOUNT = r"(?:[ _-]{0,2}\d{1,3}(?:\.\d+)?(?:deg(?:rees)?)?)?"
# These cannot be chance, and what they capture is a whole file name.
SIGNATURES = (
    re.compile(rf"(.+?)(?:[_-]{_FORMAT})*\.rf\.[0-9a-z]{{16,}}"),  # Roboflow
    re.compile(rf".*?_original_(.+)\.{_FORMAT}_[0-9a-f]{{8}}(?:-[0-9a-f]{{4}}){{3}}-[0-9a-f]{{12}}"),  # Augmentor
)
# These can be part of an ordinary name, such as coffee_dark_3.
AFFIXES = (
    re.compile(r"(_[1-9]\d*)_\d{1,7}"),  # Keras without a prefix: the photo's index and a random number
    re.compile(r"(.+)_0_\d{1,7}"),  # Keras, with the photo's name as its prefix
    re.compile(rf"(.+?)[ _.-]+{_CHANGE}{_AMOUNT}"),
    re.compile(rf"{_CHANGE}{_AMOUNT}[ _-]+(.+)"),
)
_KERAS = re.compile(rf"({_CHANGE}_\d+)_(\d{{1,7}})")  # with a prefix such as aug, the index and a random number
LEAST_RANDOM = 0.6  # the share of distinct numbers; two copies of each numbered photo give a half
_ENDING = re.compile(rf"\.{_FORMAT}$")


def variant_links(names: Sequence[str], labels: np.ndarray) -> np.ndarray:
    """(P, 2) rows of one class that are named after one file.

    Other classes are not searched, since each class folder often has its own 1.jpg.
    """
    places, classes = [_place(name) for name in names], labels.tolist()
    rows_named: dict[tuple[int, str], list[int]] = {}
    for row, (_, stem) in enumerate(places):
        rows_named.setdefault((classes[row], stem), []).append(row)
    indexed = _keras_photos(rows_named)
    # Variants join an original beside them if there is one, since train/ and test/ may each have their own 1.jpg.
    families: dict[tuple[int, str, str | None], set[int]] = {}
    for row, (folder, stem) in enumerate(places):
        label = classes[row]
        for source, certain in [(indexed[label, stem], True)] if (label, stem) in indexed else _sources(stem):
            originals = rows_named.get((label, source), [])
            beside = [original for original in originals if places[original][0] == folder]
            if certain or originals or any(map(str.isdigit, source)):
                families.setdefault((label, source, folder if beside else None), set()).update(
                    beside or originals, [row]
                )
    class_sizes = Counter(classes)
    links = [
        (first, row)
        for (label, _, _), (first, *others) in zip(families, map(sorted, families.values()), strict=True)
        # A name that most of a class has, as in batch1_aug_1 to batch1_aug_900, is no single photo's.
        if len(others) < UNIFORM_ROWS or 2 * len(others) < class_sizes[label]
        for row in others
    ]
    return np.array(links, np.int64).reshape(-1, 2)


def signed_source(name: str) -> str | None:
    """The file that a tool's signature in `name` says it was made from."""
    return next((source for source, certain in _sources(_place(name)[1]) if certain), None)


def _keras_photos(named: Collection[tuple[int, str]]) -> dict[tuple[int, str], str]:
    """For each class and name such as aug_3_8881, the part that means photo 3.

    A script may mean the third copy of 8881.jpg. Then that file is there, or its number recurs as no random one does.
    """
    matches: dict[int, list[re.Match[str]]] = {}
    for label, stem in named:
        if match := _KERAS.fullmatch(stem):
            matches.setdefault(label, []).append(match)
    photos: dict[tuple[int, str], str] = {}
    for label, own in matches.items():
        indexes = {match[1] for match in own}
        numbers = {match[2] for match in own if (label, match[2]) not in named}
        if 1 < len(indexes) < len(numbers) and len(numbers) > LEAST_RANDOM * len(own):
            photos |= {(label, match[0]): match[1] for match in own}
    return photos


def _place(name: str) -> tuple[str, str]:
    """The folder, and the file's name without its ending."""
    folder, _, file = name.lower().replace("\\", "/").rpartition("/")
    return folder, _ENDING.sub("", file)


def _sources(stem: str) -> Iterator[tuple[str, bool]]:
    """The names left as one mark after another is taken off, and whether that mark was a tool's signature."""
    for pattern in (*SIGNATURES, *AFFIXES):
        if match := pattern.fullmatch(stem):
            source = _ENDING.sub("", match[1])
            yield source, pattern in SIGNATURES
            yield from _sources(source)
            return
